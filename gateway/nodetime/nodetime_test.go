package nodetime

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/cost"
	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/quota"
	"example.com/leasehold/internal/snapshot"
)

const (
	ms        = time.Millisecond
	limit     = 250 * ms
	roundTrip = 200 * time.Microsecond
)

var node = backend.Node{Cluster: "solo", Addr: "10.0.0.1:6379"}

// world is an account, a node that runs one thing at a time, and a ledger that
// knows the big keys and grants no time slices, so that the account keeps its own.
type world struct {
	*Account
	shared bool
	// running is held while the node runs something.
	running chan struct{}

	mu sync.Mutex
	// sizes has the time that a command takes on each big key, and listed those that the meter knows.
	sizes  map[string]time.Duration
	listed []uint64
	// queued is the time of the work that the node has been sent and has not finished.
	queued, mostQueued, busy time.Duration
	predictions, ops         int
	stalls                   []Stall
	cleared                  []string
	// recovered is when the node came back, and bansDue when the bans of scripts were last doubted.
	recovered, bansDue time.Time
}

func simulate(t *testing.T, opsPerSecond int64, test func(*testing.T, *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{shared: true, running: make(chan struct{}, 1), sizes: map[string]time.Duration{}}
		shares := quota.New(snapshot.Quota{OpsPerSecond: opsPerSecond, BytesPerSecond: 1 << 30}, func(ledger.ShareRequest) (ledger.Share, bool) { return ledger.Share{}, false })
		defer shares.Close()
		w.Account = New(Options{
			Quota: shares, Ledger: w, Limit: func() time.Duration { return limit },
			Charged: func(_ time.Duration, ops int) { w.locked(func() { w.ops += ops }) },
			Cleared: func(sha string) { w.locked(func() { w.cleared = append(w.cleared, sha) }) },
			BansDue: func() { w.locked(func() { w.bansDue = time.Now() }) },
			Stalled: func(s Stall) { w.locked(func() { w.stalls = append(w.stalls, s) }) },
		})
		defer w.Close()
		test(t, w)
	})
}

func (w *world) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (*world) RequestTimeSlice(ledger.TimeSliceRequest) (ledger.TimeSlice, bool) {
	return ledger.TimeSlice{}, false
}
func (*world) BanCommand(string, time.Duration) bool { return true }

func (w *world) BigKeys() (hashes []uint64, answered bool) {
	w.locked(func() { hashes = slices.Clone(w.listed) })
	return hashes, true
}

func read(key string) Work {
	return Work{Name: "hgetall", Work: cost.Work{Most: cost.Unbounded, Predictable: true}, Keys: [][]byte{[]byte(key)}, Args: [][]byte{[]byte(key)}}
}

func script(sha, key string) Work {
	return Work{Name: sha, Script: true, Work: cost.Work{Most: cost.Unbounded}, Keys: [][]byte{[]byte(key)}}
}

func (w *world) admit(work ...Work) (*Ticket, error) {
	now := time.Now()
	return w.Admit(context.Background(), &Request{
		Node: node, Shared: w.shared, Work: work, Paid: 1, Wait: func(wait func()) { wait() }, Recovered: func() time.Time { return w.recovered },
		Deadline: now.Add(time.Second), Latest: now.Add(750 * ms), QuickLatest: now.Add(750 * ms),
		Predict: func(i int) (p *cost.Prediction, _ error) {
			time.Sleep(roundTrip)
			w.locked(func() {
				size := w.sizes[string(work[i].Keys[0])]
				w.predictions, p = w.predictions+1, &cost.Prediction{Sure: size / 3 * 2, Most: size}
			})
			return p, nil
		},
	})
}

// run has the node take so long over work, if that is admitted.
func (w *world) run(took time.Duration, work ...Work) error {
	ticket, err := w.admit(work...)
	if err != nil {
		return err
	}
	defer ticket.Release()
	w.locked(func() { w.queued, w.mostQueued = w.queued+took, max(w.mostQueued, w.queued+took) })
	time.Sleep(roundTrip / 2)
	w.running <- struct{}{}
	time.Sleep(took)
	<-w.running
	w.locked(func() { w.queued, w.busy = w.queued-took, w.busy+took })
	time.Sleep(roundTrip / 2)
	ticket.Ran(backend.Reading{Node: node, Measured: true, Exact: true, Took: took})
	return nil
}

