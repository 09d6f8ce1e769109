package mover

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/internal/usage"
)

// Status is how far a leg has got.
type Status struct {
	// InSync says that the follower has every key, and that parity has passed.
	// Problem, if not nil, is why not, where waiting will not be enough.
	InSync  bool
	Problem error
	// Surveyed says that every key has been copied once, and compared.
	Surveyed bool
	// Done is the part of the work until the leg is first in sync, and Left about
	// how long the rest will take. That is negative while it is not known.
	Done float64
	Left time.Duration
	// Keys is about how many move.
	Keys                            int64
	FirstCopies, LaterCopies, Bytes int64
	LagKeys                         int64
	Lag                             time.Duration
	RateFactor                      float64
	// SyncedAt is a time up to which the follower has every write, or zero while it is not in sync.
	SyncedAt time.Time
	// Parity is the last comparison, or zero. Repaired counts the differing keys of
	// all of them, and RepairedKeys has the latest.
	Parity       Parity
	Repaired     int64
	RepairedKeys []usage.Key
}

// tally is a leg's counts. It is safe for concurrent use.
type tally struct {
	// Fixed once the leg has started: when, the keys that it has to pass in all, and
	// about how many of them move.
	began      time.Time
	work, keys int64

	scanned, first, later, bytes atomic.Int64
	backfilled                   atomic.Bool
	// heardUpTo is a time before which every change has reached the backlog.
	heardUpTo atomic.Pointer[time.Time]

	mu           sync.Mutex
	parity       Parity
	repaired     int64
	repairedKeys []usage.Key
	// whole is when the keys that a mirrored follower lacked at first have all expired.
	// Those that it lacks later, it has been told to drop.
	whole      time.Time
	wholeKnown bool
}

func (t *tally) compared(p Parity) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.parity, t.repaired = p, t.repaired+p.Differing
	for _, key := range p.Keys {
		t.repairedKeys = slices.DeleteFunc(t.repairedKeys, func(k usage.Key) bool { return k.Database == key.Database && string(k.Name) == string(key.Name) })
	}
	t.repairedKeys = slices.Concat(p.Keys, t.repairedKeys)
	t.repairedKeys = t.repairedKeys[:min(len(t.repairedKeys), usage.MaxKeys)]
	// A key that lasts may yet be given a time to live, which then has to pass.
	if !t.wholeKnown && p.Lasting == nil {
		t.whole, t.wholeKnown = p.WholeAt, true
	}
}

func (t *tally) wholeAt() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.whole
}

// Status returns the leg's, once it has started.
func (l *Leg) Status() Status {
	t, asked := &l.tally, time.Now()
	heard, backlog := t.heardUpTo.Load(), l.backlog.outlook()
	backfilled := t.backfilled.Load() // before the counts, which are then final
	s := Status{
		Problem: backlog.refusal, Keys: t.keys, Left: -1,
		FirstCopies: t.first.Load(), LaterCopies: t.later.Load(), Bytes: t.bytes.Load(),
		LagKeys: int64(backlog.keys), Lag: backlog.lag, RateFactor: l.pace.rateFactor(),
	}
	t.mu.Lock()
	s.Parity, s.Repaired, s.RepairedKeys = t.parity, t.repaired, slices.Clone(t.repairedKeys)
	whole := t.whole
	t.mu.Unlock()
	if s.Surveyed = !s.Parity.Ended.IsZero(); backfilled && !l.inherited && !l.Mirrored {
		s.Keys = s.FirstCopies
	}

	elapsed := time.Since(t.began)
	switch p := s.Parity; {
	case !s.Surveyed:
		if s.Done = min(0.99, float64(t.scanned.Load())/float64(max(t.work, 1))); l.Mirrored {
			s.Done = 0
		} else if s.Done > 0 {
			s.Left = time.Duration(float64(elapsed) * (1 - s.Done) / s.Done)
		}
	case p.Lasting != nil:
		s.Problem = fmt.Errorf("key %s has no time to live, so it would never move; give it one, or use the strategy copy", *p.Lasting)
	case p.Began.Before(whole):
		s.Left = max(0, time.Until(whole))
		s.Done = min(0.99, float64(elapsed)/float64(elapsed+s.Left))
	case !p.Passed:
		s.Done = 0.99
		s.Problem = fmt.Errorf("parity failed: %d of %d keys differed, such as %s; they are being repaired", p.Differing, p.Compared, quote(keyID{p.Keys[0].Database, string(p.Keys[0].Name)}))
	default:
		s.Done, s.Left, s.InSync = 1, 0, s.Problem == nil
	}
	if s.InSync && heard != nil {
		s.SyncedAt = asked.Add(-max(backlog.lag, asked.Sub(*heard)))
	}
	return s
}
