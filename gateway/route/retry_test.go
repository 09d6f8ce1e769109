package route

import (
	"testing"

	"example.com/leasehold/gateway/loop/looptest"
)

func TestRetriesAreEarnedByCallsAndSavedUpToALimit(t *testing.T) {
	var budget RetryBudget
	for _, step := range []struct{ calls, retries int64 }{{0, 0}, {9, 0}, {1, 1}, {105, 10}, {5, 1}, {1_000_000, savedRetries}, {10, 1}} {
		budget.calls.Add(step.calls)
		before := budget.Retries()
		for budget.take() {
		}
		if got := budget.Retries() - before; got != step.retries {
			t.Errorf("%d more calls earned %d retries, want %d", step.calls, got, step.retries)
		}
	}
}

func TestOnlyReadsMayBeRetriedBehindLaterReads(t *testing.T) {
	for _, c := range []struct{ writes, followed, byWrite, retried bool }{
		{writes: true, retried: true},
		{writes: true, followed: true},
		{followed: true, retried: true},
		{followed: true, byWrite: true},
	} {
		task := looptest.Group(t).NewTask()
		router := &Router{Settings: Settings{Task: task, Retries: new(RetryBudget)}, recovery: task} // so that nothing is sent
		router.Retries.calls.Add(callsPerRetry)
		start := func(call *Call) *Call {
			router.latest = router.serial + 1
			router.enter(call)
			return call
		}
		call := start(&Call{Writes: c.writes})
		if c.followed {
			start(&Call{Writes: c.byWrite})
		}
		var got bool
		task.On(func() { got = router.parkForRetry(call, unmapped()) })
		if got != c.retried {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
