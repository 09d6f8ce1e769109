package tenant

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A tenant that has been idle has no backend connections, share of its rates or measurement of its memory, and getting
// them costs as much as a thousand commands. If many tenants did that at once, as after a restart, all would miss their
// deadlines. So a gateway has mostWarming slots for warming up. The commands of a tenant that waits for one are not
// taken up, so their deadlines do not start.
const (
	mostWarming = 16
	// longestWarmUp is how long a tenant may keep its slot, in case its nodes are down.
	longestWarmUp = 200 * time.Millisecond
	// After waiting this long for a slot, a command or a sign-in goes on without one.
	longestQueue, longestSignInQueue = 30 * time.Second, 5 * time.Second
	// coldAfter is about when idle backend connections close.
	coldAfter = time.Minute
)

// semaphore holds a value for each slot that is in use.
type semaphore chan struct{}

// WarmUp takes and releases one tenant's slots. It is safe for concurrent use.
type WarmUp struct {
	commands, signIns semaphore
	// failing reports whether any of the tenant's nodes is down.
	failing func() bool
	// warmUntil is in seconds since 1970.
	warmUntil atomic.Int64
	// end releases the tenant's slot, and is nil unless it has one.
	end atomic.Pointer[func()]
	// Each of these is held by the one client that waits for a slot on behalf of all.
	waiting, signingIn sync.Mutex
}

// begin waits for a slot, and returns the function that releases it. That may be called more than once.
func (w *WarmUp) begin(ctx context.Context, slots semaphore, patience time.Duration) (end func()) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	select {
	case slots <- struct{}{}:
	case <-ctx.Done():
		return func() {}
	}
	release := sync.OnceFunc(func() { <-slots })
	if w.failing() { // Its commands would keep the slot from tenants whose nodes are healthy.
		release()
	}
	timer := time.AfterFunc(longestWarmUp, release)
	return func() {
		timer.Stop()
		release()
	}
}

// Due reports whether a command for a node must Await first.
func (w *WarmUp) Due(now time.Time) bool { return now.Unix() > w.warmUntil.Load() }

// Await returns when the tenant's commands may be taken up, or ctx has ended.
func (w *WarmUp) Await(ctx context.Context) {
	w.waiting.Lock()
	defer w.waiting.Unlock()
	if w.Due(time.Now()) {
		w.end.Store(new(w.begin(ctx, w.commands, longestQueue)))
		w.extend(time.Now())
	}
}

// Answered says that one of the tenant's commands on keys has been answered.
func (w *WarmUp) Answered(now time.Time) {
	w.extend(now)
	if w.end.Load() == nil {
		return
	}
	if end := w.end.Swap(nil); end != nil {
		(*end)()
	}
}

func (w *WarmUp) extend(now time.Time) {
	if until := now.Unix() + int64(coldAfter/time.Second); w.warmUntil.Load() != until {
		w.warmUntil.Store(until)
	}
}

// TakeConnection counts a new client against the quota of connections, and reports whether it fits. A tenant's first
// client waits for a warm-up slot.
func (t *Tenant) TakeConnection(ctx context.Context) bool {
	if w := &t.WarmUp; t.Clients.Count() == 0 {
		w.signingIn.Lock()
		defer w.signingIn.Unlock()
		if t.Clients.Count() == 0 {
			defer w.begin(ctx, w.signIns, longestSignInQueue)()
		}
	}
	return t.Shares.Join()
}
