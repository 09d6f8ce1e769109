package deploy

import (
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

var (
	variablePattern = regexp.MustCompile(`LEASEHOLD_[A-Z0-9_]+`)
	// offeredPattern finds, in --help, the flag that starts a line and the variable that ends its text.
	offeredPattern = regexp.MustCompile(`(?m)^ {2,6}(?:-\w, )?(--[a-z0-9-]+)|\$(LEASEHOLD_[A-Z0-9_]+)`)
	usedPattern    = regexp.MustCompile(`--[a-z][a-z0-9-]*|` + variablePattern.String())
)

// unknownSettings returns the flags and variables in text that a subcommand does not have.
func unknownSettings(t *testing.T, subcommand, text string) []string {
	t.Helper()
	help := runProgram(t, nil, slices.Concat([]string{devtest.Binary(t)}, strings.Fields(subcommand), []string{"--help"})...)
	offered := map[string]bool{}
	for _, match := range offeredPattern.FindAllStringSubmatch(help, -1) {
		offered[match[1]+match[2]] = true
	}
	return slices.DeleteFunc(usedPattern.FindAllString(text, -1), func(name string) bool { return offered[name] })
}

func wantKnownSettings(t *testing.T, where, subcommand, text string) {
	t.Helper()
	if unknown := unknownSettings(t, subcommand, text); len(unknown) > 0 {
		t.Errorf("%s: `leasehold %s` has no %s", where, subcommand, strings.Join(unknown, " and no "))
	}
}

func TestASettingOfAnotherSubcommandIsUnknown(t *testing.T) {
	t.Parallel()
	got := unknownSettings(t, "tenantd", "--listen --grace --liste LEASEHOLD_LISTEN LEASEHOLD_GRACE LEASEHOLD_ADMIN")
	if want := []string{"--grace", "--liste", "LEASEHOLD_GRACE", "LEASEHOLD_ADMIN"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestUnitsUseOnlySettingsThatExist(t *testing.T) {
	t.Parallel()
	for _, subcommand := range []string{"gateway", "tenantd"} {
		paths, err := filepath.Glob("systemd/*" + subcommand + "*")
		if err != nil || len(paths) == 0 {
			t.Fatalf("no files for %s: %v", subcommand, err)
		}
		for _, path := range paths {
			wantKnownSettings(t, path, subcommand, textOf(t, path))
		}
	}
}

// This covers comments, and whatever the checks of each subcommand do not render.
func TestEveryVariableInAnyFileExists(t *testing.T) {
	t.Parallel()
	var named []string
	devtest.Check(t, filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if path == "compose/secrets" {
			return fs.SkipDir
		}
		if err == nil && !entry.IsDir() && filepath.Ext(path) != ".go" {
			named = append(named, variablePattern.FindAllString(textOf(t, path), -1)...)
		}
		return err
	}))
	for _, subcommand := range []string{"gateway", "tenantd", "whoami"} {
		named = unknownSettings(t, subcommand, strings.Join(named, " "))
	}
	if len(named) > 0 {
		t.Errorf("the binary has none of %q", named)
	}
}
