package migrations

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/migrate"
	"example.com/leasehold/tenantd/placement"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/commit"
	"example.com/leasehold/tenantd/service/fleet"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

const (
	maxSoakSeconds  = 30 * 24 * 3600
	maxPauseLimitMS = 60_000
	minCopyBytes    = 64 << 10
	// reportDelay is about how long a gateway takes to report a tenant's commands.
	reportDelay = 1250 * time.Millisecond
)

// Create starts a migration. It reserves room on the new clusters, and leaves the copying to package migrate.
func (s *Service) Create(ctx context.Context, request api.NewMigration, retry commit.Retry) (api.Migration, error) {
	down, err := s.prepareMoves(ctx, request)
	if err != nil {
		return api.Migration{}, err
	}
	return commit.Create(ctx, s.Writer, retry, func(tx store.Tx) (api.Migration, error) {
		m, err := startMigration(ctx, tx, request, down)
		return present.Migration(m), err
	})
}

// startMigration chooses where the tenant's partitions go, stores the migration, and reserves its databases.
func startMigration(ctx context.Context, tx store.Tx, request api.NewMigration, down outages) (store.Migration, error) {
	m, err := checkRequest(request)
	if err != nil {
		return m, err
	}
	tenant, err := access.FindLiveTenant(ctx, tx, request.Tenant)
	if err != nil {
		return m, access.BlameField(ctx, "tenant", err)
	}
	if err := checkMovable(ctx, tx, tenant, request.To); err != nil {
		return m, err
	}
	clusters, err := fleet.Read(ctx, tx.Reader)
	if err != nil {
		return m, err
	}
	to, err := destinations(clusters, request.To)
	if err != nil {
		return m, err
	}
	if err := cmp.Or(down.check(ctx, "tenant", tenant.Clusters()), down.check(ctx, "to", request.To)); err != nil {
		return m, err
	}
	shares, table, err := placement.Reshape(forPlanning(tenant), to, max(request.MemoryBytes, tenant.Quota.MemoryBytes))
	if err != nil {
		return m, refusal.Conflict.FieldErrorf("to", "%v", err)
	}
	if moved, _, _ := tenant.Partitions.Moves(table); moved == 0 {
		return m, refusal.Conflict.FieldErrorf("to", "tenant %s is on these clusters already, so nothing would move", tenant.Name)
	}
	m.ID, m.Tenant = commit.SortableID(tx), tenant.ID
	m.Source, m.Target = tenant.Layout(), store.Layout{Mode: placement.ModeFor(to[0].Kind), Home: tenant.Home, Partitions: table}
	if table.Count(tenant.Home) == 0 {
		m.Target.Home = fleet.LargestShare(shares)
	}
	if err := checkCrossTag(ctx, tx, m, tenant); err != nil {
		return m, err
	}
	if err := tx.InsertMigration(ctx, m, shares); err != nil {
		return m, err
	}
	tenant, err = tx.TenantByID(ctx, tenant.ID)
	if err != nil {
		return m, err
	}
	_, err = provision.ReserveExtra(ctx, tx, tenant, tenant.ReservedIndexes())
	if refused, ok := errors.AsType[*placement.Refusal](err); ok {
		return m, refusal.Conflict.FieldErrorf("to", "tenant %s uses %d databases, and %v", tenant.Name, 1+len(tenant.ReservedIndexes()), refused)
	} else if err != nil {
		return m, err
	}
	return Audit(ctx, tx, "create", nil, m.ID)
}

// checkRequest validates a request, and returns a migration with its Strategy and Settings.
func checkRequest(request api.NewMigration) (store.Migration, error) {
	var c check.Checker
	m := store.Migration{
		Strategy: cmp.Or(request.Strategy, api.StrategyCopy), Settings: patchSettings(&c, defaultMigrationSettings(), request.MigrationPatch),
	}
	c.Name("tenant", request.Tenant)
	check.OneOf(&c, "strategy", m.Strategy, api.StrategyCopy, api.StrategyTTL)
	c.Between("memory_bytes", request.MemoryBytes, 0, placement.MaxMemoryBytes)
	if len(request.To) == 0 || len(request.To) > snapshot.MaxClustersPerTenant {
		c.Fail("to", "must name from 1 to %d clusters", snapshot.MaxClustersPerTenant)
	} else if check.Repeats(request.To) {
		c.Fail("to", "must not name a cluster twice")
	}
	return m, c.Err()
}

