package slowlog

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/ledger/ledgertest"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

const patientMS = 60_000

// open returns a log on a node of its own, and the tenant's timeout, which the test may change.
func open(t *testing.T) (_ *Log, _ *devstack.Node, timeoutMS *atomic.Int64) {
	home := ledgertest.Start(t)
	timeoutMS = new(atomic.Int64)
	timeoutMS.Store(patientMS)
	l := New(ledger.New(7, func() *route.Router {
		router := home.Router()
		router.Follow(&snapshot.Policy{TimeoutMS: timeoutMS.Load()})
		return router
	}, slog.New(slog.DiscardHandler)))
	t.Cleanup(l.Close)
	t.Cleanup(home.Pool.Close) // This runs first, so that closing the log does not wait for a paused node.
	return l, home.Node, timeoutMS
}

func logSlow(l *Log, word string) {
	l.Watch(&command.Spec{}, [][]byte{[]byte(word)}, nil, &usage.Sender{}).Ended(Threshold)
}

// awaitLog returns the reply to SLOWLOG GET, once there is one.
func awaitLog(t *testing.T, l *Log, most int64) (reply []byte, length int64) {
	t.Helper()
	devtest.Eventually(t, func() error {
		var ok bool
		if reply, length, ok = l.Get(most, Deadline{Spare: time.Minute}); !ok {
			return errors.New("the log cannot be read")
		}
		return nil
	})
	return reply, length
}

func TestEachClientFindsItsOwnSlowCommandAndNoneIsLoggedTwice(t *testing.T) {
	l, _, _ := open(t)
	const clients, each = 4, 25
	var running sync.WaitGroup
	for client := range clients {
		running.Go(func() {
			for i := range each {
				word := fmt.Sprintf("<%d %d>", client, i)
				logSlow(l, word)
				if reply, _, ok := l.Get(ledger.SlowLogLength, Deadline{Spare: time.Minute}); !ok || strings.Count(string(reply), word) != 1 {
					t.Errorf("%s is in the log %d times (read: %t)", word, strings.Count(string(reply), word), ok)
				}
			}
		})
	}
	running.Wait()
	if _, length := awaitLog(t, l, 0); length != clients*each {
		t.Errorf("the log has %d entries, want %d", length, clients*each)
	}
}

func TestAnEntryWhoseWriteTimedOutIsLoggedOnce(t *testing.T) {
	l, node, timeoutMS := open(t)
	logSlow(l, "first")
	awaitLog(t, l, 0)
	devtest.Check(t, node.Pause())
	timeoutMS.Store(100)
	logSlow(l, "second")
	if _, length, ok := l.Get(0, Deadline{Spare: time.Minute}); ok {
		t.Errorf("a paused node gave the length %d", length)
	}
	timeoutMS.Store(patientMS)
	devtest.Check(t, node.Resume())
	if reply, length := awaitLog(t, l, 10); length != 2 {
		t.Errorf("got %q", reply)
	}
}

// The write is held until the test ends, so any answer shows that the client did not wait for it.
func TestAClientWaitsForAWriteOnlyWhileItCanSpareTheTime(t *testing.T) {
	l, node, timeoutMS := open(t)
	timeoutMS.Store(time.Hour.Milliseconds())
	devtest.Check(t, node.Do(t.Context(), "CLIENT", "PAUSE", "3600000", "WRITE").Error())
	logSlow(l, "held")
	if _, _, ok := l.Get(0, Deadline{Spare: time.Millisecond}); ok || l.Reset(Deadline{Spare: time.Millisecond}) {
		t.Error("the log was read or reset without its last entry")
	}
	devtest.Check(t, node.Do(t.Context(), "CLIENT", "UNPAUSE").Error())
}
