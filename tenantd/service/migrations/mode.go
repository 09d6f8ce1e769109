package migrations

import (
	"cmp"
	"context"
	"slices"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/placement"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/fleet"
	"example.com/leasehold/tenantd/store"
)

// maxMovesADay is how many migrations a tenant may have in 24 hours before its team can no longer change its mode. Each
// migration slows the writes of the tenant's neighbours while it runs.
const maxMovesADay = 4

// ChangeModeFirst is the advice for a tenant that wants both another mode and more memory than its present cluster has.
const ChangeModeFirst = "change the mode first, and raise the quota once it has moved"

// ModeProposal returns advice to append when a tenant in mode single is refused more memory.
// It is empty unless that much would fit in mode sharded.
func ModeProposal(clusters fleet.Clusters, tenant store.Tenant, memoryBytes int64) string {
	if tenant.Mode != snapshot.ModeSingle || tenant.NextMode != "" {
		return ""
	}
	tenant.Quota.MemoryBytes = memoryBytes
	if _, err := placement.Choose(clusters, snapshot.ModeSharded, tenant.Quota); err != nil {
		return ""
	}
	return "; it would fit in mode sharded, where transactions and scripts keep to one hash tag: " + ChangeModeFirst
}

// ModeChange is the planned migration of a tenant to another mode. PlanModeChange makes it, and ChangeMode starts it.
type ModeChange struct {
	request api.NewMigration
	down    outages
}

// PlanModeChange chooses the clusters for a patch that changes a tenant's mode. It returns nil if the patch needs no new
// migration. It can wait for nodes, so call it before the write.
func (s *Service) PlanModeChange(ctx context.Context, name string, patch api.TenantPatch) (*ModeChange, error) {
	if patch.Mode == nil {
		return nil, nil
	}
	var c check.Checker
	check.OneOf(&c, "mode", *patch.Mode, snapshot.ModeSharded, snapshot.ModeSingle)
	if c.Err() != nil {
		return nil, c.Err()
	}
	tenant, err := access.Find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil || tenant.Mode == *patch.Mode || tenant.NextMode != "" {
		return nil, err
	}
	clusters, err := fleet.Read(ctx, s.Store.Reader)
	if err != nil {
		return nil, err
	}
	if here, _ := clusters.Named("", tenant.Clusters()[0]); here.Kind == snapshot.KindExternal {
		return nil, refusal.Conflict.FieldErrorf("mode", "tenant %s is on an external cluster, which it leaves by an admin's migration", name)
	}
	check.Assign(&tenant.Quota.MemoryBytes, patch.Quota.MemoryBytes)
	tenant.Quota = c.Quota(tenant.Quota, api.QuotaPatch{})
	if c.Err() != nil {
		return nil, c.Err()
	}
	shares, err := placement.Choose(clusters, *patch.Mode, tenant.Quota)
	if err != nil {
		return nil, refusal.Conflict.FieldErrorf("mode", "%v", err)
	}
	// There is no soak: the old copy is wiped as soon as the new one serves, so that the team can change back at once.
	change := &ModeChange{request: api.NewMigration{
		Tenant: name, MigrationPatch: api.MigrationPatch{Auto: new(true), SoakSeconds: new(int64(0)), Force: patch.Force},
	}}
	for _, share := range shares {
		change.request.To = append(change.request.To, share.Cluster)
	}
	change.down, err = s.prepareMoves(ctx, change.request)
	return change, err
}

// ChangeMode handles a patch's Mode and Force, of which at least one must be set. It starts the planned migration, or
// passes Force on to one that is under way. The rest of the patch must already be stored.
func ChangeMode(ctx context.Context, tx store.Tx, tenant *store.Tenant, patch api.TenantPatch, planned *ModeChange) error {
	switch {
	case tenant.NextMode != "":
		patch.Mode = cmp.Or(patch.Mode, &tenant.NextMode)
	case patch.Mode == nil && *patch.Force:
		return refusal.Invalid.FieldErrorf("force", "is only for a move to mode sharded")
	case patch.Mode == nil || *patch.Mode == tenant.Mode:
		return nil
	}
	earlier, err := tx.MigrationPage(ctx, tenant.Name, store.Page{Limit: maxMovesADay})
	switch {
	case err != nil:
		return err
	case *patch.Mode == tenant.NextMode:
		return repeatModeChange(ctx, tx, earlier[0], *tenant, patch)
	case tenant.NextMode != "":
		return refusal.Conflict.FieldErrorf("mode", "tenant %s is moving to mode %s; change it back once it is there, or have an admin cancel the migration",
			tenant.Name, tenant.NextMode)
	case planned == nil:
		return refusal.Conflict.FieldErrorf("mode", "tenant %s has just changed its mode; try again", tenant.Name)
	case !access.CallerOf(ctx).Admin && len(earlier) == maxMovesADay &&
		!slices.ContainsFunc(earlier, func(m store.Migration) bool { return time.Since(m.CreatedAt) > 24*time.Hour }):
		return refusal.Conflict.FieldErrorf("mode", "tenant %s has been moved %d times in the last day, which slows its neighbours; wait, or ask an admin",
			tenant.Name, maxMovesADay)
	}
	m, err := startMigration(ctx, tx, planned.request, planned.down)
	tenant.NextMode = m.Target.Mode
	return refusal.Blame("mode", err)
}

// repeatModeChange handles a request for the mode to which a tenant is already moving. A team cannot see migrations, so
// this is how it learns that the switch is refused, and how it forces the switch.
func repeatModeChange(ctx context.Context, tx store.Tx, m store.Migration, tenant store.Tenant, patch api.TenantPatch) error {
	before := m
	check.Assign(&m.Settings.Force, patch.Force)
	if err := checkCrossTag(ctx, tx, m, tenant); err != nil {
		return refusal.Blame("mode", err)
	}
	// Only an automatic migration is resumed. One that waits for an admin's step would just slow the neighbours again. The
	// idle time is reset only on resuming, or a team could keep a stuck migration from being noticed.
	if m.Paused && m.Settings.Auto {
		m.Paused = false
		if err := tx.ResetMigrationIdleTime(ctx, m.ID); err != nil {
			return err
		}
	} else if m.Settings == before.Settings {
		return nil
	}
	if err := tx.UpdateMigration(ctx, m); err != nil {
		return err
	}
	_, err := Audit(ctx, tx, "update", &before, m.ID)
	return err
}
