package gateway

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"example.com/leasehold/internal/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
)

// formatOne is a file as gateways have it on disk. It must never be changed to suit the code.
func formatOne(t *testing.T) []byte {
	text, err := os.ReadFile("testdata/snapshot-format-1.json")
	devtest.Check(t, err)
	return text
}

func loadText(t *testing.T, text []byte) (snap *snapshot.Snapshot, logged string) {
	var log strings.Builder
	saved := newSavedSnapshot(t.TempDir(), "token", snapshot.DefaultPool, slog.New(slog.NewTextHandler(&log, nil)))
	devtest.Check(t, os.WriteFile(saved.path, text, 0o600))
	snap = saved.load()
	return snap, log.String()
}

// holds reports whether one decoded JSON value has all that another has.
func holds(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		got, _ := got.(map[string]any)
		for name := range want {
			if !holds(got[name], want[name]) {
				return false
			}
		}
		return true
	case []any:
		got, _ := got.([]any)
		return slices.EqualFunc(got, want, holds)
	}
	return got == want
}

func TestFormatOneOpensWithNothingLost(t *testing.T) {
	text := formatOne(t)
	for name, file := range map[string][]byte{"LF": text, "CRLF": bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))} {
		snap, logged := loadText(t, file)
		if snap == nil {
			t.Fatalf("%s: %s", name, logged)
		}
		again, err := json.Marshal(snap)
		var got, want any
		devtest.Check(t, errors.Join(err, json.Unmarshal(again, &got), json.Unmarshal(text, &want)))
		if !holds(got, want) {
			t.Errorf("%s: it was read as %s", name, again)
		}
		tenant := snap.Tenants[0]
		if _, err := tenant.Placement.Owners(); err != nil || tenant.Credentials[0].SecretHash != snapshot.HashSecret("secret") {
			t.Errorf("%s: the tenant could not be served: %v", name, err)
		}
	}
}

func TestUnusableSavedSnapshotIsLoggedAndLeftOut(t *testing.T) {
	text := string(formatOne(t))
	for name, c := range map[string]struct{ file, reason string }{
		"empty":      {"", "EOF"},
		"cut short":  {text[:len(text)/2], "EOF"},
		"zeroed":     {strings.Repeat("\x00", len(text)), "invalid character"},
		"wrong type": {strings.Replace(text, `"id": 7`, `"id": "7"`, 1), "cannot unmarshal"},
		"other JSON": {`{"name": "x"}`, "not a snapshot"},
		"newer":      {`{"format": 2, "tenants": {}}`, "upgrade it"},
	} {
		if snap, logged := loadText(t, []byte(c.file)); snap != nil || !strings.Contains(logged, c.reason) {
			t.Errorf("%s: got %v, and the log %q", name, snap, logged)
		}
	}
}

func TestSavedSnapshotIsPrivateAndForOneToken(t *testing.T) {
	snap, _ := loadText(t, formatOne(t))
	dir, log := filepath.Join(t.TempDir(), "new", "folder"), slog.New(slog.DiscardHandler)
	saved := newSavedSnapshot(dir, "token", snapshot.DefaultPool, log)
	saved.save(snap)
	devtest.Check(t, os.Chmod(saved.path, 0o644))
	saved.save(snap)

	info, err := os.Stat(saved.path)
	if devtest.Check(t, err); info.Mode() != 0o600 {
		t.Errorf("the mode is %s", info.Mode())
	}
	if got := saved.load(); !reflect.DeepEqual(got, snap) {
		t.Errorf("got %+v", got)
	}
	if newSavedSnapshot(dir, "another token", snapshot.DefaultPool, log).load() != nil {
		t.Error("another installation's gateway would serve it")
	}
}
