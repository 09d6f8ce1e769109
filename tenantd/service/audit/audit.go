// Package audit records who changed what, in the transaction of the change, and lists those records.
// Package access records refusals, since it sees them first.
package audit

import (
	"context"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/store"
)

// Record adds an audit entry for the caller's change. The change's Before and After must be of the API's types, since
// those hold no secret.
func Record(ctx context.Context, tx store.Tx, change store.Change) error {
	if err := CheckRegistryState(ctx, tx, change.Action); err != nil {
		return err
	}
	change.Actor, change.Person = access.CallerOf(ctx).Name, access.CallerOf(ctx).Person
	id, err := tx.Audit(ctx, change)
	access.NoteEntry(ctx, id)
	return err
}

// RecordObject is Record for a change to an object, or to one of its parts.
func RecordObject(ctx context.Context, tx store.Tx, object access.Audited, action string, before, after any) error {
	change := object.Change(action)
	change.Before, change.After = before, after
	return Record(ctx, tx, change)
}

// CheckRegistryState refuses a change while the registry needs recovery, since gateways would not hear of the change. It
// lets through the two actions that an admin needs in order to sign in and to reach the nodes.
func CheckRegistryState(ctx context.Context, tx store.Tx, action string) error {
	if action == api.CreateLink.Action || action == api.UpdateCluster.Action {
		return nil
	}
	state, err := tx.RegistryState(ctx)
	if state.NeedsRecovery() {
		return refusal.Conflict.Errorf("%s", provision.RegistryWarning(state))
	}
	return err
}
