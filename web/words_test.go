package web

import (
	"io/fs"
	"regexp"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

func TestMessagesUseTheLabelsThatTheFormsHave(t *testing.T) {
	names, err := fs.Glob(files, "templates/*.html")
	devtest.Check(t, err)
	used := map[string]bool{}
	for _, name := range names {
		text, err := files.ReadFile(name)
		devtest.Check(t, err)
		for _, input := range regexp.MustCompile(`\.Input "(?:quota\.|policy\.)?([\w.]+)" "([^"]*)"`).FindAllStringSubmatch(string(text), -1) {
			used[input[1]+"="+input[2]] = true
		}
	}
	for field, label := range labels {
		if !used[field+"="+label] {
			t.Errorf("no form has %s under the label %q", field, label)
		}
	}
}

func TestRewordingLeavesUsersTextAlone(t *testing.T) {
	for message, want := range map[string]string{
		"raise pause_limit_ms, or quota.memory_bytes.":        "raise “Pause limit”, or “Memory”.",
		"choose the eviction policy lru.":                     "choose the eviction policy “Evict idle keys”.",
		"its eviction is volatile-lru, like allkeys-lru":      "its eviction is “Evict expiring keys”, like allkeys-lru",
		"short by 1.0 MiB (1048576 bytes)":                    "short by 1.0 MiB",
		`no key "a \" memory_bytes" in tenant my-max_tenants`: `no key "a \" memory_bytes" in tenant my-max_tenants`,
		"cluster alpha: context deadline exceeded":            "cluster alpha: no answer in time",
		`a lone " stays`: `a lone " stays`,
	} {
		if got := reword(message); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
