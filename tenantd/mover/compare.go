package mover

import (
	"context"
	"time"
)

const (
	// A key or field that expires within expirySlack may already be gone from one side, so it is not
	// compared.
	expirySlack = time.Second
	// mirrorSlack is how far a mirrored key's expiry times may differ. Each side turns a relative expiry into
	// a time when the command reaches it.
	mirrorSlack = 2 * time.Second
)

// keyState is how a key on the follower compares with the same key on the leader.
type keyState uint8

const (
	equal keyState = iota
	// missing is a key that only the leader has.
	missing
	differing
)

// keyComparison is the result of comparing one key.
type keyComparison struct {
	state keyState
	// persistent is true if the leader's key has no expiry. Otherwise expires has it, by tenantd's clock.
	persistent bool
	expires    time.Time
	// fingerprints has what differed, for the leader and for the follower: the digests, or else the expiry
	// times. It is zero unless both sides were read to the end.
	fingerprints [2]uint64
}

// changedOnBothSides reports whether both sides' values have changed since an earlier comparison of the key.
func (f keyComparison) changedOnBothSides(earlier keyComparison) bool {
	var unread [2]uint64
	return f.fingerprints != unread && earlier.fingerprints != unread && f.fingerprints[0] != earlier.fingerprints[0] && f.fingerprints[1] != earlier.fingerprints[1]
}

// compare reads keys on both sides, and returns a result for each, in order.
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
		result, err := s.compareKey(ctx, key, leader, follower)
		if fatal(err) {
			return nil, err
		}
		if err != nil {
			// Most likely the key changed while it was read. The caller then disregards this result.
			result.state = differing
		}
		results[i] = result
		bytes += itemBytes(leader.items)
	}
	return results, s.pacer.wait(ctx, 0, bytes)
}

// compareKey compares a key's type, content and expiry. It reads a large key again, in chunks.
func (s *Syncer) compareKey(ctx context.Context, key keyID, leader, follower *value) (f keyComparison, err error) {
	from, to := s.endpoints(key)
	if leader.kind != absent {
		f.persistent, f.expires = leader.expires == noExpiry, time.UnixMilli(leader.expires).Add(-from.clockOffset)
	}
	// horizon returns the time, on the follower's clock, before which an expiry counts as having happened.
	horizon := func() int64 { return time.Now().Add(to.clockOffset + expirySlack).UnixMilli() }
	goneOrExpiring := func(v *value, shift int64) bool {
		return v.kind == absent || v.expires != noExpiry && shiftExpiry(v.expires, shift) < horizon()
	}
	switch {
	case goneOrExpiring(leader, clockShift(from, to)) && goneOrExpiring(follower, 0):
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
		// Hash fields go on expiring during the read, so the horizon moves by an estimate of its duration.
		a.horizon += (time.Duration(leader.size) * 20 * chunkTimePerByte).Milliseconds()
		b.horizon = a.horizon
		leader.expires, err = s.digestChunks(ctx, from, key, a)
		if err == nil {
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
			d.add(items)
			if s.backlog.contains(key) {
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