// load has clients each repeat something for a time, and returns the share of it for which the node was busy.
func (w *world) load(clients int, d time.Duration, each func(client, round int)) (share float64) {
	var group sync.WaitGroup
	began := time.Now()
	w.locked(func() { w.busy, w.mostQueued = 0, 0 })
	for client := range clients {
		group.Go(func() {
			for round := 0; time.Since(began) < d; round++ {
				each(client, round)
			}
		})
	}
	group.Wait()
	return float64(w.busy) / float64(time.Since(began))
}

// warm runs enough quick commands and scripts for both to be trusted.
func (w *world) warm() {
	w.load(4, 100*ms, func(client, round int) {
		key := "small" + strconv.Itoa(client*1e6+round)
		_ = w.run(5*time.Microsecond, read(key))
		_ = w.run(20*time.Microsecond, script("sha", key))
	})
}

func causeOf(err error) Cause {
	refusal := &Refusal{Cause: 255}
	errors.As(err, &refusal)
	return refusal.Cause
}

func TestSlowWorkRunsAloneAndTakesUnderAQuarterOfASharedNode(t *testing.T) {
	const took = 40 * ms
	for name, work := range map[string]func(client, round int) []Work{
		"a command on one key":   func(int, int) []Work { return []Work{read("big0")} },
		"a command on many keys": func(client, _ int) []Work { return []Work{read("big" + strconv.Itoa(client))} },
		"a command that should be short": func(int, int) []Work {
			return []Work{{Name: "sscan", Work: cost.Work{Most: 200 * time.Microsecond, Predictable: true}, Keys: [][]byte{[]byte("k")}}}
		},
		"one script":                func(int, int) []Work { return []Work{script("sha", "k")} },
		"a script on ever new keys": func(client, round int) []Work { return []Work{script("sha", strconv.Itoa(client*1e6+round))} },
		"ever new scripts":          func(client, round int) []Work { return []Work{script(strconv.Itoa(client*1e6+round), "k")} },
		"a transaction":             func(int, int) []Work { return []Work{script("sha", "k"), read("small")} },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1e7, func(t *testing.T, w *world) {
				for client := range 50 {
					w.sizes["big"+strconv.Itoa(client)] = took
				}
				share := w.load(50, 20*time.Second, func(client, round int) {
					if err := w.run(took, work(client, round)...); err != nil && causeOf(err) != NoTimeSlice {
						t.Errorf("refused: %v", err)
						time.Sleep(time.Minute)
					}
				})
				if share < 0.18 || share > 0.25 || w.mostQueued > took {
					t.Errorf("the node was busy for %.0f%% of the time, and had up to %s of work", 100*share, w.mostQueued)
				}
			})
		})
	}
}

func TestTimeThatWorkCausesElsewhereTakesTimeSlicesToo(t *testing.T) {
	simulate(t, 1e7, func(t *testing.T, w *world) {
		var loads atomic.Int64
		w.load(10, 10*time.Second, func(int, int) {
			if w.run(0, Work{Name: "script|load", Overhead: 50 * ms}) == nil {
				loads.Add(1)
			}
		})
		if n := loads.Load(); n < 35 || n > 55 {
			t.Errorf("%d scripts that take 50 ms to compile were loaded in 10 s", n)
		}
	})
}

func TestATenantThatHasItsNodeToItselfWaitsForNoTimeSlices(t *testing.T) {
	simulate(t, 1e7, func(t *testing.T, w *world) {
		w.shared, w.sizes["big"] = false, 40*ms
		if share := w.load(5, 5*time.Second, func(int, int) { _ = w.run(40*ms, read("big")) }); share < 0.9 || w.mostQueued > 40*ms {
			t.Errorf("the node was busy for %.0f%% of the time, and had up to %s of work", 100*share, w.mostQueued)
		}
	})
}

func TestALoneClientOfSlowCommandsIsSlowedAndNotRefused(t *testing.T) {
	simulate(t, 50_000, func(t *testing.T, w *world) {
		w.sizes["big"] = 200 * ms
		for _, work := range []Work{read("big"), script("sha", "k")} {
			time.Sleep(time.Second)
			for range 10 {
				if err := w.run(200*ms, work); err != nil {
					t.Fatalf("%s: %v", work.Name, err)
				}
			}
		}
	})
}

func TestQuickWorkGoesOnWhileSlowWorkWaits(t *testing.T) {
	simulate(t, 1e7, func(t *testing.T, w *world) {
		w.sizes["big"] = 40 * ms
		w.warm()
		w.Added([]byte("big"), 1e6, time.Now())
		w.load(20, 5*time.Second, func(client, round int) {
			if client > 1 {
				_ = w.run(40*ms, read("big"))
				return
			}
			began, work := time.Now(), []Work{read("small" + strconv.Itoa(round)), script("sha", "k")}[client]
			if err := w.run(10*time.Microsecond, work); err != nil || time.Since(began) > 45*ms {
				t.Errorf("%s took %s: %v", work.Name, time.Since(began), err)
			}
			time.Sleep(10 * ms)
		})
	})
}

