package client_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/gateway/client"
)

func TestMain(m *testing.M) { devtest.Main(m) }

// build makes a command of a line, with the flags that valkey-go's builder gives it.
func build(c *client.Client, line string) valkey.Completed {
	cmd := c.B().Arbitrary(strings.Fields(line)...)
	switch name, _, _ := strings.Cut(line, " "); name {
	case "GET", "MGET", "EVAL_RO":
		return cmd.ReadOnly()
	case "BLPOP":
		return cmd.Blocking()
	}
	return cmd.Build()
}

func do(t *testing.T, c *client.Client, line string) error {
	return c.Do(t.Context(), build(c, line)).Error()
}

func doMulti(t *testing.T, c *client.Client, lines ...string) (errs []error) {
	var cmds []valkey.Completed
	for _, line := range lines {
		cmds = append(cmds, build(c, line))
	}
	for _, result := range c.DoMulti(t.Context(), cmds...) {
		errs = append(errs, result.Error())
	}
	return errs
}

// wantError checks that err is each of wants, of which nil means no error.
func wantError(t *testing.T, err error, wants ...error) {
	t.Helper()
	for _, want := range wants {
		if !errors.Is(err, want) {
			t.Errorf("got the error %v, want %v", err, want)
		}
	}
}
