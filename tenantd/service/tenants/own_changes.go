package tenants

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/placement"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/audit"
	"example.com/leasehold/tenantd/service/commit"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

// ChangeForTenant makes a change that a gateway asks for on behalf of a tenant's client: the first use of a database, or
// CONFIG SET notify-keyspace-events. The tenant may do what its team may. The call returns once nodes and gateways have
// applied the change. Each gateway limits how often it asks, so that no tenant can keep the registry busy.
func (s *Service) ChangeForTenant(ctx context.Context, change snapshot.Change) error {
	_, err := s.Store.Write(ctx, func(tx store.Tx) error {
		tenant, err := tx.TenantByID(ctx, change.Tenant)
		if errors.Is(err, store.ErrNotFound) || err == nil && tenant.State != api.TenantActive {
			return refusal.NotFound.Errorf("the tenant is no longer served")
		} else if err != nil {
			return err
		}
		if change.NotifyKeyspaceEvents != nil {
			return setNotifications(ctx, tx, tenant, change.NotifyKeyspaceEvents)
		}
		return addDatabases(ctx, tx, tenant, change.Databases)
	})
	if err != nil && !errors.Is(err, commit.ErrUnchanged) {
		return err
	}
	var tenant store.Tenant
	var version int64
	applied, err := s.AwaitNodes(ctx, func() (_ bool, err error) {
		version, err = s.Store.Read(ctx, func(r store.Reader) (err error) {
			tenant, err = r.TenantByID(ctx, change.Tenant)
			return err
		})
		served := tenant.Indexes()
		return !slices.ContainsFunc(change.Databases, func(index int) bool { return !slices.Contains(served, index) }), err
	})
	if applied && change.NotifyKeyspaceEvents != nil {
		applied, err = s.AwaitUsers(ctx, tenant.Clusters(), version)
	}
	if err != nil {
		return err
	} else if !applied {
		return refusal.Unavailable.Errorf("the tenant's nodes have not taken the change yet")
	}
	s.Feed.AwaitGateways(ctx, version)
	return nil
}

func setNotifications(ctx context.Context, tx store.Tx, tenant store.Tenant, letters *string) error {
	var c check.Checker
	old := tenant
	tenant.Policy = c.Policy(old.Policy, api.PolicyPatch{NotifyKeyspaceEvents: letters})
	if err := cmp.Or(c.Err(), checkRaise(access.Caller{}, old, tenant)); err != nil || tenant.Policy == old.Policy {
		return cmp.Or(err, commit.ErrUnchanged)
	}
	return cmp.Or(tx.UpdateTenant(ctx, tenant), auditOwnChange(ctx, tx, tenant, api.UpdateTenant.Action, present.Tenant(old), present.Tenant(tenant)))
}

// addDatabases reserves extra databases for a tenant. Its users get each only after it has been found empty on every node:
// see store.Stage.
func addDatabases(ctx context.Context, tx store.Tx, tenant store.Tenant, indexes []int) error {
	indexes = slices.Compact(slices.Sorted(slices.Values(indexes)))
	if slices.ContainsFunc(indexes, func(index int) bool { return index < 1 || index >= tenant.Quota.DatabaseCount() }) {
		return refusal.Invalid.Errorf("the tenant's quota allows databases 0 to %d", tenant.Quota.DatabaseCount()-1)
	}
	lacked, err := provision.ReserveExtra(ctx, tx, tenant, indexes)
	if refused, ok := errors.AsType[*placement.Refusal](err); ok {
		return refusal.Conflict.Errorf("%v", refused)
	} else if err != nil || !lacked {
		return cmp.Or(err, commit.ErrUnchanged)
	}
	type state struct {
		Databases []int `json:"databases"`
	}
	before := append([]int{0}, tenant.ReservedIndexes()...)
	after := slices.Compact(slices.Sorted(slices.Values(slices.Concat(before, indexes))))
	return auditOwnChange(ctx, tx, tenant, "tenant.select", state{Databases: before}, state{Databases: after})
}

// auditOwnChange is like audit.RecordObject, with the tenant itself as the actor.
func auditOwnChange[T any](ctx context.Context, tx store.Tx, tenant store.Tenant, action string, before, after T) error {
	if err := audit.CheckRegistryState(ctx, tx, action); err != nil {
		return err
	}
	change := tenant.Change(action)
	change.Actor, change.Before, change.After = change.Subject, before, after
	_, err := tx.Audit(ctx, change)
	return err
}
