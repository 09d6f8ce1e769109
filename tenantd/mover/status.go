package mover

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/internal/usage"
)

// Status is how far a syncer has got.
type Status struct {
	// InSync says that the follower has every key, and that parity has passed.
	// Problem, if not nil, is why not, where waiting will not be enough.
	InSync  bool
	Problem error
	// Compared says that every key has been copied once, and compared.
	Compared bool
	// Done is the part of the work until the syncer is first in sync, and Left about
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

// counters is a syncer's counts. It is safe for concurrent use.
type counters struct {
	// Fixed once the syncer has started: when, the keys that it has to pass in all, and
	// about how many of them move.
	began      time.Time
	work, keys int64

	scanned, firstCopies, laterCopies, bytes atomic.Int64
	backfilled                               atomic.Bool
	// notifiedUpTo is a time before which every change has reached the backlog.
	notifiedUpTo atomic.Pointer[time.Time]

	mu           sync.Mutex
	parity       Parity
	repaired     int64
	repairedKeys []usage.Key
	// completeAt is when the keys that a mirrored follower lacked at first have all expired.
	// Those that it lacks later, it has been told to drop.
	completeAt      time.Time
	completeAtKnown bool
}

func (c *counters) recordParity(p Parity) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.parity, c.repaired = p, c.repaired+p.Differing
	for _, key := range p.Keys {
		c.repairedKeys = slices.DeleteFunc(c.repairedKeys, func(k usage.Key) bool { return k.Database == key.Database && string(k.Name) == string(key.Name) })
	}
	c.repairedKeys = slices.Concat(p.Keys, c.repairedKeys)
	c.repairedKeys = c.repairedKeys[:min(len(c.repairedKeys), usage.MaxKeys)]
	// A key that lasts may yet be given a time to live, which then has to pass.
	if !c.completeAtKnown && p.PersistentKey == nil {
		c.completeAt, c.completeAtKnown = p.CompleteAt, true
	}
}

func (c *counters) completionTime() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.completeAt
}

// Status returns the syncer's, once it has started.
func (s *Syncer) Status() Status {
	t, asked := &s.counters, time.Now()
	heard, backlog := t.notifiedUpTo.Load(), s.backlog.summary()
	backfilled := t.backfilled.Load() // before the counts, which are then final
	status := Status{
		Problem: backlog.refusal, Keys: t.keys, Left: -1,
		FirstCopies: t.firstCopies.Load(), LaterCopies: t.laterCopies.Load(), Bytes: t.bytes.Load(),
		LagKeys: int64(backlog.keys), Lag: backlog.lag, RateFactor: s.pacer.rateFactor(),
	}
	t.mu.Lock()
	status.Parity, status.Repaired, status.RepairedKeys = t.parity, t.repaired, slices.Clone(t.repairedKeys)
	whole := t.completeAt
	t.mu.Unlock()
	if status.Compared = !status.Parity.Ended.IsZero(); backfilled && !s.startedInSync && !s.Mirrored {
		status.Keys = status.FirstCopies
	}

	elapsed := time.Since(t.began)
	switch p := status.Parity; {
	case !status.Compared:
		if status.Done = min(0.99, float64(t.scanned.Load())/float64(max(t.work, 1))); s.Mirrored {
			status.Done = 0
		} else if status.Done > 0 {
			status.Left = time.Duration(float64(elapsed) * (1 - status.Done) / status.Done)
		}
	case p.PersistentKey != nil:
		status.Problem = fmt.Errorf("key %s has no time to live, so it would never move; give it one, or use the strategy copy", *p.PersistentKey)
	case p.Began.Before(whole):
		status.Left = max(0, time.Until(whole))
		status.Done = min(0.99, float64(elapsed)/float64(elapsed+status.Left))
	case !p.Passed:
		status.Done = 0.99
		status.Problem = fmt.Errorf("parity failed: %d of %d keys differed, such as %s; they are being repaired", p.Differing, p.Compared, quote(keyID{p.Keys[0].Database, string(p.Keys[0].Name)}))
	default:
		status.Done, status.Left, status.InSync = 1, 0, status.Problem == nil
	}
	if status.InSync && heard != nil {
		status.SyncedAt = asked.Add(-max(backlog.lag, asked.Sub(*heard)))
	}
	return status
}
