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
	// A mirrored key that differs is read again after firstWait, and then after twice
	// as long each time, until the comparison has waited for patience in all.
	firstWait, patience = 20 * time.Millisecond, 500 * time.Millisecond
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
	waited atomic.Int64 // nanoseconds, of its patience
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
	if err := p.scanAll(ctx, p.followers, p.followerOf, func(ctx context.Context, keys []string) error {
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
func (p *pass) check(ctx context.Context, keys []string) error {
	keys = p.backlog.watch(keys)
	findings, err := p.compare(ctx, keys)
	var suspects []string
	var grounds []finding
	for i, f := range findings {
		if f.verdict == differing || f.verdict == missing && !p.Mirrored {
			suspects, grounds = append(suspects, keys[i]), append(grounds, f)
		}
	}
	if err == nil && len(suspects) > 0 {
		suspects, err = p.confirm(ctx, suspects, grounds)
	}
	if suspects = p.backlog.unwatch(keys, suspects); err != nil {
		return err
	}
	p.note(keys, findings, suspects)
	return p.repair(ctx, suspects)
}

// confirm gives the writes to suspects time to show, and returns those that are left.
// A mirrored key that is written all the time may never be seen alike on both sides,
// so it is also cleared once the follower is seen to take those writes.
func (p *pass) confirm(ctx context.Context, suspects []string, grounds []finding) ([]string, error) {
	if !p.Mirrored {
		return suspects, p.catchUp(ctx)
	}
	for wait := firstWait; ; wait *= 2 {
		sleep(ctx, wait)
		findings, err := p.compare(ctx, suspects)
		if err != nil {
			return nil, err
		}
		left := 0
		for i, f := range findings {
			if f.verdict == differing && !f.overwrittenSince(grounds[i]) {
				suspects[left], grounds[left] = suspects[i], f
				left++
			}
		}
		if suspects = suspects[:left]; left == 0 || time.Duration(p.waited.Add(int64(wait))) > patience {
			return suspects, nil
		}
	}
}

func (p *pass) note(keys []string, findings []finding, differing []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := &p.result
	r.Compared, r.Differing = r.Compared+int64(len(keys)), r.Differing+int64(len(differing))
	for _, key := range differing[:min(len(differing), usage.MaxKeys-len(r.Keys))] {
		r.Keys = append(r.Keys, usage.KeyOf(key))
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
