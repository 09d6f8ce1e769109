package memory

import (
	"slices"

	"github.com/dustin/go-humanize"

	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

// refusal returns the error for a write that the measurement leaves no room for, or nil. The text begins with
// Valkey's own words, which clients recognize.
func (r *Measurement) refusal(config *snapshot.Tenant, w *waiter) *refusal.Error {
	const (
		prefix = "command not allowed when used memory > 'maxmemory': "
		remedy = "delete keys, raise the quota, or choose an eviction policy that can evict them"
	)
	quota := config.Quota.MemoryBytes
	switch {
	case r.Full || r.CannotEvict && w.Cost > withSlack(quota)-r.Bytes:
		return refusal.By(usage.MemoryQuota, refusal.OutOfMemory, prefix+"the tenant uses %s of its memory quota of %s; "+remedy, size(r.Bytes), size(quota))
	case len(w.nodes) == 0 && len(r.FullNodes) > 0, // A script that names no key can write to any node.
		slices.ContainsFunc(w.nodes, func(node Node) bool { return slices.Contains(r.FullNodes, node) }):
		return refusal.By(usage.MemoryQuota, refusal.OutOfMemory, prefix+"the tenant has all that it may keep on this key's node; spread keys over more hash tags, "+remedy)
	}
	return nil
}

// MayRefuse reports whether the latest measurement leaves no room for a write of some bytes, even after eviction.
func (q *Quota) MayRefuse(bytes int64) bool {
	config, measurement := q.Config(), q.Latest()
	unevictable := measurement.Unevictable
	if measurement.CannotEvict || config.Policy.Eviction == snapshot.EvictNone {
		unevictable = measurement.Bytes
	}
	return measurement.Full || len(measurement.FullNodes) > 0 || unevictable+bytes > withSlack(config.Quota.MemoryBytes)
}

// timeoutError returns the error for a write that has run out of time. That is OOM only if a valid measurement
// shows the tenant near a limit. Otherwise the ledger or the nodes were slow, and it is UNAVAILABLE.
func (q *Quota) timeoutError(w *waiter) *refusal.Error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.latestBegan.Before(q.invalidatedAt) || !q.latest.NearLimit && q.latest.refusal(q.Config(), w) == nil {
		return route.Unmetered()
	}
	return refusal.By(usage.MemoryQuota, refusal.OutOfMemory, "no room was made within the tenant's memory quota in time; the command did not run and is safe to retry")
}

func notReturnedInTime() *refusal.Error {
	return refusal.By(usage.NodeFull, refusal.OutOfMemory, "other tenants did not give back the memory that they had borrowed on this key's node in time; the command did not run and is safe to retry")
}

func tooLarge(cost int64, what string, limit int64) *refusal.Error {
	return refusal.By(usage.MemoryQuota, refusal.OutOfMemory, "the command needs up to %s, and %s is %s; write less at once, or raise the quota", size(cost), what, size(limit))
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
