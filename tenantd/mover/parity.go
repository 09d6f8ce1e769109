package mover

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/internal/usage"
)

const (
	// A comparison that passed is followed by a rest of passRest times its own length,
	// within these bounds.
	passRest               = 10
	leastRest, longestRest = 2 * time.Second, 10 * time.Minute
	// Racing writers leave a few of a mirrored follower's keys stale. Up to one in
	// staleOneIn is put right without failing the comparison.
	staleOneIn = 100
	// A mirrored key that differs is read again after mirrorWait, and more than once
	// until the comparison has spent patience on such keys, since a gateway can stall.
	mirrorWait, patience = 20 * time.Millisecond, 300 * time.Millisecond
)

// Parity is the outcome of comparing every key on both sides. Consumer groups are
// left out: they change unannounced, and are brought up to date under the fence.
type Parity struct {
	Began, Ended time.Time
	Passed       bool
	// Compared leaves out the keys that were waiting to be copied.
	Compared, Differing int64
	// Keys are some of those that differed. All have been put right, or soon will be.
	Keys []usage.Key

	// The rest is for a mirrored follower. Missing counts the keys that it lacks, the
	// last of which expires at WholeAt. Lasting is a key that never does, or nil.
	Missing int64
	WholeAt time.Time
	Lasting *string
}

// pass is a comparison under way.
type pass struct {
	*Leg
	spent  atomic.Int64 // nanoseconds, of its patience
	mu     sync.Mutex
	result Parity
}

// survey copies all keys if the follower is new to the leg, and then compares them
// again and again.
func (l *Leg) survey(ctx context.Context) error {
	rest := time.Duration(0)
	if l.inherited {
		rest = leastRest
	} else if !l.Mirrored {
		if err := l.backfill(ctx); err != nil {
			return err
		}
	}
	for l.tally.backfilled.Store(true); ; {
		select {
		case <-time.After(rest):
		case <-l.recheck:
		case <-ctx.Done():
			return ctx.Err()
		}
		p := &pass{Leg: l, result: Parity{Began: time.Now()}}
		if err := p.run(ctx); err != nil {
			return err
		}
		l.tally.compared(p.result)
		if rest = min(max(passRest*p.result.Ended.Sub(p.result.Began), leastRest), longestRest); !p.result.Passed {
			rest = leastRest / 4
		} else if whole := l.tally.wholeAt(); p.result.Began.Before(whole) {
			rest = min(rest, time.Until(whole))
		}
	}
}

func (p *pass) run(ctx context.Context) error {
	if err := p.scanAll(ctx, p.leaders, p.leaderOf, p.check); err != nil {
		return err
	}
	if err := p.scanAll(ctx, p.followers, p.followerOf, func(ctx context.Context, keys []keyID) error {
		keys, err := p.onlyOnFollower(ctx, keys)
		if err != nil {
			return err
		}
		return p.check(ctx, keys)
	}); err != nil {
		return err
	}
	r := &p.result
	r.Ended, r.Passed = time.Now(), r.Differing == 0 || p.Mirrored && r.Differing <= r.Compared/staleOneIn
	return nil
}

// check compares keys, and repairs those that differ for another reason than a write
// that is on its way.
func (p *pass) check(ctx context.Context, keys []keyID) error {
	keys = p.backlog.watch(keys)
	findings, err := p.compare(ctx, keys)
	var suspects []suspect
	for i, f := range findings {
		if f.verdict == differing || f.verdict == missing && !p.Mirrored {
			suspects = append(suspects, suspect{key: keys[i], last: f})
		}
	}
	var stale []keyID
	if err == nil && len(suspects) > 0 {
		stale, err = p.confirm(ctx, suspects)
	}
	if stale = p.backlog.unwatch(keys, stale); err != nil {
		return err
	}
	p.note(keys, findings, stale)
	return p.repair(ctx, stale)
}

// suspect is a key that differed when it was last read. moving says that it had then
// changed on both sides.
type suspect struct {
	key    keyID
	last   finding
	moving bool
}

func keysOf(suspects []suspect) []keyID {
	keys := make([]keyID, len(suspects))
	for i, s := range suspects {
		keys[i] = s.key
	}
	return keys
}

// confirm gives the writes to suspects time to show, and returns the keys that are left.
// A mirrored key that is overwritten all the time may never be seen alike on both sides,
// so it is also cleared if it changes on both, twice in a row.
func (p *pass) confirm(ctx context.Context, suspects []suspect) (stale []keyID, err error) {
	if !p.Mirrored {
		return keysOf(suspects), p.catchUp(ctx)
	}
	for len(suspects) > 0 {
		began := time.Now()
		sleep(ctx, mirrorWait)
		findings, err := p.compare(ctx, keysOf(suspects))
		if err != nil {
			return nil, err
		}
		patient := time.Duration(p.spent.Add(int64(time.Since(began)))) < patience
		var undecided []suspect
		for i, s := range suspects {
			switch moving := findings[i].movedSince(s.last); {
			case findings[i].verdict != differing, moving && s.moving:
			case moving, patient:
				undecided = append(undecided, suspect{key: s.key, last: findings[i], moving: moving})
			default:
				stale = append(stale, s.key)
			}
		}
		suspects = undecided
	}
	return stale, nil
}

func (p *pass) note(keys []keyID, findings []finding, differing []keyID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := &p.result
	r.Compared, r.Differing = r.Compared+int64(len(keys)), r.Differing+int64(len(differing))
	for _, key := range differing[:min(len(differing), usage.MaxKeys-len(r.Keys))] {
		r.Keys = append(r.Keys, usage.KeyOf(key.database, key.name))
	}
	if !p.Mirrored {
		return
	}
	for i, f := range findings {
		lacking := f.verdict == missing || slices.Contains(differing, keys[i])
		// Once the sides have been switched, only a key that would be lost is in the way.
		if f.lasts && (lacking || !p.inherited) {
			r.Lasting = new(quote(keys[i]))
		}
		if f.verdict == missing {
			if r.Missing++; !f.lasts && f.expires.After(r.WholeAt) {
				r.WholeAt = f.expires
			}
		}
	}
}
