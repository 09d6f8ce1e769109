package tenants

import (
	"strconv"
	"time"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/store"
)

// checkRaise keeps a team from raising the limits that protect its neighbours. It may
// go up to the default, or keep what an admin has given it.
func checkRaise(caller access.Caller, before, after store.Tenant) error {
	old, wanted := before.Policy, after.Policy
	costly := engine.Events(wanted.NotifyKeyspaceEvents).Without(engine.CheapEvents + engine.Events(old.NotifyKeyspaceEvents))
	databases := max(before.Quota.Databases, snapshot.DefaultDatabases)
	const refused = "only an admin can raise %s above %s, since it protects the other tenants of a node; a team can lower it, and set it back up to the default of %s"
	longest := max(old.MaxCommand(), snapshot.DefaultMaxCommandMS*time.Millisecond)
	largest := max(old.ScriptMemory(), snapshot.DefaultScriptMemoryBytes)
	switch {
	case caller.Admin:
	case wanted.MaxCommand() > longest:
		return refusal.Forbidden.FieldErrorf("policy.max_command_ms", refused,
			"the time limit of a command", units.ExactDuration(longest), units.ExactDuration(check.DefaultPolicy().MaxCommand()))
	case wanted.ScriptMemory() > largest:
		return refusal.Forbidden.FieldErrorf("policy.script_memory_bytes", refused,
			"the memory limit of a script", units.ExactSize(largest), units.ExactSize(snapshot.DefaultScriptMemoryBytes))
	case after.Quota.Databases > databases:
		return refusal.Forbidden.FieldErrorf("quota.databases", refused, "the number of databases", strconv.FormatInt(databases, 10), strconv.Itoa(snapshot.DefaultDatabases))
	case costly != "":
		return refusal.Forbidden.FieldErrorf("policy.notify_keyspace_events",
			"only an admin can add the keyspace events %s, since they slow every write on nodes that others share; anyone can have %s", costly, engine.CheapEvents)
	}
	return nil
}
