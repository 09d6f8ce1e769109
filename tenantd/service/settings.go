package service

import (
	"strconv"
	"time"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/placement"
	"example.com/leasehold/tenantd/store"
)

const (
	minMemoryBytes = 1 << 20
	maxOps         = 1_000_000_000
	maxBandwidth   = 1 << 40
	maxConnections = 10_000_000
	maxTimeoutMS   = 600_000
)

// QuotaPatch sets the parts of a quota that it gives.
type QuotaPatch struct {
	MemoryBytes    *int64 `json:"memory_bytes,omitempty" doc:"At least 1 MiB. A new tenant gets 64 MiB."`
	OpsPerSecond   *int64 `json:"ops_per_second,omitempty" doc:"A new tenant gets 50,000."`
	BytesPerSecond *int64 `json:"bytes_per_second,omitempty" doc:"In plus out. A new tenant gets 100 MiB."`
	Connections    *int64 `json:"connections,omitempty" doc:"A new tenant gets 1,000."`
	Databases      *int64 `json:"databases,omitempty" doc:"SELECT takes 0 to one less than this. A new tenant gets 16, and only admins raise it above that, to at most 256."`

	BurstMemoryBytes *int64 `json:"burst_memory_bytes,omitempty" doc:"The most that it may hold by borrowing idle memory, which is outside the team's budget. At least memory_bytes. While the two are equal, as for a new tenant, it borrows nothing and this follows memory_bytes. With the eviction none it borrows nothing either."`
}

// PolicyPatch sets the parts of a policy that it gives.
type PolicyPatch struct {
	Eviction             *snapshot.Eviction     `json:"eviction,omitempty" enum:"lru,volatile-lru,none" doc:"A new tenant gets volatile-lru, and an adopted one the nearest to its source's policy."`
	TimeoutMS            *int64                 `json:"timeout_ms,omitempty" doc:"A new tenant gets 1,000."`
	PartialReads         *snapshot.PartialReads `json:"partial_reads,omitempty" enum:"nil,error,fail" doc:"A new tenant gets fail."`
	SplitTransactions    *bool                  `json:"split_transactions,omitempty"`
	Scripts              *bool                  `json:"scripts,omitempty" doc:"On for a new tenant."`
	HotKeyCache          *bool                  `json:"hot_key_cache,omitempty"`
	HotKeyOpsPerSecond   *int64                 `json:"hot_key_ops_per_second,omitempty" doc:"0: no limit."`
	ReadFrom             *snapshot.ReadFrom     `json:"read_from,omitempty" enum:"primary,replica,nearest" doc:"A new tenant gets primary."`
	MaxCommandMS         *int64                 `json:"max_command_ms,omitempty" doc:"A script is stopped after this much CPU time, and a command that is predicted to take longer is refused. A new tenant gets 250, and only admins raise it above that. Whatever it says, gateways have a script killed once it passes the node's busy-reply-threshold, which is 500 ms as shipped."`
	ScriptMemoryBytes    *int64                 `json:"script_memory_bytes,omitempty" doc:"What one run of a script may add to a node's Lua heap. At least 1 MiB. A new tenant gets 64 MiB, and only admins raise it above that."`
	ClusterAPI           *bool                  `json:"cluster_api,omitempty" doc:"Answer CLUSTER as a cluster of one node does, for clients in cluster mode."`
	NotifyKeyspaceEvents *string                `json:"notify_keyspace_events,omitempty" doc:"Valkey's letters, such as Ex. The tenant's own CONFIG SET changes it too. Only admins add other letters than K, E, g, x and e."`
}

func defaultQuota() snapshot.Quota {
	return snapshot.Quota{MemoryBytes: 64 << 20, OpsPerSecond: 50_000, BytesPerSecond: 100 << 20, Connections: 1000, Databases: snapshot.DefaultDatabases}
}

