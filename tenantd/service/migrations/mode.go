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

// maxMovesADay is how many migrations a tenant may have had in a day when its team asks
// for another mode. Each one slows the writes of the tenant's neighbours while it runs.
const maxMovesADay = 4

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

// ModeChange is a migration that is ready to be started, for a tenant that wants another mode.
type ModeChange struct {
	request api.NewMigration
	down    outages
}

// PlanModeChange has placement choose the clusters. It returns nil where the patch needs no new migration.
func (s *Service) PlanModeChange(ctx context.Context, name string, patch api.TenantPatch) (*ModeChange, error) {
	if patch.Mode == nil {
		return nil, nil
	}
	var c check.Checker
	if check.OneOf(&c, "mode", *patch.Mode, snapshot.ModeSharded, snapshot.ModeSingle); c.Err() != nil {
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
	if tenant.Quota = c.Quota(tenant.Quota, api.QuotaPatch{}); c.Err() != nil {
		return nil, c.Err()
	}
	shares, err := placement.Choose(clusters, *patch.Mode, tenant.Quota)
	if err != nil {
		return nil, refusal.Conflict.FieldErrorf("mode", "%v", err)
	}
	// The old copy goes as soon as the new one is seen to serve, so that the team can change back at once.
	change := &ModeChange{request: api.NewMigration{
		Tenant: name, MigrationPatch: api.MigrationPatch{Auto: new(true), SoakSeconds: new(int64(0)), Force: patch.Force},
	}}
	for _, share := range shares {
		change.request.To = append(change.request.To, share.Cluster)
	}
	change.down, err = s.prepareMoves(ctx, change.request)
	return change, err
}

// ChangeMode starts the planned migration of a tenant whose other changes are stored.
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
		return refusal.Conflict.FieldErrorf("mode", "tenant %s is moving to mode %s; change it back once it is there, or have an admin cancel the migration", tenant.Name, tenant.NextMode)
	case planned == nil:
		return refusal.Conflict.FieldErrorf("mode", "tenant %s has just changed its mode; try again", tenant.Name)
	case !access.CallerOf(ctx).Admin && len(earlier) == maxMovesADay &&
		!slices.ContainsFunc(earlier, func(m store.Migration) bool { return time.Since(m.CreatedAt) > 24*time.Hour }):
		return refusal.Conflict.FieldErrorf("mode", "tenant %s has been moved %d times in the last day, which slows its neighbours; wait, or ask an admin", tenant.Name, maxMovesADay)
	}
	m, err := startMigration(ctx, tx, planned.request, planned.down)
	tenant.NextMode = m.Target.Mode
	return refusal.Blame("mode", err)
}

// repeatModeChange answers a request for the mode to which a tenant is moving already. The
// team cannot see the migration, so this is how it learns of a refused switch, and forces it.
func repeatModeChange(ctx context.Context, tx store.Tx, m store.Migration, tenant store.Tenant, patch api.TenantPatch) error {
	before := m
	check.Assign(&m.Settings.Force, patch.Force)
	if err := checkCrossTag(ctx, tx, m, tenant); err != nil {
		return refusal.Blame("mode", err)
	}
	// One that waits for an admin's step would only slow the neighbours again. Nor does a
	// request put off the pause, or a team could keep a stuck migration from being noticed.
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
