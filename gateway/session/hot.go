package session

import (
	"math/rand/v2"
	"time"

	"example.com/leasehold/gateway/hotkey"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/command"
)

// ownWrites is what keeps the hot key cache from hiding a client's writes from
// it. An entry knows of a write that names its key. It does not know of a script
// or a flush, nor of a write that began before the key was cached: after those
// the client takes only replies that were read later.
type ownWrites struct {
	set *hotkey.Set
	// last and unknown are positions among the session's commands: of its last
	// write, and of the last that entries may not know of, or 0.
	last, unknown uint64
	since         time.Time
}

// sample leaves one of a command's keys with its request, for the tracker.
func (r *request) sample(keys [][]byte) {
	if len(keys) == 0 {
		return
	}
	key := keys[0]
	if len(keys) > 1 {
		key = keys[rand.IntN(len(keys))]
	}
	if len(key) <= hotkey.MaxKeyBytes {
		r.key, r.keys = append(r.key, key...), len(keys)
	}
}

// fromCache answers a command from the hot key cache if it can, and tells the
// cache of one that writes. The command must be about to run.
func (s *session) fromCache(r *request, spec *command.Spec, keys [][]byte) (answered bool) {
	own, set := &s.ownWrites, s.grant.Tenant.Cache.Current()
	if set != own.set {
		own.set, own.unknown = set, own.last
	}
	if exec := spec.Name == "exec"; exec || spec.Writes || s.mayWrite(spec) {
		if own.last = s.begun; set == nil {
			return false
		}
		if spec.Handling == command.Handled {
			own.unknown = s.begun
		}
		if exec && s.multi != nil {
			keys = s.writtenKeys(s.multi)
		}
		for _, key := range keys {
			if entry := set.Find(key); entry != nil {
				entry.BeginWrite()
				r.writing = append(r.writing, entry)
			}
		}
		return false
	}
	// A watching or tracking client needs the node itself to know what it read.
	if set == nil || spec.Name != "get" || s.watch != nil || s.caching.mode != trackingOff {
		return false
	}
	entry := set.Find(keys[0])
	if entry == nil || !s.outbox.answered(own.unknown) {
		return false
	}
	if own.unknown != 0 {
		own.unknown, own.since = 0, time.Now()
	}
	reply := entry.Get(time.Now(), own.since)
	if reply == nil {
		return false
	}
	if resp.IsNull(reply) {
		reply = s.version.AppendNull(nil)
	}
	s.grant.Tenant.Metrics.Cached.Add(1)
	r.answer(reply)
	return true
}

func (s *session) writtenKeys(multi *queued) (keys [][]byte) {
	for _, c := range multi.commands {
		if c.spec.Writes || s.mayWrite(c.spec) {
			keys = c.spec.AppendKeys(keys, c.Args)
		}
	}
	return keys
}
