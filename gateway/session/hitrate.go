package session

import (
	"slices"
	"time"

	"example.com/leasehold/gateway/hitrate"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/command"
)

// sampledKey is one of a command's several keys that the hit-rate curve follows.
type sampledKey struct {
	hash  hitrate.Hash
	name  []byte
	index int
}

// keepSampled hashes a request's keys while they are in the processor's cache. Of several, it keeps those that are sampled.
func (r *Request) keepSampled() {
	if r.keyCount == 1 {
		r.hash = hitrate.HashOf(r.database, r.Keys[0])
		return
	}
	// A command of very many keys would only have the sample narrowed until few of them are left.
	const most = 1024
	var sampled []sampledKey
	for i, key := range r.Keys {
		if hash := hitrate.HashOf(r.database, key); r.tenant.HitRate.Samples(hash) && len(key) <= hitrate.MaxKeyBytes && len(sampled) < most {
			sampled = append(sampled, sampledKey{hash, slices.Clone(key), i})
		}
	}
	if sampled != nil {
		r.sampled = new(sampled)
	}
}

// recordUses tells the hit-rate curve what an answered command did with its sampled keys.
func (r *Request) recordUses(reply []byte, now time.Time) {
	switch {
	case resp.IsError(reply):
	case r.sampled != nil:
		r.record(reply, now, *r.sampled...)
	case r.keyCount == 1 && r.tenant.HitRate.Samples(r.hash):
		r.record(reply, now, sampledKey{hash: r.hash, name: r.key})
	}
}

func (r *Request) record(reply []byte, now time.Time, keys ...sampledKey) {
	values, next := resp.Walk(reply), 0
	for _, key := range keys {
		value := reply
		for ; r.admitted && r.Spec.Merge == command.MergeValues && next <= key.index; next++ {
			value = values.Next()
		}
		r.tenant.HitRate.Record(key.hash, key.name, r.useOf(value), now)
	}
}

// useOf returns what a command did with a key, given its reply for that key. A command that was only queued has no such
// reply.
func (r *Request) useOf(value []byte) hitrate.Use {
	switch spec := r.Spec; {
	case spec.Replaces:
		return hitrate.Store
	case spec.Deletes:
		return hitrate.Delete
	case spec.Grows:
		return hitrate.Update
	case spec.Writes || r.session.MayWrite(spec):
		return hitrate.Change
	}
	switch found, counts := foundValue(r.Spec, value); {
	case !r.admitted || !counts:
		return hitrate.Touch
	case found:
		return hitrate.Hit
	case r.Spec.Arity == 2 || r.Spec.Merge == command.MergeValues: // It asks for nothing but whole keys.
		return hitrate.Miss
	default:
		return hitrate.PartMiss
	}
}
