// Package tools finds the Valkey, Postgres and Redis programs that the local stack
// runs, and installs pinned ones where the machine has none that suit.
package tools

import (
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
	// programs[0] is the server, which is asked for its version.
	programs []string
	// newest is zero where any later version will do.
	oldest, newest version
	// usual holds patterns for the folders where package managers put it.
	usual []string
	// conda is the pinned conda-forge package.
	conda       string
	advice      string
	refusesRoot bool
}

func (t Tool) String() string { return t.name }

// Valkey is the engine, with its command-line client and load generator.
func Valkey() Tool {
	return Tool{
		name:     "Valkey",
		programs: []string{"valkey-server", "valkey-cli", "valkey-benchmark"},
		oldest:   version{9, 1},
		usual: []string{
			"/usr/bin", "/usr/local/bin", "/opt/homebrew/opt/valkey/bin",
			"/usr/local/opt/valkey/bin", "/home/linuxbrew/.linuxbrew/opt/valkey/bin",
		},
		conda:  "valkey-server=9.1.0",
		advice: "`brew install valkey`, or a release from valkey.io",
	}
}

// Redis is the oldest server that tenants can be imported from. Only tests need it.
func Redis() Tool {
	return Tool{
		name:     "Redis",
		programs: []string{"redis-server"},
		oldest:   version{7, 0},
		newest:   version{7, 0},
		usual:    []string{"/usr/bin", "/usr/local/bin"},
		conda:    "redis-server=7.0.11",
		advice:   "`apt-get install redis-server` on Debian 12 or Ubuntu 24.04",
	}
}

// Postgres is the registry's server.
func Postgres() Tool {
	return Tool{
		name:     "Postgres",
		programs: []string{"postgres", "initdb"},
		oldest:   version{14, 0},
		usual: []string{
			"/usr/lib/postgresql/*/bin", "/opt/homebrew/opt/postgresql*/bin",
			"/usr/local/opt/postgresql*/bin", "/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
		},
		conda:       "postgresql=18.6",
		advice:      "`apt-get install postgresql` or `brew install postgresql@18`",
		refusesRoot: true,
	}
}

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
		server, err := filepath.EvalSymlinks(filepath.Join(folder, t.programs[0]))
		if err != nil || slices.Contains(seen, server) {
			continue
		}
		seen = append(seen, server)
		if err = t.check(ctx, filepath.Dir(server)); err == nil {
			return filepath.Dir(server), nil
		}
		if ctx.Err() != nil {
			return "", ctx.Err()
		}
		missing.rejected = append(missing.rejected, fmt.Sprintf("%s: %v", server, err))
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
		folders = append(folders, filepath.Join(prefix, "bin"))
	}
	return folders
}

// check runs the server as the user that will run it later, which also shows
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
	cmd := exec.CommandContext(ctx, filepath.Join(folder, t.programs[0]), "--version")
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user}
	output, err := cmd.Output()
	if err != nil && user != nil {
		return fmt.Errorf("user %s cannot run it: %w", unprivilegedUser, err)
	}
	if err != nil {
		return fmt.Errorf("it does not run: %w", err)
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

var versionPattern = regexp.MustCompile(`(?:v=|\(PostgreSQL\) )(\d+)(?:\.(\d+))?`)

func parseVersion(output string) (version, bool) {
	match := versionPattern.FindStringSubmatch(output)
	if match == nil {
		return version{}, false
	}
	major, err := strconv.Atoi(match[1])
	minor, _ := strconv.Atoi(match[2]) // a beta of Postgres has none
	return version{major, minor}, err == nil
}
