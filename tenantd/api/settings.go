package api

// QuotaPatch sets the parts of a quota that it gives.
type QuotaPatch struct {
	MemoryBytes    *int64 `json:"memory_bytes,omitempty" doc:"Reserved on its clusters and in its team's budget. At least 1 MiB. A new tenant gets 64 MiB."`
	OpsPerSecond   *int64 `json:"ops_per_second,omitempty" doc:"Across all gateways. It counts against the team's budget. A new tenant gets 50,000."`
	BytesPerSecond *int64 `json:"bytes_per_second,omitempty" doc:"Traffic, in plus out. A new tenant gets 100 MiB."`
	Connections    *int64 `json:"connections,omitempty" doc:"Client connections, across all gateways. A new tenant gets 1,000."`
	Databases      *int64 `json:"databases,omitempty" doc:"SELECT takes 0 to one less than this. A new tenant gets 16, and only admins raise it above that, to at most 256."`

	BurstMemoryBytes *int64 `json:"burst_memory_bytes,omitempty" doc:"The most that the tenant may hold by borrowing idle memory, which is outside the team's budget. At least memory_bytes. While the two are equal, as for a new tenant, it borrows nothing, and this follows memory_bytes. A tenant with the eviction none borrows nothing either."`
}

// PolicyPatch sets the parts of a policy that it gives.
type PolicyPatch struct {
	Eviction             *Eviction     `json:"eviction,omitempty" enum:"lru,volatile-lru,none" doc:"Which keys are evicted at the memory quota: any key, keys that have an expiry, or none. A new tenant gets volatile-lru, and an adopted tenant the nearest to its source's maxmemory-policy."`
	TimeoutMS            *int64        `json:"timeout_ms,omitempty" doc:"The deadline of each request, from 1 to 600,000. A new tenant gets 1,000."`
	PartialReads         *PartialReads `json:"partial_reads,omitempty" enum:"nil,error,fail" doc:"What MGET answers when a node fails: nil for the node's keys, an error for those keys, or an error as a whole. A new tenant gets fail."`
	SplitTransactions    *bool         `json:"split_transactions,omitempty" doc:"Run a transaction that spans hash tags in parts, which are not atomic together. Off for a new tenant."`
	Scripts              *bool         `json:"scripts,omitempty" doc:"Allow Lua scripts. On for a new tenant."`
	HotKeyCache          *bool         `json:"hot_key_cache,omitempty" doc:"Answer GETs of hot keys in the gateway. Off for a new tenant."`
	HotKeyOpsPerSecond   *int64        `json:"hot_key_ops_per_second,omitempty" doc:"The most operations on one key. A new tenant gets 0, which is no limit."`
	ReadFrom             *ReadFrom     `json:"read_from,omitempty" enum:"primary,replica,nearest" doc:"Which nodes serve reads. A new tenant gets primary."`
	MaxCommandMS         *int64        `json:"max_command_ms,omitempty" doc:"A script is stopped after this much CPU time, and a command that is predicted to take longer is refused. From 1 to 600,000. A new tenant gets 250, and only admins raise it above that. Whatever it says, a script is killed once it passes the node's busy-reply-threshold, which is 500 ms as shipped."`
	ScriptMemoryBytes    *int64        `json:"script_memory_bytes,omitempty" doc:"What one run of a script may add to a node's Lua heap. At least 1 MiB. A new tenant gets 64 MiB, and only admins raise it above that."`
	ClusterAPI           *bool         `json:"cluster_api,omitempty" doc:"Answer CLUSTER as a cluster of one node does, for clients in cluster mode. Off for a new tenant."`
	NotifyKeyspaceEvents *string       `json:"notify_keyspace_events,omitempty" doc:"Valkey's letters, such as Ex. The tenant's own CONFIG SET changes it too. Only admins add other letters than K, E, g, x and e."`
}
