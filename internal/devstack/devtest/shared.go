package devtest

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"example.com/leasehold/internal/devstack"
)

// shared is what the tests of one process have in common. Run sets it.
var shared *common

type common struct {
	host     *devstack.Host
	postgres func() (*devstack.Postgres, error)
	template func() (*devstack.Postgres, error)
	binary   func() (string, error)
	stack    func() (*devstack.Stack, error)
	// startedStack is nil until a test has asked for stack.
	startedStack atomic.Pointer[devstack.Stack]
}

// Main is the TestMain of a package that uses anything shared between tests:
//
//	func TestMain(m *testing.M) { devtest.Main(m) }
func Main(m *testing.M) { os.Exit(Run(m)) }

// Run is Main for a TestMain that has more to do. It returns the exit code,
// once the shared processes are gone.
func Run(m *testing.M) int {
	host, err := newHost()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	shared = &common{
		host:     host,
		postgres: sync.OnceValues(func() (*devstack.Postgres, error) { return host.StartPostgres(context.Background()) }),
		template: sync.OnceValues(func() (*devstack.Postgres, error) {
			postgres, err := host.StartPostgres(context.Background())
			if err != nil {
				return nil, err
			}
			return postgres, postgres.Stop()
		}),
		binary: sync.OnceValues(func() (string, error) { return build(host.Dir(), hasRaceDetector()) }),
		stack: sync.OnceValues(func() (*devstack.Stack, error) {
			return startStack(context.Background(), host, devstack.StackOptions{})
		}),
	}
	code := m.Run()
	if code != 0 {
		fmt.Fprint(os.Stderr, logTails(host))
	}
	if err := closeHost(host); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		return 1
	}
	return code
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

// Database returns the URL of a new, empty database on a shared Postgres.
func Database(t testing.TB) string {
	t.Helper()
	postgres, err := inCommon(t).postgres()
	Check(t, err)
	url, err := postgres.NewDatabase(t.Context())
	Check(t, err)
	return url
}
