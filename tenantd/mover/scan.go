package mover

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// scannedAtOnce is the number of nodes that are scanned side by side.
	scannedAtOnce = 4
	// maxUncopied is how many large keys a scan may run ahead by.
	maxUncopied = 4096
)

// scanAll gives visit the keys of each node for which end gives that node, at the
// leg's pace. Each key that it passes counts towards the leg's progress.
func (l *Leg) scanAll(ctx context.Context, primaries []*primary, end func(keyID) *node, visit func(ctx context.Context, keys []keyID) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(scannedAtOnce)
	for _, p := range primaries {
		group.Go(func() error {
			return p.scan(ctx, l.pace.batch, func(n *node, page []keyID) error {
				passed := len(page)
				keys := on(n, end, page)
				// A key that stays where it is costs the node little.
				if err := l.pace.wait(ctx, max(len(keys), passed/4), 0); err != nil {
					return err
				}
				defer l.tally.scanned.Add(int64(passed))
				if len(keys) == 0 {
					return nil
				}
				return visit(ctx, keys)
			})
		})
	}
	return group.Wait()
}

// onlyOnFollower returns those of the follower's keys that the leader does not have.
// It changes keys.
func (l *Leg) onlyOnFollower(ctx context.Context, keys []keyID) ([]keyID, error) {
	values, err := readAll(ctx, asType, keys, l.leaderOf)
	if err != nil {
		return nil, err
	}
	i := -1
	return slices.DeleteFunc(keys, func(keyID) bool { i++; return values[i].kind != absent }), nil
}

// backfill copies every key once. An earlier leg may have left keys on the follower
// that have been deleted since, so it looks there too.
func (l *Leg) backfill(ctx context.Context) error {
	if err := l.scanAll(ctx, l.followers, l.followerOf, func(ctx context.Context, keys []keyID) error {
		keys, err := l.onlyOnFollower(ctx, keys)
		return cmp.Or(err, l.repair(ctx, keys))
	}); err != nil {
		return err
	}
	l.tally.scanned.Store(0)
	if err := l.scanAll(ctx, l.leaders, l.leaderOf, func(ctx context.Context, keys []keyID) error {
		if err := l.awaitCopies(ctx, maxUncopied); err != nil {
			return err
		}
		due, err := l.copyBatch(ctx, l.backlog.claim(keys), 0)
		return cmp.Or(err, l.pace.wait(ctx, 0, due))
	}); err != nil {
		return err
	}
	return l.awaitCopies(ctx, 0)
}

// awaitCopies waits until at most so many of the keys found have never been copied.
func (l *Leg) awaitCopies(ctx context.Context, most int) error {
	for {
		if _, firsts := l.backlog.size(); firsts <= most {
			return nil
		}
		if !sleep(ctx, 10*time.Millisecond) {
			return ctx.Err()
		}
	}
}

// repair has keys that differ put right.
func (l *Leg) repair(ctx context.Context, keys []keyID) error {
	// Keys also differ where the leader has lost them, and the follower's must then stay.
	if err := eachNode(keys, l.leaderOf, func(n *node, _ []int) error { return n.confirmKeys(ctx) }); err != nil {
		return err
	}
	if l.Mirrored { // a copy could overtake a gateway's write, but a deletion costs only a miss
		return eachNode(keys, l.followerOf, func(n *node, _ []int) error { return n.unlink(ctx, on(n, l.followerOf, slices.Clone(keys))) })
	}
	for _, key := range keys {
		if err := l.backlog.mark(key); err != nil {
			return err
		}
	}
	return nil
}
