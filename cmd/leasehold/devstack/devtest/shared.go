package devtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
)

// shared is what the tests of one process have in common. Run sets it.
var shared *common

type common struct {
	host *devstack.Host
	// Every other Postgres is a copy of one of these stopped servers. The one for stacks has the schema.
	emptyTemplate, stackTemplate func() (*devstack.Postgres, error)
	postgres                     func() (*devstack.Postgres, error)
	// registry returns the URL of the database on postgres that Registry copies.
	registry func() (string, error)
	binary   func() (string, error)

	mu sync.Mutex
	// starts has the start of each shared stack by its name, and stacks those that have started.
	starts map[string]func() (*devstack.Stack, error)
	stacks []*devstack.Stack
	// stackHosts has a Host for each, since the names of their clusters may be the same.
	stackHosts []*devstack.Host
}

// Main is the TestMain of a package that uses anything shared between tests:
//
//	func TestMain(m *testing.M) { devtest.Main(m) }
func Main(m *testing.M) { os.Exit(Run(m)) }

// Run is Main for a TestMain that has more to do. It returns the exit code,
// once the shared processes are gone.
func Run(m *testing.M) int {
	code, err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		return 1
	}
	return code
}

func run(m *testing.M) (code int, err error) {
	// Programs cannot always be run from a folder in memory.
	binaries, err := os.MkdirTemp("", "leasehold-test-")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(binaries)) }()
	var hosts [3]*devstack.Host
	for i := range hosts {
		if hosts[i], err = newHost(); err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, closeHost(hosts[i])) }()
	}
	shared = newCommon(binaries, hosts[0], hosts[1], hosts[2])
	if code = m.Run(); code != 0 {
		for _, host := range append(shared.stackHosts, shared.host) {
			fmt.Fprint(os.Stderr, logTails(host))
		}
	}
	for _, host := range shared.stackHosts {
		err = errors.Join(err, closeHost(host))
	}
	return code, err
}

// newCommon starts nothing until it is asked for. A Host starts each Postgres from the same
// template, so each template needs a Host of its own.
func newCommon(binaries string, forEmpty, forStack, host *devstack.Host) *common {
	ctx, c := context.Background(), &common{host: host, starts: map[string]func() (*devstack.Stack, error){}}
	c.emptyTemplate = sync.OnceValues(func() (*devstack.Postgres, error) { return makeTemplate(forEmpty, makeCheap) })
	c.stackTemplate = sync.OnceValues(func() (*devstack.Postgres, error) { return makeTemplate(forStack, createSchema) })
	forStack.PostgresTemplate, host.PostgresTemplate = c.emptyTemplate, c.emptyTemplate
	c.postgres = sync.OnceValues(func() (*devstack.Postgres, error) { return host.StartPostgres(ctx) })
	c.registry = sync.OnceValues(func() (string, error) {
		postgres, err := c.postgres()
		if err != nil {
			return "", err
		}
		url, err := postgres.NewDatabase(ctx)
		if err != nil {
			return "", err
		}
		return url, createSchema(ctx, url)
	})
	c.binary = sync.OnceValues(func() (string, error) { return build(binaries, hasRaceDetector()) })
	return c
}

// stack returns what starts the shared stack of a name, once.
func (c *common) stack(name string, options devstack.StackOptions) func() (*devstack.Stack, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.starts[name] == nil {
		c.starts[name] = sync.OnceValues(func() (*devstack.Stack, error) { return c.startStack(options) })
	}
	return c.starts[name]
}

// startStack starts from an empty database, so that tenantd creates the schema as in a new installation.
func (c *common) startStack(options devstack.StackOptions) (*devstack.Stack, error) {
	host, err := newHost()
	if err != nil {
		return nil, err
	}
	host.PostgresTemplate = c.emptyTemplate
	stack, err := startStack(context.Background(), host, options)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stackHosts, c.stacks = append(c.stackHosts, host), append(c.stacks, stack)
	return stack, err
}

func (c *common) hasStack(stack *devstack.Stack) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Contains(c.stacks, stack)
}

func inCommon(t testing.TB) *common {
	t.Helper()
	if shared == nil {
		t.Fatal("this package needs: func TestMain(m *testing.M) { devtest.Main(m) }")
	}
	return shared
}

// SharedHost returns a Host that lasts until all tests have run.
func SharedHost(t testing.TB) *devstack.Host {
	t.Helper()
	return inCommon(t).host
}