// patchSettings returns settings with a patch applied, and checks the result.
func patchSettings(c *check.Checker, settings api.MigrationSettings, patch api.MigrationPatch) api.MigrationSettings {
	check.Assign(&settings.Auto, patch.Auto)
	check.Assign(&settings.SoakSeconds, patch.SoakSeconds)
	check.Assign(&settings.PauseLimitMS, patch.PauseLimitMS)
	check.Assign(&settings.KeysPerSecond, patch.KeysPerSecond)
	check.Assign(&settings.BytesPerSecond, patch.BytesPerSecond)
	check.Assign(&settings.IdleLimitSeconds, patch.IdleLimitSeconds)
	check.Assign(&settings.Force, patch.Force)

	c.Between("soak_seconds", settings.SoakSeconds, 0, maxSoakSeconds)
	c.Between("idle_limit_seconds", settings.IdleLimitSeconds, 1, maxSoakSeconds)
	c.Between("pause_limit_ms", settings.PauseLimitMS, 1, maxPauseLimitMS)
	c.Between("keys_per_second", settings.KeysPerSecond, 0, check.MaxOps)
	if settings.BytesPerSecond != 0 {
		c.Between("bytes_per_second", settings.BytesPerSecond, minCopyBytes, check.MaxBandwidth)
	}
	return settings
}

func defaultMigrationSettings() api.MigrationSettings {
	return api.MigrationSettings{SoakSeconds: 600, PauseLimitMS: 1000, KeysPerSecond: 5000, BytesPerSecond: 32 << 20, IdleLimitSeconds: 3600}
}

// checkMovable refuses a tenant that is not active, is on a stale cluster, or has not finished with its last migration.
func checkMovable(ctx context.Context, tx store.Tx, tenant store.Tenant, to []string) error {
	if tenant.State != api.TenantActive {
		return refusal.Conflict.FieldErrorf("tenant", "tenant %s is still being created", tenant.Name)
	}
	if err := fleet.CheckNoneStale(ctx, tx.Reader, append(tenant.AllClusters(), to...)); err != nil {
		return err
	}
	for _, db := range tenant.Databases {
		if db.Leaving && slices.Contains(to, db.Cluster) {
			return refusal.Conflict.FieldErrorf("to", "the last database of tenant %s on cluster %s is still being wiped; try again shortly", tenant.Name, db.Cluster)
		}
	}
	active, err := tx.ActiveMigrations(ctx)
	for _, other := range active {
		if other.Tenant != tenant.ID {
			continue
		} else if other.Phase.Ended() {
			return refusal.Conflict.FieldErrorf("tenant", "migration %s of tenant %s is still being cleaned up; try again shortly", other.ID, tenant.Name)
		}
		return refusal.Conflict.FieldErrorf("tenant", "tenant %s has migration %s under way; finish or cancel that first", tenant.Name, other.ID)
	}
	return err
}

// destinations returns the named clusters in order of name. It refuses a set of clusters that cannot hold one tenant
// together.
func destinations(clusters fleet.Clusters, names []string) (to []placement.Cluster, err error) {
	for _, name := range slices.Sorted(slices.Values(names)) {
		c, err := clusters.Named("to", name)
		switch {
		case err != nil:
			return nil, err
		case c.Kind == snapshot.KindExternal:
			return nil, refusal.Invalid.FieldErrorf("to", "%s is an external cluster, which tenants can only leave", name)
		case c.Kind == snapshot.KindStandalone && len(names) > 1:
			return nil, refusal.Invalid.FieldErrorf("to", "%s is of kind standalone, so it must be the only cluster", name)
		}
		to = append(to, c)
	}
	return to, nil
}

func forPlanning(t store.Tenant) placement.Tenant {
	return placement.Tenant{Name: t.Name, Mode: t.Mode, Home: t.Home, Partitions: t.Partitions, QuotaBytes: t.Quota.MemoryBytes}
}

// checkCrossTag refuses a move to mode sharded that would break commands which the tenant uses.
func checkCrossTag(ctx context.Context, tx store.Tx, m store.Migration, tenant store.Tenant) error {
	err := migrate.CheckCrossTag(ctx, tx.Reader, m, tenant.Policy)
	if errors.As(err, new(migrate.CrossTagError)) {
		return refusal.Conflict.FieldErrorf("to", "%v", err)
	}
	return err
}
