package route

import "testing"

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
		line := &Line{Settings: Settings{Retries: new(RetryBudget)}, recovering: true} // so that nothing is sent
		line.Retries.calls.Add(callsPerRetry)
		start := func(call *Call) *Call {
			line.latest = line.serial + 1
			line.enterLocked(call)
			return call
		}
		call := start(&Call{Writes: c.writes})
		if c.followed {
			start(&Call{Writes: c.byWrite})
		}
		if got := line.parkForRetry(call, Unmapped()); got != c.retried {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