func defaultPolicy() snapshot.Policy {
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

// Preview returns the quota that a tenant would show after the patch, and what is wrong with it.
func (p QuotaPatch) Preview(q snapshot.Quota) (snapshot.Quota, error) {
	var c checker
	q = c.quota(q, p)
	return presentQuota(q), c.err()
}

// presentQuota spells out a burst that follows the memory quota.
func presentQuota(q snapshot.Quota) snapshot.Quota {
	q.BurstMemoryBytes = q.MemoryCeiling()
	return q
}

// storedBurst is 0 for a burst that allows no borrowing, so that it follows the memory quota.
func storedBurst(q snapshot.Quota) int64 {
	if q.BurstMemoryBytes <= q.MemoryBytes {
		return 0
	}
	return q.BurstMemoryBytes
}

// quota returns q with a patch applied, and checks the result.
func (c *checker) quota(q snapshot.Quota, patch QuotaPatch) snapshot.Quota {
	q.BurstMemoryBytes = storedBurst(q)
	assign(&q.MemoryBytes, patch.MemoryBytes)
	assign(&q.BurstMemoryBytes, patch.BurstMemoryBytes)
	assign(&q.OpsPerSecond, patch.OpsPerSecond)
	assign(&q.BytesPerSecond, patch.BytesPerSecond)
	assign(&q.Connections, patch.Connections)

	assign(&q.Databases, patch.Databases)
	c.between("quota.memory_bytes", q.MemoryBytes, minMemoryBytes, placement.MaxMemoryBytes)
	c.between("quota.ops_per_second", q.OpsPerSecond, 1, maxOps)
	c.between("quota.bytes_per_second", q.BytesPerSecond, 1, maxBandwidth)
	c.between("quota.connections", q.Connections, 1, maxConnections)
	c.between("quota.databases", q.Databases, 1, snapshot.MaxDatabases)
	if burst := patch.BurstMemoryBytes; burst != nil && (*burst < q.MemoryBytes || *burst > placement.MaxMemoryBytes) {
		c.fail("quota.burst_memory_bytes", "must be from the memory quota of %s to %s", units.ExactSize(q.MemoryBytes), units.ExactSize(placement.MaxMemoryBytes))
	}
	q.BurstMemoryBytes = storedBurst(q)
	return q
}

// policy returns p with a patch applied, and checks the result.
func (c *checker) policy(p snapshot.Policy, patch PolicyPatch) snapshot.Policy {
	assign(&p.Eviction, patch.Eviction)
	assign(&p.TimeoutMS, patch.TimeoutMS)
	assign(&p.PartialReads, patch.PartialReads)
	assign(&p.SplitTransactions, patch.SplitTransactions)
	assign(&p.Scripts, patch.Scripts)
	assign(&p.HotKeyCache, patch.HotKeyCache)
	assign(&p.HotKeyOpsPerSecond, patch.HotKeyOpsPerSecond)
	assign(&p.ReadFrom, patch.ReadFrom)
	assign(&p.MaxCommandMS, patch.MaxCommandMS)
	assign(&p.ScriptMemoryBytes, patch.ScriptMemoryBytes)

	assign(&p.ClusterAPI, patch.ClusterAPI)
	assign(&p.NotifyKeyspaceEvents, patch.NotifyKeyspaceEvents)
	events := engine.Events(p.NotifyKeyspaceEvents)
	p.NotifyKeyspaceEvents = string(events.Canonical())
	if !engine.KnownEvents.Has(events) {
		c.fail("policy.notify_keyspace_events", "must have only Valkey's letters %s, in their own case", engine.KnownEvents)
	}
	oneOf(c, "policy.eviction", p.Eviction, snapshot.EvictLRU, snapshot.EvictVolatileLRU, snapshot.EvictNone)
	c.between("policy.timeout_ms", p.TimeoutMS, 1, maxTimeoutMS)
	oneOf(c, "policy.partial_reads", p.PartialReads, snapshot.PartialNil, snapshot.PartialError, snapshot.PartialFail)
	c.between("policy.hot_key_ops_per_second", p.HotKeyOpsPerSecond, 0, maxOps)
	oneOf(c, "policy.read_from", p.ReadFrom, snapshot.ReadPrimary, snapshot.ReadReplica, snapshot.ReadNearest)
	c.between("policy.max_command_ms", p.MaxCommandMS, 1, maxTimeoutMS)
	c.between("policy.script_memory_bytes", p.ScriptMemoryBytes, minMemoryBytes, placement.MaxMemoryBytes)
	return p
}

// checkRaise keeps a team from raising the limits that protect its neighbours. It may
// go up to the default, or keep what an admin has given it.
func checkRaise(caller Caller, before, after store.Tenant) error {
	old, wanted := before.Policy, after.Policy
	costly := engine.Events(wanted.NotifyKeyspaceEvents).Without(engine.CheapEvents + engine.Events(old.NotifyKeyspaceEvents))
	databases := max(before.Quota.Databases, snapshot.DefaultDatabases)
	const refusal = "only an admin can raise %s above %s, since it protects the other tenants of a node; a team can lower it, and set it back up to the default of %s"
	longest := max(old.MaxCommand(), snapshot.DefaultMaxCommandMS*time.Millisecond)
	largest := max(old.ScriptMemory(), snapshot.DefaultScriptMemoryBytes)
	switch {
	case caller.Admin:
	case wanted.MaxCommand() > longest:
		return refuseField(Forbidden, "policy.max_command_ms", refusal,
			"the time limit of a command", units.ExactDuration(longest), units.ExactDuration(defaultPolicy().MaxCommand()))
	case wanted.ScriptMemory() > largest:
		return refuseField(Forbidden, "policy.script_memory_bytes", refusal,
			"the memory limit of a script", units.ExactSize(largest), units.ExactSize(snapshot.DefaultScriptMemoryBytes))
	case after.Quota.Databases > databases:
		return refuseField(Forbidden, "quota.databases", refusal, "the number of databases", strconv.FormatInt(databases, 10), strconv.Itoa(snapshot.DefaultDatabases))
	case costly != "":
		return refuseField(Forbidden, "policy.notify_keyspace_events",
			"only an admin can add the keyspace events %s, since they slow every write on nodes that others share; anyone can have %s", costly, engine.CheapEvents)
	}
	return nil
}
