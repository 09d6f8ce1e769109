package session

import (
	"math/rand/v2"
	"time"

	"example.com/leasehold/gateway/connection"
	"example.com/leasehold/gateway/hotkey"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/command"
)

// ownWrites keeps the hot key cache from hiding a client's own writes from it. A cache entry knows of a write that
// names its key. It does not know of a script, a flush, or a write that began before the key was cached. After one of
// those, the client takes only cached replies that were read later.
type ownWrites struct {
	set *hotkey.Set
	// last is the position of the client's last write. unknown is that of the last write that entries may not know of,
	// or 0. since is when that write was seen to be answered.
	last, unknown connection.Position
	since         time.Time
}

// KeepKey copies one of the command's keys into the request, for the hot key tracker and the hit-rate curve.
func (r *Request) KeepKey() {
	keys := r.Keys
	if len(keys) == 0 {
		return
	}
	key := keys[0]
	if len(keys) > 1 {
		key = keys[rand.IntN(len(keys))]
	}
	if len(key) <= hotkey.MaxKeyBytes {
		r.key, r.keyCount, r.database = r.block.clone(key), len(keys), r.session.Database
		r.keepSampled()
	}
}

// FromCache answers a command from the hot key cache if it can, and tells the
// cache of one that writes. The command must be about to run.
func (r *Request) FromCache() (answered bool) {
	s, spec, keys := r.session, r.Spec, r.Keys
	own, set := &s.ownWrites, s.Tenant.Cache.Current()
	if set != own.set {
		own.set, own.unknown = set, own.last
	}
	if spec.RunsTransaction || spec.Writes || s.MayWrite(spec) {
		own.last = r.position
		if set == nil {
			return false
		}
		if spec.Handling == command.Handled {
			own.unknown = r.position
		}
		if spec.RunsTransaction && s.Multi != nil {
			keys = s.writtenKeys(s.Multi)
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
	if set == nil || !spec.HotCacheable || s.Watch != nil || s.Caching.Mode != TrackingOff {
		return false
	}
	entry := set.Find(keys[0])
	if entry == nil || entry.Database != s.Database || own.unknown != 0 && !s.Conn.Answered(own.unknown) {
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
		reply = s.Version.AppendNull(nil)
	}
	s.Tenant.Metrics.Cached.Add(1)
	r.Reply(reply)
	return true
}

func (s *Session) writtenKeys(multi *Transaction) (keys [][]byte) {
	for _, c := range multi.Commands {
		if c.Spec.Writes || s.MayWrite(c.Spec) {
			keys = c.Spec.AppendKeys(keys, c.Args)
		}
	}
	return keys
}
