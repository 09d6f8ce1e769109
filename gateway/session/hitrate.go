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

// keepSampled leaves with a request those of its several keys that are sampled. A single key is kept in any case.
func (r *Request) keepSampled() {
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
	sampler := r.tenant.HitRate
	var keys []sampledKey
	if r.sampled != nil {
		keys = *r.sampled
	} else if hash := hitrate.HashOf(r.database, r.key); r.keyCount == 1 && sampler.Samples(hash) {
		keys = []sampledKey{{hash: hash, name: r.key}}
	}
	if keys == nil || resp.IsError(reply) {
		return
	}
	values, next := resp.Walk(reply), 0
	for _, key := range keys {
		value := reply
		for ; r.admitted && r.Spec.Merge == command.MergeValues && next <= key.index; next++ {
			value = values.Next()
		}
		if use, counts := r.useOf(value); counts {
			sampler.Record(key.hash, key.name, use, now)
		}
	}
}

// useOf returns what a command did with a key, given its reply for that key. A command that is queued has yet to give one.
func (r *Request) useOf(value []byte) (_ hitrate.Use, counts bool) {
	switch spec := r.Spec; {
	case spec.Grows:
		return hitrate.Store, true
	case spec.Writes || r.session.MayWrite(spec):
		return hitrate.Change, true
	case !r.admitted:
		return hitrate.Touch, spec.Reads
	}
	switch found, counts := foundValue(r.Spec, value); {
	case found:
		return hitrate.Hit, counts
	case r.Spec.Arity == 2 || r.Spec.Merge == command.MergeValues: // It asks for nothing but whole keys.
		return hitrate.Miss, counts
	default:
		return hitrate.PartMiss, counts
	}
}
