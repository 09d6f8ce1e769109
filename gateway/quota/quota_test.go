package quota

import (
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

var limits = snapshot.Quota{OpsPerSecond: 1000, BytesPerSecond: 1_000_000, Connections: 10}

// fakeLedger stands for the ledger. It grants a part of each rate, and some connections.
type fakeLedger struct {
	mu          sync.Mutex
	part        float64
	connections int64
	away        bool
	requests    []ledger.ShareRequest
}

func (b *fakeLedger) share(request ledger.ShareRequest) (ledger.Share, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.requests = append(b.requests, request)
	share := ledger.Share{Gateways: 2, Connections: max(request.Held, min(request.Held+request.Joining, b.connections))}
	for _, rate := range request.Rates {
		share.Rates = append(share.Rates, b.part*rate.Quota)
	}
	return share, !b.away
}

func (b *fakeLedger) leave() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.away = true
}

func (b *fakeLedger) heard() []ledger.ShareRequest {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.requests
}

func withShares(t *testing.T, b *fakeLedger, test func(t *testing.T, s *Shares)) {
	synctest.Test(t, func(t *testing.T) {
		s := New(limits, b.share)
		defer s.Close()
		test(t, s)
	})
}

// admitted asks for ten operations each millisecond, and returns the rate that it got.
func admitted(s *Shares, period time.Duration) float64 {
	var count float64
	for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(time.Millisecond) {
		for range 10 {
			if wait, _ := s.Take(time.Now(), Cost{Ops: 1}, 0); wait == 0 {
				count++
			}
		}
	}
	return count / period.Seconds()
}

func wantAdmitted(t *testing.T, s *Shares, want float64) {
	t.Helper()
	admitted(s, time.Second)
	if got := admitted(s, 2*time.Second); math.Abs(got-want) > want/100 {
		t.Errorf("got %.1f a second, want %.1f", got, want)
	}
}

func TestWithoutTheLedgerAGatewayKeepsItsShareAndAtLeastAnEvenOne(t *testing.T) {
	for part, alone := range map[float64]float64{0.9: 900, 0.1: 500} {
		b := &fakeLedger{part: part}
		withShares(t, b, func(t *testing.T, s *Shares) {
			wantAdmitted(t, s, part*1000)
			b.leave()
			wantAdmitted(t, s, alone)
		})
	}
}

func TestAChangedQuotaAppliesAndForgivesDebt(t *testing.T) {
	withShares(t, &fakeLedger{part: 1}, func(t *testing.T, s *Shares) {
		s.Charge(Cost{Ops: 1_000_000})
		s.SetQuota(snapshot.Quota{OpsPerSecond: 200, BytesPerSecond: 1})
		wantAdmitted(t, s, 200)
	})
}

func TestOnlyASecondCanBeSavedUp(t *testing.T) {
	withShares(t, &fakeLedger{part: 1}, func(t *testing.T, s *Shares) {
		time.Sleep(time.Hour)
		count := 0
		for wait := time.Duration(0); wait == 0; count++ {
			wait, _ = s.Take(time.Now(), Cost{Ops: 1}, 0)
		}
		if count != 1001 {
			t.Errorf("command %d was the first to wait", count)
		}
	})
}

func TestSavingsAreSpreadOutButNeverRefused(t *testing.T) {
	const quota = 5000
	for patience, want := range map[time.Duration]time.Duration{time.Second: 398 * time.Millisecond, 0: 0} {
		withShares(t, &fakeLedger{part: 1}, func(t *testing.T, s *Shares) {
			s.SetQuota(snapshot.Quota{OpsPerSecond: quota, BytesPerSecond: 1})
			began := time.Now()
			for i := range quota {
				wait, _ := s.Take(time.Now(), Cost{Ops: 1}, patience)
				if wait > patience || i < 1024 && wait > 0 {
					t.Fatalf("with a patience of %v, command %d must wait %v", patience, i, wait)
				}
				time.Sleep(wait)
			}
			if took := time.Since(began).Round(time.Millisecond); took != want {
				t.Errorf("with a patience of %v they took %v, want %v", patience, took, want)
			}
		})
	}
}

func TestDebtDelaysLaterCommandsAndARefusalCostsNothing(t *testing.T) {
	withShares(t, &fakeLedger{part: 1}, func(t *testing.T, s *Shares) {
		s.Charge(Cost{Bytes: 3_000_000})
		for range 3 {
			wait, short := s.Take(time.Now(), Cost{Ops: 1, Bytes: 1_000_000}, time.Second)
			if wait.Round(time.Millisecond) != 2*time.Second || short != usage.BytesQuota {
				t.Fatalf("got a wait of %v for %v", wait, short)
			}
		}
		time.Sleep(2*time.Second + time.Millisecond)
		if wait, _ := s.Take(time.Now(), Cost{Ops: 1}, 0); wait != 0 {
			t.Errorf("with the debt paid, the wait is %v", wait)
		}
	})
}

func TestAGatewayAsksForWhatItUsesAndNothingWhenIdle(t *testing.T) {
	b := &fakeLedger{part: 1}
	withShares(t, b, func(t *testing.T, s *Shares) {
		demand := func() float64 { return b.heard()[len(b.heard())-1].Rates[0].Demand }
		for range 200 {
			s.Take(time.Now(), Cost{Ops: 1}, 0)
			time.Sleep(10 * time.Millisecond)
		}
		if got := demand(); got < 100 || got > 120 {
			t.Errorf("using 100, it asks for %.1f", got)
		}
		if admitted(s, time.Second); demand() != 1000 {
			t.Errorf("held back, it asks for %.1f", demand())
		}
		time.Sleep(2 * time.Second)
		requests := b.heard()
		if time.Sleep(time.Hour); len(requests[len(requests)-1].Rates) > 0 || len(b.heard()) > len(requests) {
			t.Errorf("idle, it made the requests %+v", b.heard()[len(requests)-1:])
		}
	})
}

func TestConnectionsFollowTheShareAndAreAnEvenPartWithoutIt(t *testing.T) {
	b := &fakeLedger{connections: 3}
	withShares(t, b, func(t *testing.T, s *Shares) {
		wantJoins := func(want int) {
			t.Helper()
			got := 0
			for s.Join() {
				got++
			}
			if got != want {
				t.Errorf("%d joined, want %d", got, want)
			}
		}
		wantJoins(3)
		s.Leave()
		time.Sleep(time.Second)
		if last := b.heard()[len(b.heard())-1]; last.Held != 2 {
			t.Errorf("the ledger last heard %+v", last)
		}
		b.leave()
		wantJoins(3)
	})
}

func TestWhatIsOwedIsPaidOffWhileCommandsGoOn(t *testing.T) {
	withShares(t, &fakeLedger{part: 1}, func(t *testing.T, s *Shares) {
		s.Owe(5000)
		began, taken := time.Now(), 0
		for ; s.Owing(time.Now()) > 0; taken++ {
			wait, _ := s.Take(time.Now(), Cost{Ops: 1}, 10*time.Millisecond)
			if wait > 10*time.Millisecond {
				t.Fatalf("a command would wait %s", wait)
			}
			time.Sleep(wait)
		}
		// The savings and the rate together paid for both.
		if took := time.Since(began).Seconds(); taken < 3000 || math.Abs(5000+float64(taken)-1000*(1+took)) > 600 {
			t.Errorf("%d were taken in the %.1f s until the debt was paid", taken, took)
		}
	})
}
