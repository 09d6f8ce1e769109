package mover

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// parallelScans is the number of nodes that are scanned side by side.
	parallelScans = 4
	// maxUncopied is how many large keys a scan may run ahead by.
	maxUncopied = 4096
)

// scanAll gives visit the keys of each node for which end gives that node, at the
// syncer's pace. Each key that it passes counts towards the syncer's progress.
func (s *Syncer) scanAll(ctx context.Context, primaries []*primary, route func(keyID) *dbConn, visit func(ctx context.Context, keys []keyID) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelScans)
	for _, p := range primaries {
		group.Go(func() error {
			return p.scan(ctx, s.pacer.batchSize, func(db *dbConn, page []keyID) error {
				passed := len(page)
				keys := keysOn(db, route, page)
				// A key that stays where it is costs the node little.
				if err := s.pacer.wait(ctx, max(len(keys), passed/4), 0); err != nil {
					return err
				}
				defer s.counters.scanned.Add(int64(passed))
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
func (s *Syncer) onlyOnFollower(ctx context.Context, keys []keyID) ([]keyID, error) {
	values, err := readAll(ctx, asType, keys, s.leaderOf)
	if err != nil {
		return nil, err
	}
	i := -1
	return slices.DeleteFunc(keys, func(keyID) bool { i++; return values[i].kind != absent }), nil
}

// backfill copies every key once. An earlier syncer may have left keys on the follower
// that have been deleted since, so it looks there too.
func (s *Syncer) backfill(ctx context.Context) error {
	if err := s.scanAll(ctx, s.followers, s.followerOf, func(ctx context.Context, keys []keyID) error {
		keys, err := s.onlyOnFollower(ctx, keys)
		return cmp.Or(err, s.repair(ctx, keys))
	}); err != nil {
		return err
	}
	s.counters.scanned.Store(0)
	if err := s.scanAll(ctx, s.leaders, s.leaderOf, func(ctx context.Context, keys []keyID) error {
		if err := s.awaitFirstCopies(ctx, maxUncopied); err != nil {
			return err
		}
		due, err := s.copyBatch(ctx, s.backlog.claim(keys), 0)
		return cmp.Or(err, s.pacer.wait(ctx, 0, due))
	}); err != nil {
		return err
	}
	return s.awaitFirstCopies(ctx, 0)
}

// awaitFirstCopies waits until at most so many of the keys found have never been copied.
func (s *Syncer) awaitFirstCopies(ctx context.Context, most int) error {
	for {
		if _, firsts := s.backlog.size(); firsts <= most {
			return nil
		}
		if !sleep(ctx, 10*time.Millisecond) {
			return ctx.Err()
		}
	}
}

// repair has keys that differ put right.
func (s *Syncer) repair(ctx context.Context, keys []keyID) error {
	// Keys also differ where the leader has lost them, and the follower's must then stay.
	if err := forEachDatabase(keys, s.leaderOf, func(db *dbConn, _ []int) error { return db.checkNoLoss(ctx) }); err != nil {
		return err
	}
	if s.Mirrored { // a copy could overtake a gateway's write, but a deletion costs only a miss
		return forEachDatabase(keys, s.followerOf, func(db *dbConn, _ []int) error { return db.unlink(ctx, keysOn(db, s.followerOf, slices.Clone(keys))) })
	}
	for _, key := range keys {
		if err := s.backlog.markChanged(key); err != nil {
			return err
		}
	}
	return nil
}
