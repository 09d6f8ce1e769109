package provision

import (
	"strings"
	"testing"

	"example.com/leasehold/internal/snapshot"
)

func TestRulesAreComparedByMeaning(t *testing.T) {
	user := snapshot.User{Name: "u", Password: "secret"}
	read := func(text string) rules {
		return parseUsers([]string{"user u " + strings.ReplaceAll(text, "HASH", snapshot.HashSecret(user.Password))})["u"]
	}
	commands := commandRules([]string{"+set", "+get", "+client|tracking"})
	pinned, unpinned := newRules(user, commands, "~*", "&t5:*", "db=7"), newRules(user, commands, "~*", "&*")

	for text, want := range map[string]rules{
		// These are the words of 9.1.0, of 9.1.1, and of a version that always checks payloads.
		"on sanitize-payload #HASH ~* &* alldbs -@all +set +get +client|tracking": unpinned,
		"on sanitize-payload #HASH ~* &* -@all +set +get +client|tracking":        unpinned,
		"on #HASH ~* &* -@all +set +get +client|tracking":                         unpinned,

		"on #HASH allkeys allchannels nocommands +SET +get +client|tracking":               unpinned,
		"on #HASH ~* resetchannels &t5:* db=7 -@all +set +get +client|tracking":            pinned,
		"#HASH on db=7 &t5:* %RW~* +client|tracking +get +set":                             pinned,
		"on #HASH ~* &t5:* -@all -get +set +client|tracking +get -restore -client|id db=7": pinned,
	} {
		if got := read(text); got != want {
			t.Errorf("%s\nwas read as %s, want %s", text, got.arguments(), want.arguments())
		}
	}

	const intact = "on #HASH ~* resetchannels &t5:* db=7 -@all +set +get +client|tracking"
	for _, change := range [][2]string{
		{"on ", "off "}, {"on ", "on nopass "}, {"on ", "on skip-sanitize-payload "}, {"#HASH", "#HASH #0123"},
		{"~*", "%R~*"}, {"~* ", ""}, {"&t5:*", "&*"}, {"&t5:*", "&t5:* &t6:*"},
		{"db=7", "db=7,8"}, {"db=7", "db=8"}, {"db=7", "alldbs"}, {"db=7 ", ""}, {"db=7", "resetdbs"},
		{"-@all", "+@all"}, {"+get", "+get +flushall"}, {"+get", "-get"}, {"+get", "+get -@read"}, {"+get", "+@read"},
		{"|tracking", ""}, {"|tracking", "|tracking -client"}, {"|tracking", "|tracking -@all"},
		{"|tracking", "|tracking (~* resetchannels -@all +set +get +client|tracking)"}, {"|tracking", "|tracking role=admins"},
	} {
		if text := strings.Replace(intact, change[0], change[1], 1); read(text) == pinned {
			t.Errorf("this change goes unnoticed: %s", text)
		}
	}
	if read("+@read -get") == read("-get +@read") || read("+client -client|kill") == read("+client") {
		t.Error("a denial that takes effect is lost")
	}
}

func TestRolesAreNotTakenForUsers(t *testing.T) {
	if users := parseUsers([]string{"role readers ~* +@read", "user default off -@all"}); len(users) != 1 {
		t.Errorf("got %v", users)
	}
}
