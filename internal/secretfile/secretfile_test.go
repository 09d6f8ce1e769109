package secretfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func saved(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestASecretIsTheSameHoweverItWasSaved(t *testing.T) {
	for _, text := range []string{"hunter2", "hunter2\n", "hunter2\r\n", "\ufeffhunter2\r\n", "\n \n hunter2\t\n\n"} {
		if got, err := (Setting{Flag: "admin-token", File: saved(t, text)}).Required(""); got != "hunter2" || err != nil {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	}
}

func TestARefusalNamesTheFixAndNotTheSecret(t *testing.T) {
	for _, c := range []struct{ value, file, want string }{
		{" ", "", "set LEASEHOLD_ADMIN_TOKEN, or name a file with --admin-token-file; make one"},
		{"hunter2", saved(t, "hunter2"), "(LEASEHOLD_ADMIN_TOKEN_FILE) are both set"},
		{"", "hunter2", "--admin-token-file: no such file"},
		{"", t.TempDir(), "is a directory"},
		{"", saved(t, ""), "one line"},
		{"", saved(t, "hunter2\nhunter3\n"), "one line"},
		{"", saved(t, "h\x00u\x00"), "UTF-8"},
		{"", saved(t, strings.Repeat("hunter2", 1000)), "4096"},
	} {
		_, err := Setting{"admin-token", c.value, c.file}.Required("make one")
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
