package mover

import (
	"context"
	"time"
)

const (
	// What expires within expirySlack may be gone from one side and not the other.
	expirySlack = time.Second
	// mirrorSlack is how far a relative expiry that went to both sides can differ.
	mirrorSlack = 2 * time.Second
)

// keyState is how a key's two sides compare.
type keyState uint8

const (
	equal keyState = iota
	// missing is a key that only the leader has.
	missing
	differing
)

// keyComparison is a verdict, with when the leader's key expires on our clock, if ever.
type keyComparison struct {
	state      keyState
	persistent bool
	expires    time.Time
	// fingerprints is what differed, on the leader and on the follower: their digests, or else
	// their expiries. It is zero if the two were not both read to the end.
	fingerprints [2]uint64
}

// changedOnBothSides tells whether what differs has changed on both sides since an earlier finding.
func (f keyComparison) changedOnBothSides(earlier keyComparison) bool {
	var unread [2]uint64
	return f.fingerprints != unread && earlier.fingerprints != unread && f.fingerprints[0] != earlier.fingerprints[0] && f.fingerprints[1] != earlier.fingerprints[1]
}

// compare reads keys on both sides.
func (s *Syncer) compare(ctx context.Context, keys []keyID) ([]keyComparison, error) {
	var sides [2][]value
	ends := [2]func(keyID) *dbConn{s.leaderOf, s.followerOf}
	if err := inParallel([]int{0, 1}, func(side int) (err error) {
		sides[side], err = readAll(ctx, asItems, keys, ends[side])
		return err
	}); err != nil {
		return nil, err
	}
	results, bytes := make([]keyComparison, len(keys)), 0
	for i, key := range keys {
		leader, follower := &sides[0][i], &sides[1][i]
		var err error
		if results[i], err = s.compareKey(ctx, key, leader, follower); fatal(err) {
			return nil, err
		} else if err != nil {
			results[i].state = differing // unless it has changed, as it most likely has
		}
		bytes += itemBytes(leader.items)
	}
	return results, s.pacer.wait(ctx, 0, bytes)
}

func (s *Syncer) compareKey(ctx context.Context, key keyID, leader, follower *value) (f keyComparison, err error) {
	from, to := s.endpoints(key)
	if leader.kind != absent {
		f.persistent, f.expires = leader.expires == noExpiry, time.UnixMilli(leader.expires).Add(-from.clockOffset)
	}
	// horizon is on the follower's clock.
	horizon := func() int64 { return time.Now().Add(to.clockOffset + expirySlack).UnixMilli() }
	fading := func(v *value, shift int64) bool {
		return v.kind == absent || v.expires != noExpiry && shiftExpiry(v.expires, shift) < horizon()
	}
	switch {
	case fading(leader, clockShift(from, to)) && fading(follower, 0):
		f.state = equal
		return f, nil
	case follower.kind == absent:
		f.state = missing
		return f, nil
	case leader.kind != follower.kind:
		f.state = differing
		return f, nil
	}

	cut := horizon()
	a, b := newDigest(leader.kind, clockShift(from, to), cut), newDigest(follower.kind, 0, cut)
	if leader.complete && follower.complete {
		a.add(leader.items)
		b.add(follower.items)
	} else {
		// Fields go on expiring for as long as this takes.
		a.horizon += (time.Duration(leader.size) * 20 * chunkTimePerByte).Milliseconds()
		b.horizon = a.horizon
		if leader.expires, err = s.digestChunks(ctx, from, key, a); err == nil {
			follower.expires, err = s.digestChunks(ctx, to, key, b)
		}
		if err != nil {
			return f, err
		}
	}
	wanted := shiftExpiry(leader.expires, clockShift(from, to))
	near := s.Mirrored && wanted != noExpiry && follower.expires != noExpiry && max(wanted-follower.expires, follower.expires-wanted) <= mirrorSlack.Milliseconds()
	switch {
	case a.sum() != b.sum():
		f.state, f.fingerprints = differing, [2]uint64{a.sum(), b.sum()}
	case wanted != follower.expires && !near:
		f.state, f.fingerprints = differing, [2]uint64{uint64(leader.expires), uint64(follower.expires)}
	}
	return f, nil
}

// digestChunks reads a large key into a digest, and returns its expiry.
func (s *Syncer) digestChunks(ctx context.Context, db *dbConn, key keyID, d *digest) (expires int64, err error) {
	k, err := db.openLargeKey(ctx, key.name)
	if err == nil && k.kind != d.kind {
		err = errChanged
	}
	if err == nil {
		err = k.chunks(ctx, func(items []string) error {
			if d.add(items); s.backlog.contains(key) {
				return errChanged
			}
			return s.pacer.wait(ctx, 0, itemBytes(items)+16*len(items))
		})
	}
	if err != nil {
		return 0, err
	}
	return k.expires(ctx)
}
