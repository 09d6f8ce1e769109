package tenants

import (
	"context"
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

// checkRaise keeps a team from raising the limits that protect its neighbours. A team may raise each to its default, or
// keep a higher value that an admin has set.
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
		return refusal.Forbidden.FieldErrorf("quota.databases", refused,
			"the number of databases", strconv.FormatInt(databases, 10), strconv.Itoa(snapshot.DefaultDatabases))
	case costly != "":
		return refusal.Forbidden.FieldErrorf("policy.notify_keyspace_events",
			"only an admin can add the keyspace events %s, since they slow every write on nodes that others share; anyone can have %s", costly, engine.CheapEvents)
	}
	return nil
}

// An admin or tenantd locks a tenant's scripts off in order to protect its neighbours. While one of a team's tenants is
// locked, the team cannot turn scripts on for another either, or the same script would run there. For the same reason, the
// lock stays with the team after the tenant is deleted.

// lockScripts applies the lock to a change of policy.scripts. A team cannot turn scripts on under a lock. An admin who
// turns them off sets the lock, and one who turns them on lifts it.
func lockScripts(ctx context.Context, tx store.Tx, old store.Tenant, tenant *store.Tenant) error {
	switch on, admin := tenant.Policy.Scripts, access.CallerOf(ctx).Admin; {
	case on == old.Policy.Scripts:
	case admin && on:
		tenant.ScriptsSuspended = ""
		return tx.LiftDeletedScriptsLock(ctx, tenant.TeamID)
	case admin:
		tenant.ScriptsSuspended = "an admin turned them off"
	case on && old.ScriptsSuspended != "":
		return refusal.Forbidden.FieldErrorf("policy.scripts", "only an admin can turn scripts on again: %s", old.ScriptsSuspended)
	case on:
		lock, err := tx.ScriptsLock(ctx, tenant.TeamID)
		if lock != "" {
			return refuseScripts(lock)
		}
		return err
	}
	return nil
}

// inheritScriptsLock turns scripts off for a tenant that a team creates while it has a lock, and returns a note on that.
func inheritScriptsLock(ctx context.Context, tx store.Tx, tenant *store.Tenant, asked *bool) (notes []string, err error) {
	if access.CallerOf(ctx).Admin || !tenant.Policy.Scripts {
		return nil, nil
	}
	lock, err := tx.ScriptsLock(ctx, tenant.TeamID)
	switch {
	case lock == "":
		return nil, err
	case asked != nil:
		return nil, refuseScripts(lock)
	}
	tenant.Policy.Scripts = false
	return []string{"scripts are off, and only an admin can turn them on, because " + lock}, nil
}

func refuseScripts(lock string) error {
	return refusal.Forbidden.FieldErrorf("policy.scripts", "only an admin can turn scripts on, because %s", lock)
}
