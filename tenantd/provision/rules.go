package provision

import (
	"slices"
	"strconv"
	"strings"
	"unique"

	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/snapshot"
)

// rules describes an ACL user in the words and order of ACL LIST, so that
// what a node has can be compared with what it should have.
type rules struct {
	// scope is the state, password hash, keys, channels and database.
	scope string
	// commands is long and the same for many users.
	commands unique.Handle[string]
}

const denyAll = "-@all"

func newRules(user snapshot.User, commands unique.Handle[string], scope ...string) rules {
	// Valkey too keeps a password as its SHA-256.
	return rules{"on #" + snapshot.HashSecret(user.Password) + " " + strings.Join(scope, " "), commands}
}

// arguments returns what follows the name in ACL SETUSER.
func (r rules) arguments() []string {
	return strings.Fields("reset resetchannels " + r.scope + " " + r.commands.Value())
}

// argumentsFor is arguments for an external node that has only some commands, and
// may know nothing of database rules. Its other clients' scripts are not ours to kill.
func (r rules) argumentsFor(commands map[string]bool) []string {
	return slices.DeleteFunc(r.arguments(), func(word string) bool {
		name, grants := strings.CutPrefix(word, "+")
		return word == "alldbs" || strings.HasPrefix(word, "db=") || word == "~"+snapshot.LedgerKeys+"*" ||
			grants && name[0] != '@' && (!commands[name] || name == "script|kill")
	})
}

// database returns the one database to which the user is pinned.
func (r rules) database() (int, bool) {
	_, digits, _ := strings.Cut(r.scope, " db=")
	number, err := strconv.Atoi(digits)
	return number, err == nil
}

// fenced reports whether a tenant's user has lost its keys.
func (r rules) fenced() bool { return !slices.Contains(strings.Fields(r.scope), "~*") }

// parseUser reads a line of ACL LIST.
func parseUser(line string) (name string, r rules) {
	name, line, _ = strings.Cut(strings.TrimPrefix(line, "user "), " ")
	scope, commands, _ := strings.Cut(line, " "+denyAll)
	words := slices.DeleteFunc(strings.Fields(scope), func(word string) bool {
		return word == "resetchannels" || word == "sanitize-payload"
	})
	return strings.Clone(name), rules{strings.Join(words, " "), unique.Make(denyAll + commands)}
}

// allow returns the rules that permit grants and nothing else. As Valkey
// does, it leaves out a rule that a later one overrides.
func allow(grants []string) unique.Handle[string] {
	kept := []string{denyAll}
	for _, grant := range grants {
		subject := strings.ToLower(grant[1:])
		kept = slices.DeleteFunc(kept, func(earlier string) bool {
			return earlier[1:] == subject || strings.HasPrefix(earlier[1:], subject+"|")
		})
		kept = append(kept, grant[:1]+subject)
	}
	return unique.Make(strings.Join(kept, " "))
}

func workerRules(worker snapshot.User) rules {
	return newRules(worker, allow([]string{
		"+ping", "+time", "+select", "+scan", "+unlink", "+acl|setuser", "+acl|deluser", "+acl|save", "+cluster|failover", "+config|set", "+multi", "+exec",
	}), "~*", "alldbs")
}

func moverRules(mover snapshot.User) rules {
	return newRules(mover, allow([]string{
		"+@read", "+@write", "+eval", "+evalsha", "+ping", "+time", "+select", "+psubscribe", "+punsubscribe", "+client|no-touch",
	}), "~*", "&*", "alldbs")
}

// fencedCommands leave a user only what a gateway sends on a new connection. It
// then hears of the fence from the command that it came to run, and can hold that.
func fencedCommands() []string { return []string{"+select", "+readonly", "+client|tracking"} }

// Fence returns what follows the name in the ACL SETUSER that fences a tenant's user.
func Fence() []string {
	return append([]string{"resetkeys", "resetchannels", denyAll}, fencedCommands()...)
}

// rulebook holds the commands of each role, with and without scripts.
type rulebook map[grant]unique.Handle[string]

type grant struct {
	role    command.Role
	scripts bool
}

func newRulebook() rulebook {
	book := rulebook{}
	for _, role := range []command.Role{command.ReadWrite, command.ReadOnly, command.Housekeeping, command.Gateway} {
		for _, scripts := range []bool{false, true} {
			grants := command.Grants(role, scripts)
			if role == command.ReadWrite && slices.Contains(grants, grantRestore) {
				grants = append(grants, grantRestore) // where a node keeps it once it has been taken away and given back
			}
			book[grant{role, scripts}] = allow(grants)
		}
	}
	return book
}
