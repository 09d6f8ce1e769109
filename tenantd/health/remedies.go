package health

import "example.com/leasehold/internal/usage"

// Describe says in plain words what a reason for an error or a wait means, and what the tenant's
// team can do about it. Both are whole sentences, and name settings as the console's forms do.
func Describe(reason usage.Reason) (cause, remedy string) {
	text := [len(usage.ByReason{})]struct{ cause, remedy string }{
		usage.OpsQuota: {
			"The tenant is over its quota of operations.",
			"Send fewer commands, or raise “Operations a second” in its settings.",
		},
		usage.BytesQuota: {
			"The tenant is over its quota of traffic.",
			"Read and write less data, or raise “Traffic a second” in its settings.",
		},
		usage.ConnectionQuota: {
			"The tenant has all the connections that its quota allows.",
			"Make the applications' connection pools smaller, or raise “Connections” in its settings.",
		},
		usage.MemoryQuota: {
			"The tenant is at its memory quota.",
			"Raise that quota in its settings. Or, if writes wait while keys are evicted, write more slowly; if they are refused, delete keys or set “When memory is full” to “Evict idle keys”.",
		},
		usage.HotKeyLimit: {
			"A key is over its own limit of operations.",
			"Cache this key in the application, spread it over several keys, or lift its limit under “Hot and big keys”.",
		},
		usage.WouldStall: {
			"A command would stall a node that other tenants share.",
			"Ask for less at a time, in the way that the error names.",
		},
		usage.RunawayScript: {
			"A script ran for too long, or took too much memory.",
			"Have the script do less in one run, or ask an admin to raise “Time limit of a command” or “Memory limit of a script”.",
		},
		usage.GatewayLimit: {
			"The tenant reached a limit on what one gateway holds for it.",
			"Keep within the limit that the error names, and have clients read their replies promptly.",
		},
		usage.NodeShare: {
			"The tenant's slow commands have had their share of a node's time.",
			"Send fewer slow commands and scripts at once, or work on big keys in smaller parts. No quota lifts this limit.",
		},
		usage.NodeDown: {
			"A node that holds the tenant's keys is not serving.",
			"Retry commands that got UNAVAILABLE, since they did not run. If this goes on, tell an admin.",
		},
		usage.Timeout: {
			"A node did not answer in time.",
			"Look for slow commands and big keys, or raise “Timeout” in the tenant's settings. A write that got TIMEOUT may have run. If this goes on, tell an admin.",
		},
		usage.NodeFull: {
			"A node is short of memory, although the tenant is within its quota.",
			"Retry the write. If this goes on, ask an admin to make room on the cluster.",
		},
		usage.FaultRule: {
			"A fault rule is delaying or failing commands on purpose.",
			"Delete the rule under “Faults”, or wait until it expires.",
		},
		usage.Migration: {
			"The tenant is being switched to other clusters.",
			"Retry commands that got UNAVAILABLE, since they did not run. If the switch does not end within seconds, tell an admin.",
		},
		usage.ControlPlane: {
			"A command needed Leasehold's control plane, which did not make the change in time.",
			"Retry the command. If this goes on, tell an admin.",
		},
		usage.CrossSlot: {
			"The keys of a command or a transaction do not share a hash tag.",
			"Give the keys one hash tag, as in {user1}:a and {user1}:b, or set “Mode” to “Single” in the tenant's settings.",
		},
		usage.NotAllowed: {
			"A command is not offered to tenants, or the credential or the tenant's settings deny it.",
			"As the error says: sign in with a credential that may write, tick “Allow Lua scripts”, or turn off the client feature that sends the command.",
		},
		usage.CommandError: {
			"A command got an error that a plain Valkey would give too.",
			"Check the spelling of the command, its arguments and the type of its key. Modules' commands are not offered.",
		},
	}[reason]
	return text.cause, text.remedy
}
