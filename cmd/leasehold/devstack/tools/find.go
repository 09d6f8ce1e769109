// Package tools finds the programs that the local stack and the tests run, and
// installs them where the machine has none that suit.
package tools

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Tool is a set of programs that are installed together, in one folder.
type Tool struct {
	name string
	// programs[0] is asked for its version, with versionArgument or else --version.
	programs        []string
	versionArgument string
	// newest is zero where any later version will do.
	oldest, newest version
	// usual holds patterns for the folders where package managers put it.
	usual []string
	// unstamped ends the version of a build that has no number, and is taken on trust.
	unstamped string
	// conda is the pinned conda-forge package. A tool that has none has Debian packages.
	conda  string
	debian []string
	// libraries, unless empty, matches those of the Debian packages' dependencies that a machine may lack.
	libraries   string
	advice      string
	refusesRoot bool
}

func (t Tool) String() string { return t.name }

// MissingError says that no suitable copy of a tool is installed.
type MissingError struct {
	tool Tool
	// rejected holds a reason for each copy that was passed over.
	rejected []string
}

func (e *MissingError) Error() string {
	return e.summary() + "\nRun `make tools`, or install it yourself: " + e.tool.advice + "."
}

func (e *MissingError) summary() string {
	first := fmt.Sprintf("%s %s or later was not found.", e.tool.name, e.tool.oldest)
	if e.tool.newest == e.tool.oldest {
		first = fmt.Sprintf("%s %s was not found.", e.tool.name, e.tool.oldest)
	}
	return strings.Join(append([]string{first}, e.rejected...), "\n  ")
}

// Find returns the folder of the first suitable copy: on PATH, in the usual
// folders, or where Install puts it. With none, the error is a *MissingError.
func (t Tool) Find(ctx context.Context) (string, error) {
	missing := &MissingError{tool: t}
	var seen []string
	for _, folder := range t.candidates() {
		// A link on PATH often leads to the folder that has the other programs.
		program, err := filepath.EvalSymlinks(filepath.Join(folder, t.programs[0]))
		if err != nil || slices.Contains(seen, program) {
			continue
		}
		seen = append(seen, program)
		if err = t.check(ctx, filepath.Dir(program)); err == nil {
			return filepath.Dir(program), nil
		}
		if ctx.Err() != nil {
			return "", ctx.Err()
		}
		missing.rejected = append(missing.rejected, fmt.Sprintf("%s: %v", program, err))
	}
	return "", missing
}

func (t Tool) candidates() []string {
	folders := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(folder string) bool {
		return !filepath.IsAbs(folder)
	})
	for _, pattern := range t.usual {
		matches, _ := filepath.Glob(pattern) // the patterns are well-formed constants
		slices.Reverse(matches)              // newest version first
		folders = append(folders, matches...)
	}
	if prefix, err := t.prefix(); err == nil {
		folders = append(folders, t.installedIn(prefix))
	}
	return folders
}

// check runs the program as the user that will run it later, which also shows
// whether that user can reach it.
func (t Tool) check(ctx context.Context, folder string) error {
	for _, program := range t.programs {
		if _, err := exec.LookPath(filepath.Join(folder, program)); err != nil {
			return fmt.Errorf("there is no %s beside it", program)
		}
	}
	user, err := t.User()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join(folder, t.programs[0]), cmp.Or(t.versionArgument, "--version"))
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user}
	output, err := cmd.Output()
	if err != nil && user != nil {
		return fmt.Errorf("user %s cannot run it: %w", unprivilegedUser, err)
	}
	if err != nil {
		return fmt.Errorf("it does not run: %w", err)
	}
	if t.unstamped != "" && strings.HasSuffix(strings.TrimSpace(string(output)), t.unstamped) {
		return nil
	}
	found, ok := parseVersion(string(output))
	if !ok {
		return fmt.Errorf("it gives its version as %q", strings.TrimSpace(string(output)))
	}
	if slices.Compare(found[:], t.oldest[:]) < 0 || t.newest != (version{}) && slices.Compare(found[:], t.newest[:]) > 0 {
		return fmt.Errorf("it is version %s", found)
	}
	return nil
}

// version is a major and a minor number.
type version [2]int

func (v version) String() string { return fmt.Sprintf("%d.%d", v[0], v[1]) }

var versionPattern = regexp.MustCompile(`(?:v=|\(PostgreSQL\) |PgBouncer |version v?|Version:"v?)(\d+)(?:\.(\d+))?`)

func parseVersion(output string) (version, bool) {
	match := versionPattern.FindStringSubmatch(output)
	if match == nil {
		return version{}, false
	}
	major, err := strconv.Atoi(match[1])
	minor, _ := strconv.Atoi(match[2]) // a beta of Postgres has none
	return version{major, minor}, err == nil
}
