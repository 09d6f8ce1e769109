package cli_test

import (
	"encoding/json"
	"errors"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

func TestMain(m *testing.M) { devtest.Main(m) }

// shell runs the real binary, with a client's address and token in its environment.
type shell struct {
	t     *testing.T
	api   api.Client
	stdin string
}

func admin(t *testing.T) shell { return shell{t: t, api: devtest.SharedStack(t).API} }

func (s shell) env() []string {
	return []string{"LEASEHOLD_API=" + s.api.URL, "LEASEHOLD_TOKEN=" + s.api.Token, "GORACE=atexit_sleep_ms=0"}
}

// run splits line at spaces, and adds the further arguments as they are.
func (s shell) run(line string, further ...string) (stdout, stderr string, ok bool) {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), devtest.Binary(s.t), append(strings.Fields(line), further...)...)
	cmd.Env = s.env()
	var out, errs strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(s.stdin), &out, &errs
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		devtest.Check(s.t, err)
	}
	return out.String(), errs.String(), err == nil
}

// prints checks that a command succeeds quietly, and has the words in its output.
func (s shell) prints(line string, words ...string) string {
	s.t.Helper()
	stdout, stderr, ok := s.run(line)
	if !ok || stderr != "" {
		s.t.Fatalf("%s: %s", line, stderr)
	}
	mentions(s.t, stdout, words...)
	return stdout
}

// fails checks that a command fails, with the words in its error and no output.
func (s shell) fails(line string, words ...string) string {
	s.t.Helper()
	stdout, stderr, ok := s.run(line)
	if ok || stdout != "" || !strings.HasPrefix(stderr, "leasehold: error: ") {
		s.t.Fatalf("%s: succeeded: %t, printed %q and %q", line, ok, stdout, stderr)
	}
	mentions(s.t, stderr, words...)
	return stderr
}

func decode[T any](s shell, line string) (value T) {
	s.t.Helper()
	devtest.Check(s.t, json.Unmarshal([]byte(s.prints(line+" --json")), &value))
	return value
}

var padding = regexp.MustCompile(` +`)

// mentions ignores the padding between columns.
func mentions(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(padding.ReplaceAllString(text, " "), word) {
			t.Errorf("%q is missing from:\n%s", word, text)
		}
	}
}
