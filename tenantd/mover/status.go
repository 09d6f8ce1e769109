package mover

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/internal/usage"
)

// Status is a syncer's progress.
type Status struct {
	// InSync is true if the follower has every key, and parity has passed.
	InSync bool
	// Problem says why the follower is not in sync. It is nil if waiting is enough.
	Problem error
	// Compared is true once every key has been copied, and a first comparison has ended.
	Compared bool
	// Done is the finished part, from 0 to 1, of the work until the follower is first in sync. Left estimates
	// how long the rest takes, and is negative while that is unknown.
	Done float64
	Left time.Duration
	// Keys is about how many keys move.
	Keys int64
	// FirstCopies counts the backfill's copies, LaterCopies those after a change, and Bytes the size of both.
	FirstCopies, LaterCopies, Bytes int64
	// LagKeys is the size of the backlog, and Lag the age of its oldest change.
	LagKeys int64
	Lag     time.Duration
	// RateFactor is the part of the limits that the nodes' latency allows.
	RateFactor float64
	// SyncedAt is a time up to which the follower has every write. It is zero unless InSync.
	SyncedAt time.Time
	// Parity is the last comparison, or zero. Repaired counts the keys that differed in any comparison, and
	// RepairedKeys names the latest of them.
	Parity       Parity
	Repaired     int64
	RepairedKeys []usage.Key
}

// counters holds the figures from which Status is made. It is safe for concurrent use.
type counters struct {
	// These are fixed once the syncer has started. work is about how many keys its scans must pass until it
	// is first in sync, and keys about how many keys move.
	began      time.Time
	work, keys int64

	scanned, firstCopies, laterCopies, bytes atomic.Int64
	backfilled                               atomic.Bool
	// Every change that was made before notifiedUpTo has reached the backlog.
	notifiedUpTo atomic.Pointer[time.Time]

	mu           sync.Mutex
	parity       Parity
	repaired     int64
	repairedKeys []usage.Key
	// completeAt is when all the keys that a mirrored follower lacked at first have expired. It is set only
	// once: a key that is missing later was deleted there on purpose, by a gateway or a repair.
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
	// A key without an expiry may yet be given one, so the time is not known while there is such a key.
	if !c.completeAtKnown && p.PersistentKey == nil {
		c.completeAt, c.completeAtKnown = p.CompleteAt, true
	}
}

func (c *counters) completionTime() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.completeAt
}

// Status returns the syncer's progress. The syncer must have been started.
func (s *Syncer) Status() Status {
	t, asked := &s.counters, time.Now()
	notifiedUpTo, backlog := t.notifiedUpTo.Load(), s.backlog.summary()
	backfilled := t.backfilled.Load() // This is read first, so that the count of first copies is final if it is true.
	status := Status{
		Problem: backlog.refusal, Keys: t.keys, Left: -1,
		FirstCopies: t.firstCopies.Load(), LaterCopies: t.laterCopies.Load(), Bytes: t.bytes.Load(),
		LagKeys: int64(backlog.keys), Lag: backlog.lag, RateFactor: s.pacer.rateFactor(),
	}
	t.mu.Lock()
	status.Parity, status.Repaired, status.RepairedKeys = t.parity, t.repaired, slices.Clone(t.repairedKeys)
	completeAt := t.completeAt
	t.mu.Unlock()
	status.Compared = !status.Parity.Ended.IsZero()
	if backfilled && !s.startedInSync && !s.Mirrored {
		status.Keys = status.FirstCopies
	}

	elapsed := time.Since(t.began)
	switch p := status.Parity; {
	case !status.Compared:
		if !s.Mirrored {
			status.Done = min(0.99, float64(t.scanned.Load())/float64(max(t.work, 1)))
		}
		if status.Done > 0 {
			status.Left = time.Duration(float64(elapsed) * (1 - status.Done) / status.Done)
		}
	case p.PersistentKey != nil:
		status.Problem = fmt.Errorf("key %s has no time to live, so it would never move; give it one, or use the strategy copy", *p.PersistentKey)
	case p.Began.Before(completeAt):
		status.Left = max(0, time.Until(completeAt))
		status.Done = min(0.99, float64(elapsed)/float64(elapsed+status.Left))
	case !p.Passed:
		status.Done = 0.99
		status.Problem = fmt.Errorf("parity failed: %d of %d keys differed, such as %s; they are being repaired", p.Differing, p.Compared, quote(keyID{p.Keys[0].Database, string(p.Keys[0].Name)}))
	default:
		status.Done, status.Left, status.InSync = 1, 0, status.Problem == nil
	}
	if status.InSync && notifiedUpTo != nil {
		status.SyncedAt = asked.Add(-max(backlog.lag, asked.Sub(*notifiedUpTo)))
	}
	return status
}