func TestNodeTimeIsChargedToTheQuotaOfOperations(t *testing.T) {
	simulate(t, 2000, func(t *testing.T, w *world) {
		w.sizes["big"] = 10 * ms
		if err := w.run(10*ms, read("big")); err != nil || w.ops != 999 {
			t.Errorf("10 ms cost %d operations beyond the first: %v", w.ops, err)
		}
		share := w.load(10, time.Minute, func(int, int) {
			if err := w.run(10*ms, read("big")); err != nil && causeOf(err) != NoQuota {
				t.Errorf("refused: %v", err)
			}
		})
		if share < 0.018 || share > 0.021 {
			t.Errorf("2,000 operations a second bought %.1f%% of the node", 100*share)
		}
		trim := Work{Name: "ltrim", Work: cost.Work{Most: cost.Unbounded, Frees: true}, Keys: [][]byte{[]byte("big")}}
		for range 4 {
			if err := w.run(100*ms, trim); err != nil {
				t.Errorf("a trim was refused: %v", err)
			}
		}
	})
}

func TestSmallKeysGoUnpredictedOnceACommandIsTrusted(t *testing.T) {
	simulate(t, 1e7, func(t *testing.T, w *world) {
		w.warm()
		if w.predictions > 2*runsToSkipPrediction {
			t.Errorf("warming up took %d predictions", w.predictions)
		}
		w.predictions = 0
		share := w.load(64, 100*ms, func(client, round int) { _ = w.run(2*time.Microsecond, read(strconv.Itoa(client*1e7+round))) })
		if runs := share * 0.1 / 2e-6; w.predictions > 0 || runs < 10_000 {
			t.Errorf("%.0f runs took %d predictions", runs, w.predictions)
		}
	})
}

func TestATrustedCommandIsStillPredictedOnKeysThatMayBeBig(t *testing.T) {
	for name, hint := range map[string]func(*world){
		"the meter lists it": func(w *world) {
			w.locked(func() { w.listed = []uint64{ledger.KeyHash([]byte("huge"))} })
			time.Sleep(listEvery)
			w.warm()
		},
		"it was renamed here": func(w *world) {
			w.Added([]byte("old"), 1e6, time.Now())
			w.Renamed([]byte("old"), []byte("huge"), time.Now())
		},
		"it was filled here in small writes": func(w *world) {
			for range 3000 {
				w.Added([]byte("huge"), 1, time.Now())
			}
		},
		"another run on it is under way": func(w *world) { _, _ = w.admit(read("huge")) },
		"it was stored here": func(w *world) {
			_ = w.run(100*time.Microsecond, Work{Name: "restore", Work: cost.Work{Least: 25 * time.Microsecond, Most: 200 * time.Microsecond, Grows: true}, Keys: [][]byte{[]byte("huge")}})
		},
		"the list is old": func(*world) { time.Sleep(listTTL) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1e7, func(t *testing.T, w *world) {
				w.warm()
				w.sizes["huge"] = 3 * time.Second
				hint(w)
				var refusal *Refusal
				if err := w.run(3*time.Second, read("huge")); !errors.As(err, &refusal) || *refusal != (Refusal{TooLong, 0, 2 * time.Second}) {
					t.Errorf("got %v", err)
				}
			})
		})
	}
}

func TestWhatProvesTooLongIsRefusedForAWhile(t *testing.T) {
	simulate(t, 1e7, func(t *testing.T, w *world) {
		w.shared, w.sizes["big"] = false, 300*ms // of which the node is sure of 200
		if err := w.run(400*ms, read("big")); err != nil {
			t.Fatal(err)
		}
		if err := w.run(400*ms, read("big")); causeOf(err) != TooLong {
			t.Errorf("the second run got %v", err)
		}
		time.Sleep(predictionTTL)
		w.sizes["big"] = 30 * ms
		if err := w.run(30*ms, read("big")); err != nil {
			t.Errorf("after the key had shrunk: %v", err)
		}
	})
}

