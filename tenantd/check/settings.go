package check

import (
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/placement"
)

// DefaultPolicy returns the policy of a tenant whose request sets none.
func DefaultPolicy() snapshot.Policy {
	return snapshot.Policy{
		Eviction:          snapshot.EvictVolatileLRU,
		TimeoutMS:         1000,
		PartialReads:      snapshot.PartialFail,
		Scripts:           true,
		ReadFrom:          snapshot.ReadPrimary,
		MaxCommandMS:      snapshot.DefaultMaxCommandMS,
		ScriptMemoryBytes: snapshot.DefaultScriptMemoryBytes,
	}
}

// Quota returns q with a patch applied, and checks the result.
func (c *Checker) Quota(q snapshot.Quota, patch api.QuotaPatch) snapshot.Quota {
	q.BurstMemoryBytes = storedBurst(q)
	Assign(&q.MemoryBytes, patch.MemoryBytes)
	Assign(&q.BurstMemoryBytes, patch.BurstMemoryBytes)
	Assign(&q.OpsPerSecond, patch.OpsPerSecond)
	Assign(&q.BytesPerSecond, patch.BytesPerSecond)
	Assign(&q.Connections, patch.Connections)

	Assign(&q.Databases, patch.Databases)
	c.Between("quota.memory_bytes", q.MemoryBytes, minMemoryBytes, placement.MaxMemoryBytes)
	c.Between("quota.ops_per_second", q.OpsPerSecond, 1, MaxOps)
	c.Between("quota.bytes_per_second", q.BytesPerSecond, 1, MaxBandwidth)
	c.Between("quota.connections", q.Connections, 1, maxConnections)
	c.Between("quota.databases", q.Databases, 1, snapshot.MaxDatabases)
	if burst := patch.BurstMemoryBytes; burst != nil && (*burst < q.MemoryBytes || *burst > placement.MaxMemoryBytes) {
		c.Fail("quota.burst_memory_bytes", "must be from the memory quota of %s to %s", units.ExactSize(q.MemoryBytes), units.ExactSize(placement.MaxMemoryBytes))
	}
	q.BurstMemoryBytes = storedBurst(q)
	return q
}

// Policy returns p with a patch applied, and checks the result.
func (c *Checker) Policy(p snapshot.Policy, patch api.PolicyPatch) snapshot.Policy {
	Assign(&p.Eviction, patch.Eviction)
	Assign(&p.TimeoutMS, patch.TimeoutMS)
	Assign(&p.PartialReads, patch.PartialReads)
	Assign(&p.SplitTransactions, patch.SplitTransactions)
	Assign(&p.Scripts, patch.Scripts)
	Assign(&p.HotKeyCache, patch.HotKeyCache)
	Assign(&p.HotKeyOpsPerSecond, patch.HotKeyOpsPerSecond)
	Assign(&p.ReadFrom, patch.ReadFrom)
	Assign(&p.MaxCommandMS, patch.MaxCommandMS)
	Assign(&p.ScriptMemoryBytes, patch.ScriptMemoryBytes)

	Assign(&p.ClusterAPI, patch.ClusterAPI)
	Assign(&p.NotifyKeyspaceEvents, patch.NotifyKeyspaceEvents)
	events := engine.Events(p.NotifyKeyspaceEvents)
	p.NotifyKeyspaceEvents = string(events.Canonical())
	if !engine.KnownEvents.Has(events) {
		c.Fail("policy.notify_keyspace_events", "must have only Valkey's letters %s, in their own case", engine.KnownEvents)
	}
	OneOf(c, "policy.eviction", p.Eviction, snapshot.EvictLRU, snapshot.EvictVolatileLRU, snapshot.EvictNone)
	c.Between("policy.timeout_ms", p.TimeoutMS, 1, maxTimeoutMS)
	OneOf(c, "policy.partial_reads", p.PartialReads, snapshot.PartialNil, snapshot.PartialError, snapshot.PartialFail)
	c.Between("policy.hot_key_ops_per_second", p.HotKeyOpsPerSecond, 0, MaxOps)
	OneOf(c, "policy.read_from", p.ReadFrom, snapshot.ReadPrimary, snapshot.ReadReplica, snapshot.ReadNearest)
	c.Between("policy.max_command_ms", p.MaxCommandMS, 1, maxTimeoutMS)
	c.Between("policy.script_memory_bytes", p.ScriptMemoryBytes, minMemoryBytes, placement.MaxMemoryBytes)
	return p
}

const (
	minMemoryBytes = 1 << 20
	// MaxOps is the largest limit on operations a second.
	MaxOps = 1_000_000_000
	// MaxBandwidth is the largest limit on bytes a second.
	MaxBandwidth   = 1 << 40
	maxConnections = 10_000_000
	maxTimeoutMS   = 600_000
)

func defaultQuota() snapshot.Quota {
	return snapshot.Quota{MemoryBytes: 64 << 20, OpsPerSecond: 50_000, BytesPerSecond: 100 << 20, Connections: 1000, Databases: snapshot.DefaultDatabases}
}

// PreviewQuota returns the quota that a tenant would show after the patch, and what is wrong with it.
func PreviewQuota(q snapshot.Quota, patch api.QuotaPatch) (snapshot.Quota, error) {
	var c Checker
	q = c.Quota(q, patch)
	return ShownQuota(q), c.Err()
}

// ShownQuota returns a stored quota as the API shows it. A burst of 0, which means no borrowing, is shown as equal to the
// memory quota.
func ShownQuota(q snapshot.Quota) snapshot.Quota {
	q.BurstMemoryBytes = q.MemoryCeiling()
	return q
}

// storedBurst returns the burst to store. It is 0 if the burst allows no borrowing, so that a later change of the memory
// quota does not start any.
func storedBurst(q snapshot.Quota) int64 {
	if q.BurstMemoryBytes <= q.MemoryBytes {
		return 0
	}
	return q.BurstMemoryBytes
}
