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

// verdict is how a key's two sides compare.
type verdict uint8

const (
	equal verdict = iota
	// missing is a key that only the leader has.
	missing
	differing
)

// finding is a verdict, with when the leader's key expires on our clock, if ever.
type finding struct {
	verdict verdict
	lasts   bool
	expires time.Time
	// unlike is what differed, on the leader and on the follower: their digests, or else
	// their expiries. It is zero if the two were not both read to the end.
	unlike [2]uint64
}

// movedSince tells whether what differs has changed on both sides since an earlier finding.
func (f finding) movedSince(earlier finding) bool {
	var unread [2]uint64
	return f.unlike != unread && earlier.unlike != unread && f.unlike[0] != earlier.unlike[0] && f.unlike[1] != earlier.unlike[1]
}

// compare reads keys on both sides.
func (l *Leg) compare(ctx context.Context, keys []keyID) ([]finding, error) {
	var sides [2][]value
	ends := [2]func(keyID) *node{l.leaderOf, l.followerOf}
	if err := each([]int{0, 1}, func(side int) (err error) {
		sides[side], err = readAll(ctx, asItems, keys, ends[side])
		return err
	}); err != nil {
		return nil, err
	}
	findings, bytes := make([]finding, len(keys)), 0
	for i, key := range keys {
		ours, theirs := &sides[0][i], &sides[1][i]
		var err error
		if findings[i], err = l.judge(ctx, key, ours, theirs); fatal(err) {
			return nil, err
		} else if err != nil {
			findings[i].verdict = differing // unless it has changed, as it most likely has
		}
		bytes += itemBytes(ours.items)
	}
	return findings, l.pace.wait(ctx, 0, bytes)
}

func (l *Leg) judge(ctx context.Context, key keyID, ours, theirs *value) (f finding, err error) {
	from, to := l.ends(key)
	if ours.kind != absent {
		f.lasts, f.expires = ours.expires == forever, time.UnixMilli(ours.expires).Add(-from.ahead)
	}
	// horizon is on the follower's clock.
	horizon := func() int64 { return time.Now().Add(to.ahead + expirySlack).UnixMilli() }
	fading := func(v *value, shift int64) bool {
		return v.kind == absent || v.expires != forever && later(v.expires, shift) < horizon()
	}
	switch {
	case fading(ours, shift(from, to)) && fading(theirs, 0):
		f.verdict = equal
		return f, nil
	case theirs.kind == absent:
		f.verdict = missing
		return f, nil
	case ours.kind != theirs.kind:
		f.verdict = differing
		return f, nil
	}

	cut := horizon()
	a, b := newDigest(ours.kind, shift(from, to), cut), newDigest(theirs.kind, 0, cut)
	if ours.whole && theirs.whole {
		a.add(ours.items)
		b.add(theirs.items)
	} else {
		// Fields go on expiring for as long as this takes.
		a.horizon += (time.Duration(ours.size) * 20 * chunkByteCost).Milliseconds()
		b.horizon = a.horizon
		if ours.expires, err = l.digestChunks(ctx, from, key, a); err == nil {
			theirs.expires, err = l.digestChunks(ctx, to, key, b)
		}
		if err != nil {
			return f, err
		}
	}
	wanted := later(ours.expires, shift(from, to))
	near := l.Mirrored && wanted != forever && theirs.expires != forever && max(wanted-theirs.expires, theirs.expires-wanted) <= mirrorSlack.Milliseconds()
	switch {
	case a.sum() != b.sum():
		f.verdict, f.unlike = differing, [2]uint64{a.sum(), b.sum()}
	case wanted != theirs.expires && !near:
		f.verdict, f.unlike = differing, [2]uint64{uint64(ours.expires), uint64(theirs.expires)}
	}
	return f, nil
}

// digestChunks reads a large key into a digest, and returns its expiry.
func (l *Leg) digestChunks(ctx context.Context, n *node, key keyID, d *digest) (expires int64, err error) {
	k, err := n.open(ctx, key.name)
	if err == nil && k.kind != d.kind {
		err = errChanged
	}
	if err == nil {
		err = k.chunks(ctx, func(items []string) error {
			if d.add(items); l.backlog.holds(key) {
				return errChanged
			}
			return l.pace.wait(ctx, 0, itemBytes(items)+16*len(items))
		})
	}
	if err != nil {
		return 0, err
	}
	return k.expires(ctx)
}