func TestATransactionIsRefusedForTheSumOfItsCommands(t *testing.T) {
	simulate(t, 1e7, func(t *testing.T, w *world) {
		w.sizes["big"] = 30 * ms
		var refusal *Refusal
		if _, err := w.admit(slices.Repeat([]Work{read("big")}, 20)...); !errors.As(err, &refusal) || *refusal != (Refusal{TooLong, -1, 400 * ms}) || w.predictions != 1 {
			t.Errorf("got %v after %d predictions", err, w.predictions)
		}
	})
}

func TestATransactionOfManySearchesIsRefusedAndOneSearchIsNot(t *testing.T) {
	simulate(t, 1e7, func(t *testing.T, w *world) {
		search := read("list")
		search.Searches, w.sizes["list"] = true, 30*ms
		if err := w.run(10*time.Microsecond, search); err != nil {
			t.Fatal(err)
		}
		w.history.keyRecordOf(new(newItem(search))).atLeast = 0
		if _, err := w.admit(slices.Repeat([]Work{search}, 20)...); causeOf(err) != TooLong {
			t.Errorf("got %v", err)
		}
	})
}

func TestOnePauseOfTheNodeDoesNotMakeQuickWorkWait(t *testing.T) {
	simulate(t, 50_000, func(t *testing.T, w *world) {
		w.warm()
		for _, work := range []Work{read("small"), script("sha", "k")} {
			_ = w.run(5*time.Second, work)
			began := time.Now()
			for range 10 {
				if err := w.run(10*time.Microsecond, work); err != nil || time.Since(began) > 10*ms {
					t.Fatalf("%s took %s: %v", work.Name, time.Since(began), err)
				}
			}
		}
	})
}

func TestAScriptThatIsSlowOnlyNowAndThenKeepsToItsShare(t *testing.T) {
	simulate(t, 1e7, func(t *testing.T, w *world) {
		w.warm()
		share := w.load(20, time.Minute, func(client, round int) {
			took := 20 * time.Microsecond
			if (client+round)%20 == 0 {
				took = 50 * ms
			}
			_ = w.run(took, script("sha", strconv.Itoa(client*1e6+round)))
		})
		if share > 0.25 {
			t.Errorf("the node was busy for %.0f%% of the time", 100*share)
		}
	})
}

func TestATicketKeepsItsPlaceUntilTheNodeIsDone(t *testing.T) {
	simulate(t, 1e7, func(t *testing.T, w *world) {
		first, _ := w.admit(script("first", "k"))
		first.Hold() // by its connection, after its client has timed out
		first.Release()
		if _, err := w.admit(script("second", "k")); causeOf(err) != Backlog {
			t.Errorf("beside an unknown script, another got %v", err)
		}
		first.Ran(backend.Reading{Node: node, Measured: true, Exact: true, Took: 2 * time.Second})
		first.Release()
		if report := w.Report(); w.ops != 199_999 || report[node] != 2*time.Second {
			t.Errorf("it was charged %d operations, and reported as %v", w.ops, report)
		}
	})
}

func TestReadingsThatMayHoldOthersWorkAreDiscounted(t *testing.T) {
	for want, c := range map[time.Duration]struct {
		backend.Reading
		mayBeSlow bool
	}{
		80 * ms: {backend.Reading{Took: 80 * ms, Exact: true}, false},
		10 * ms: {backend.Reading{Took: 80 * ms}, false},
		64 * ms: {backend.Reading{Took: 80 * ms, Bytes: 1e6}, true},
	} {
		if got := attributable(c.Reading, c.mayBeSlow); got != want {
			t.Errorf("%+v counts as %s, want %s", c, got, want)
		}
	}
}

func TestAPipelineThatHasWaitedGoesOnWhole(t *testing.T) {
	simulate(t, 1e7, func(t *testing.T, w *world) {
		const depth = 16
		w.warm()
		var pauses, pipelines atomic.Int64
		w.load(50, 20*ms, func(client, round int) {
			for i := range depth {
				ticket, err := w.Admit(t.Context(), &Request{
					Node: node, Work: []Work{read(strconv.Itoa(client*1e6 + round*depth + i))}, Client: int64(client + 1), Pipelined: depth - 1 - i,
					QuickLatest: time.Now().Add(time.Second), Wait: func(wait func()) {
						pauses.Add(1)
						wait()
					},
				})
				if err != nil {
					t.Errorf("refused: %v", err)
					return
				}
				time.AfterFunc(roundTrip, ticket.Release)
			}
			pipelines.Add(1)
			time.Sleep(roundTrip)
		})
		if pipelines.Load() < 100 || pauses.Load() > 2*pipelines.Load() {
			t.Errorf("%d pipelines waited %d times", pipelines.Load(), pauses.Load())
		}
	})
}
