package tenant

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A tenant that has been idle has no backend connections, lease or reading of its memory, and getting
// them costs as much as a thousand commands. If many tenants did that at once, as after a restart, all would
// miss their deadlines. So only mostWarming do at a time, and the others' commands are not yet taken up.
const (
	mostWarming = 16
	// longestWarmUp is how long one may keep others waiting, in case its nodes are down.
	longestWarmUp = 200 * time.Millisecond
	// After waiting for a place for so long, a command or a sign-in goes on without.
	longestQueue, longestSignInQueue = 30 * time.Second, 5 * time.Second
	// coldAfter is about when idle backend connections close.
	coldAfter = time.Minute
)

// semaphore is a gateway's places for that.
type semaphore chan struct{}

// WarmUp is one tenant's part in that. It is safe for concurrent use.
type WarmUp struct {
	commands, signIns semaphore
	// failing reports whether any of the tenant's nodes is down.
	failing func() bool
	// warmUntil is in seconds since 1970.
	warmUntil atomic.Int64
	// end is nil unless the tenant has a place.
	end atomic.Pointer[func()]
	// These are held by the one client that waits for a place for all.
	waiting, signingIn sync.Mutex
}

// begin waits for a place. end may be called more than once.
func (w *WarmUp) begin(ctx context.Context, places semaphore, patience time.Duration) (end func()) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	select {
	case places <- struct{}{}:
	case <-ctx.Done():
		return func() {}
	}
	release := sync.OnceFunc(func() { <-places })
	if w.failing() { // Its commands would keep the place from tenants whose nodes are well.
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

// TakeConnection is quota.Shares.Join, in its turn among the tenants that warm up.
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
