// Package deploy has no code. Its tests check the files beside them with the
// tools that read them, and run those that need no container engine.
package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/devstack/tools"
)

func TestMain(m *testing.M) { devtest.Main(m) }

// quickExit keeps a binary that has the race detector from lingering for a second.
const quickExit = "GORACE=atexit_sleep_ms=0"

// programs has the paths that programOf has found, by name. Finding one runs it, and some tests ask at every poll.
var programs sync.Map

func programOf(t *testing.T, tool tools.Tool, name string) string {
	t.Helper()
	if path, found := programs.Load(name); found {
		return fmt.Sprint(path)
	}
	folder, err := tool.Find(t.Context())
	devtest.Check(t, err)
	programs.Store(name, filepath.Join(folder, name))
	return filepath.Join(folder, name)
}

// tryProgram returns what a program prints, on either stream. env is added to this process's.
func tryProgram(t *testing.T, env []string, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Env = append(append(os.Environ(), quickExit), env...)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// runProgram is tryProgram for a program that must succeed.
func runProgram(t *testing.T, env []string, args ...string) string {
	t.Helper()
	output, err := tryProgram(t, env, args...)
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return output
}

func textOf(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	devtest.Check(t, err)
	return string(text)
}
