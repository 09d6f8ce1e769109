package quota

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/internal/snapshot"
)

// onTestClock goes before the ledger's script, and makes TIME answer with the last argument, in milliseconds.
const onTestClock = `local real = redis
local redis = {call = function(name, ...)
  if name == 'time' then return {0, ARGV[#ARGV] * 1000} end
  return real.call(name, ...)
end}
`

// fleet is the gateways of one tenant. They get their shares from the ledger's own script, on a Valkey that goes by the test's clock.
type fleet struct {
	t        *testing.T
	gateways []*Shares
	script   string

	mu   sync.Mutex
	node *wire.Conn
	away bool
}

func withFleet(t *testing.T, addr string, gateways int, test func(*fleet)) {
	source, err := os.ReadFile("../ledger/shares.lua")
	devtest.Check(t, err)
	firstLine, body, _ := strings.Cut(string(source), "\n")
	node := wire.Dial(t, addr)
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{t: t, node: node, script: firstLine + "\n" + onTestClock + body}
		for i := range gateways {
			s := New(limits, func(request ledger.ShareRequest) (ledger.Share, bool) { return f.share(i, request) })
			defer s.Close()
			f.gateways = append(f.gateways, s)
		}
		test(f)
	})
}

func (f *fleet) share(gateway int, request ledger.ShareRequest) (ledger.Share, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.away {
		return ledger.Share{}, false
	}
	request.Rates = append([]ledger.RateRequest{}, request.Rates...)
	text, encodeErr := json.Marshal(request)
	// Fields expire by the node's own clock, so they are given longer than any test runs.
	writeErr := f.node.TryWrite(wire.Encode("EVAL", f.script, "1", f.t.Name(), strconv.Itoa(gateway), string(text),
		fmt.Sprint(ledger.RateTTL.Milliseconds()), "3600000", fmt.Sprint(time.Now().UnixMilli())))
	reply, readErr := f.node.TryRead()
	var numbers []float64
	parseErr := json.Unmarshal([]byte("["+strings.Join(reply.Texts(), ",")+"]"), &numbers)
	if err := errors.Join(encodeErr, writeErr, readErr, parseErr); err != nil || len(numbers) != 2+len(request.Rates) {
		f.t.Errorf("the ledger gave %s, %v", reply, err)
		return ledger.Share{}, false
	}
	return ledger.Share{Gateways: int(numbers[0]), Connections: int64(numbers[1]), Rates: numbers[2:]}, true
}

func (f *fleet) loseLedger() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.away = true
}

// wantRate offers each gateway so many commands a second. Of all of them, want a second
// must be admitted over 5 s, after the first 2 s.
func (f *fleet) wantRate(want float64, admit func(*Shares) bool, offered ...int) {
	f.t.Helper()
	const settling, measured, ticksPerSecond = 2, 5, 100
	count := 0
	for tick := range (settling + measured) * ticksPerSecond {
		for i, perSecond := range offered {
			for range perSecond / ticksPerSecond {
				if admit(f.gateways[i]) && tick >= settling*ticksPerSecond {
					count++
				}
			}
		}
		time.Sleep(time.Second / ticksPerSecond)
	}
	got := float64(count) / measured
	if f.t.Logf("%.1f a second, of %.1f", got, want); math.Abs(got-want) > want*2/100 {
		f.t.Error("that is not within 2%")
	}
}

func costing(cost Cost) func(*Shares) bool {
	return func(s *Shares) bool {
		wait, _ := s.Take(time.Now(), cost, 0)
		return wait == 0
	}
}

func TestGatewaysTogetherAdmitTheQuota(t *testing.T) {
	addr := devtest.PlainValkey(t).Addr
	run := func(name string, gateways int, test func(*fleet)) {
		t.Run(name, func(t *testing.T) { withFleet(t, addr, gateways, test) })
	}
	one := costing(Cost{Ops: 1})
	for name, offered := range map[string][]int{
		"one gateway":           {10_000},
		"two gateways evenly":   {5000, 5000},
		"three gateways evenly": {3400, 3300, 3300},
		"all on one of two":     {10_000, 0},
		"all on one of three":   {10_000, 0, 0},
	} {
		run(name, len(offered), func(f *fleet) { f.wantRate(1000, one, offered...) })
	}
	// A gateway that is not held back asks for a tenth more than it uses, which others cannot have.
	run("nearly all on one", 3, func(f *fleet) { f.wantRate(1000-20, one, 10_000, 100, 100) })
	run("each under an even part", 3, func(f *fleet) { f.wantRate(1000-60, one, 300, 300, 9400) })
	run("commands of several operations", 2, func(f *fleet) { f.wantRate(200, costing(Cost{Ops: 5}), 1000, 1000) })
	run("bytes of commands", 2, func(f *fleet) { f.wantRate(100, costing(Cost{Ops: 1, Bytes: 10_000}), 200, 200) })
	run("bytes of replies", 2, func(f *fleet) {
		f.wantRate(100, func(s *Shares) bool {
			admitted := one(s)
			if admitted {
				s.Charge(Cost{Bytes: 10_000})
			}
			return admitted
		}, 200, 200)
	})
	run("a changed quota", 2, func(f *fleet) {
		for _, quota := range []int64{1000, 3000, 1000} {
			for _, s := range f.gateways {
				s.SetQuota(snapshot.Quota{OpsPerSecond: quota, BytesPerSecond: limits.BytesPerSecond})
			}
			f.wantRate(float64(quota), one, 5000, 5000)
		}
	})
	run("a little on each of many that have yet to hear of each other", 120, func(f *fleet) {
		for _, s := range f.gateways {
			s.SetQuota(snapshot.Quota{OpsPerSecond: 95_000, BytesPerSecond: limits.BytesPerSecond})
		}
		f.wantRate(95_000/18, costing(Cost{Ops: 18}), slices.Repeat([]int{100}, 120)...)
	})
	run("demand that moves to another gateway", 2, func(f *fleet) {
		f.wantRate(1000, one, 10_000, 0)
		f.wantRate(1000, one, 0, 10_000)
	})
	run("without the ledger", 2, func(f *fleet) {
		f.wantRate(1000, one, 5000, 5000)
		f.loseLedger()
		f.wantRate(1000, one, 5000, 5000)
	})
}
