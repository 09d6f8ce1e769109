package tenant

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlySoManyTenantsWarmUpAtOnceAndNoneForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all, tenants := make(semaphore, mostWarming), make([]WarmUp, 3*mostWarming)
		var started atomic.Int64
		for i := range tenants {
			tenants[i].commands, tenants[i].failing = all, func() bool { return false }
			go func() {
				tenants[i].Await(t.Context())
				started.Add(1)
			}()
			synctest.Wait()
		}
		want := func(n int64, when string) {
			t.Helper()
			if synctest.Wait(); started.Load() != n {
				t.Fatalf("%s, %d have started, want %d", when, started.Load(), n)
			}
		}
		want(mostWarming, "at first")
		tenants[0].Await(t.Context()) // A second client of a tenant needs no place.
		tenants[0].Answered(time.Now())
		tenants[0].Answered(time.Now())
		want(mostWarming+1, "after one tenant's replies")
		time.Sleep(longestWarmUp)
		want(2*mostWarming+1, "with nodes that are silent")
		time.Sleep(longestWarmUp)
		want(3*mostWarming, "at last")

		time.Sleep(coldAfter / 2)
		tenants[1].Answered(time.Now())
		time.Sleep(coldAfter/2 + time.Second)
		if !tenants[0].Due(time.Now()) || tenants[1].Due(time.Now()) {
			t.Error("an idle tenant is warm, or an active one is cold")
		}
	})
}

func TestTenantsWhoseNodesFailKeepNobodyWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all, began := make(semaphore, mostWarming), time.Now()
		for range 10 * mostWarming {
			(&WarmUp{commands: all, failing: func() bool { return true }}).Await(t.Context())
		}
		if waited := time.Since(began); waited > 0 {
			t.Errorf("they waited for %s", waited)
		}
	})
}

func TestTheWaitForAPlaceIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		(&WarmUp{commands: make(semaphore)}).Await(t.Context())
		if waited := time.Since(began); waited != longestQueue {
			t.Errorf("it waited for %s", waited)
		}
	})
}
