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
	// The backfill pauses while more than maxUncopied of the keys that it has found still wait for their
	// first copy.
	maxUncopied = 4096
)

// scanAll scans primaries at the pacer's rate. It passes to visit the moving keys that route places on the
// scanned node. Every key that the scan returns counts towards the syncer's progress.
func (s *Syncer) scanAll(ctx context.Context, primaries []*primary, route func(keyID) *dbConn, visit func(ctx context.Context, keys []keyID) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelScans)
	for _, p := range primaries {
		group.Go(func() error {
			return p.scan(ctx, s.pacer.batchSize, func(db *dbConn, page []keyID) error {
				passed := len(page)
				keys := keysOn(db, route, page)
				// A key that does not move costs the node little, so it counts as a quarter.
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

// onlyOnFollower returns those of the follower's keys that the leader does not have. It reuses the slice
// keys.
func (s *Syncer) onlyOnFollower(ctx context.Context, keys []keyID) ([]keyID, error) {
	values, err := readAll(ctx, asType, keys, s.leaderOf)
	if err != nil {
		return nil, err
	}
	i := -1
	return slices.DeleteFunc(keys, func(keyID) bool { i++; return values[i].kind != absent }), nil
}

// backfill copies every key once. It first scans the follower, where an earlier syncer may have left keys
// that the tenant has deleted since.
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
		charged, err := s.copyBatch(ctx, s.backlog.claim(keys), 0)
		return cmp.Or(err, s.pacer.wait(ctx, 0, charged))
	}); err != nil {
		return err
	}
	return s.awaitFirstCopies(ctx, 0)
}

// awaitFirstCopies waits until no more than most of the keys that the backfill has found have never been
// copied.
func (s *Syncer) awaitFirstCopies(ctx context.Context, most int) error {
	for {
		if _, neverCopied := s.backlog.size(); neverCopied <= most {
			return nil
		}
		if !sleep(ctx, 10*time.Millisecond) {
			return ctx.Err()
		}
	}
}

// repair makes the follower's keys match the leader's, by queueing them or, if it is mirrored, by deleting
// them.
func (s *Syncer) repair(ctx context.Context, keys []keyID) error {
	// Keys also differ if the leader has lost them. The follower's copies must then be kept.
	if err := forEachDatabase(keys, s.leaderOf, func(db *dbConn, _ []int) error { return db.checkNoLoss(ctx) }); err != nil {
		return err
	}
	if s.Mirrored {
		// A copy could overwrite a gateway's newer write, whereas a deletion costs only a cache miss.
		return forEachDatabase(keys, s.followerOf, func(db *dbConn, _ []int) error { return db.unlink(ctx, keysOn(db, s.followerOf, slices.Clone(keys))) })
	}
	for _, key := range keys {
		if err := s.backlog.markChanged(key); err != nil {
			return err
		}
	}
	return nil
}
