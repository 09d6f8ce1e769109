package provision

import (
	"context"
	"fmt"
	"strings"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/tenantd/store"
)

// Keyspace notifications cost every tenant of a node, so they are on only while a tenant
// or a migration needs them. The nodes may have had some on before. That setting is saved
// in the registry before any node is changed, and forgotten once all have it back.
// Meanwhile a note on each node has it too, in case a restored registry lacks it.

func (k *Keyring) notifyingPrefix() string { return k.prefix + "notifying-" }

func (n *node) syncNotifications(ctx context.Context, plan *plan, flags string) error {
	prefix := n.keeper.Keyring.notifyingPrefix()
	notes := n.userNames(func(name string) bool { return strings.HasPrefix(name, prefix) })
	wanted := flags
	switch {
	case plan.ownNotifications != nil && plan.notifies != "":
		if len(notes) == 0 {
			n.unsaved = true
			if err := n.writeNote(ctx, prefix+*plan.ownNotifications, noteRules()); err != nil {
				return err
			}
		}
		return n.setNotifications(ctx, flags, *plan.ownNotifications+string(plan.notifies))
	case plan.ownNotifications != nil:
		wanted = *plan.ownNotifications
	case len(notes) > 0:
		wanted = strings.TrimPrefix(notes[0], prefix)
	}
	if err := n.setNotifications(ctx, flags, wanted); err != nil || len(notes) == 0 {
		return err
	}
	return n.remove(ctx, notes)
}

func (n *node) setNotifications(ctx context.Context, flags, wanted string) error {
	// A node that notifies of all changes does not show whether it does so of new keys.
	has := engine.Events(flags)
	if has.Has(engine.AllChanges) && n.notifying.Has(engine.NewKeyEvents) {
		has += engine.NewKeyEvents
	}
	if has.Canonical() == engine.Events(wanted).Canonical() {
		return nil
	}
	set := n.working.B().ConfigSet().ParameterValue().ParameterValue(engine.NotificationsSetting, wanted).Build()
	if err := do(ctx, n.working, set).Error(); err != nil {
		return fmt.Errorf("CONFIG SET %s: %w", engine.NotificationsSetting, err)
	}
	n.notifying = engine.Events(wanted)
	return nil
}

func (k *keeper) saveNotifications(ctx context.Context, s *status) error {
	needed := s.plan.notifies != ""
	if needed == (s.plan.ownNotifications != nil) || s.applied != s.plan.version {
		return nil
	}
	var flags *string
	for _, r := range s.readings {
		if needed && r.good() && r.Primary {
			flags = new(r.Notifications())
		} else if !needed && !r.good() {
			return nil
		}
	}
	if needed && flags == nil {
		return nil
	}
	k.Hook.Reach(StepSavingNotifications)
	if err := k.write(ctx, func(tx store.Tx) error { return tx.SaveNotifications(ctx, k.lease, flags) }); err != nil {
		return err
	}
	return k.load(ctx)
}
