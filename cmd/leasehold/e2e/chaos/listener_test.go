package chaos

import (
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
)

// listener hears the keyspace events of one tenant's clients, and fails its test on any other.
type listener struct {
	// heard counts the events by their channel and key.
	heard map[[2]string]*atomic.Int64
	stop  func()
}

func listen(t *testing.T, clients []*Client) *listener {
	t.Helper()
	l, conn := &listener{heard: make(map[[2]string]*atomic.Int64)}, wire.SignIn(t, clients[0].Addr, clients[0].Tenant.Credential, 2)
	for _, c := range clients {
		l.heard[[2]string{"__keyevent@" + strconv.Itoa(c.Database) + "__:expire", c.expiring()}] = new(atomic.Int64)
	}
	conn.Want(`*["psubscribe"...`, "PSUBSCRIBE", "__keyevent@*__:expire")
	var stopped atomic.Bool
	var running sync.WaitGroup
	running.Go(func() {
		for {
			message, err := conn.TryRead()
			words := message.Texts()
			if err != nil || len(words) != 4 || l.heard[[2]string(words[2:])] == nil {
				if !stopped.Load() {
					t.Errorf("the listener of tenant %s got %s: %v", clients[0].Tenant.Name, message, err)
				}
				return
			}
			l.heard[[2]string(words[2:])].Add(1)
		}
	})
	l.stop = func() {
		stopped.Store(true)
		_ = conn.Close() // It may be closed already.
		running.Wait()
	}
	t.Cleanup(l.stop)
	return l
}

// awaitAll returns once it has heard of each client again.
func (l *listener) awaitAll(t *testing.T) {
	t.Helper()
	for event, count := range l.heard {
		before := count.Load()
		devtest.Eventually(t, func() error {
			if count.Load() == before {
				return fmt.Errorf("there is no more of %q", event)
			}
			return nil
		})
	}
}
