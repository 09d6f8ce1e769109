package tenants

import (
	"context"

	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/store"
)

// Scripts are locked off, by an admin or by tenantd, to protect a tenant's neighbours.
// While any lock stands, the team cannot turn scripts on for another tenant either, or
// the same script would run there. A lock outlives its tenant for the same reason.

// lockScripts keeps a team from turning scripts on under a lock. An admin's change sets
// the lock or lifts it.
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

// inheritScriptsLock turns scripts off for a tenant that a team creates under a lock, and says so.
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
