package provision

import (
	"context"
	"fmt"
	"strings"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/tenantd/store"
)

// Keyspace notifications slow every tenant of a node, so they are on only while a tenant or a migration
// needs them. The nodes' admin may have turned some on too. That setting, the nodes' own, is saved in the
// registry before any node is changed, and forgotten once every node has it back. Meanwhile a note on each
// node has it too, in case the registry is restored from a backup that lacks it.

func (k *Keyring) notifyingPrefix() string { return k.prefix + "notifying-" }

// syncNotifications turns on the notifications that the plan needs, or gives the node its own setting back.
// flags is the node's present setting.
func (n *managedNode) syncNotifications(ctx context.Context, plan *plan, flags string) error {
	prefix := n.reconciler.Keyring.notifyingPrefix()
	notes := n.userNames(func(name string) bool { return strings.HasPrefix(name, prefix) })
	wanted := flags
	switch {
	case plan.ownNotifications != nil && plan.notifications != "":
		if len(notes) == 0 {
			n.aclUnsaved = true
			if err := n.writeNote(ctx, prefix+*plan.ownNotifications, noteRules()); err != nil {
				return err
			}
		}
		return n.setNotifications(ctx, flags, *plan.ownNotifications+string(plan.notifications))
	case plan.ownNotifications != nil:
		wanted = *plan.ownNotifications
	case len(notes) > 0:
		wanted = strings.TrimPrefix(notes[0], prefix)
	}
	if err := n.setNotifications(ctx, flags, wanted); err != nil || len(notes) == 0 {
		return err
	}
	return n.removeUsers(ctx, notes)
}

func (n *managedNode) setNotifications(ctx context.Context, flags, wanted string) error {
	// CONFIG GET hides the flag for new keys when the flag for all changes is set, so it is taken from what
	// was last set.
	has := engine.Events(flags)
	if has.Has(engine.AllChanges) && n.lastNotifications.Has(engine.NewKeyEvents) {
		has += engine.NewKeyEvents
	}
	if has.Canonical() == engine.Events(wanted).Canonical() {
		return nil
	}
	set := n.workerConn.B().ConfigSet().ParameterValue().ParameterValue(engine.NotificationsSetting, wanted).Build()
	if err := do(ctx, n.workerConn, set).Error(); err != nil {
		return fmt.Errorf("CONFIG SET %s: %w", engine.NotificationsSetting, err)
	}
	n.lastNotifications = engine.Events(wanted)
	return nil
}

// saveNotifications stores a primary's own setting in the registry when notifications become needed. It
// clears that once they are no longer needed, and every node has its own setting back.
func (rc *reconciler) saveNotifications(ctx context.Context, s *status) error {
	needed := s.plan.notifications != ""
	if needed == (s.plan.ownNotifications != nil) || s.applied != s.plan.version {
		return nil
	}
	var flags *string
	for _, r := range s.readings {
		if needed && r.ok() && r.Primary {
			flags = new(r.Notifications())
		} else if !needed && !r.ok() {
			return nil
		}
	}
	if needed && flags == nil {
		return nil
	}
	rc.Hook.Reach(StepSavingNotifications)
	if err := rc.write(ctx, func(tx store.Tx) error { return tx.SaveNotifications(ctx, rc.lease, flags) }); err != nil {
		return err
	}
	return rc.load(ctx)
}
