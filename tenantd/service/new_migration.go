package service

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/migrate"
	"example.com/leasehold/tenantd/placement"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/store"
)

const (
	maxSoakSeconds  = 30 * 24 * 3600
	maxPauseLimitMS = 60_000
	minCopyBytes    = 64 << 10
	// reportDelay is about how long a gateway takes to report what a tenant has done.
	reportDelay = 1250 * time.Millisecond
)

// NewMigration asks to move a tenant.
type NewMigration struct {
	Tenant      string         `json:"tenant"`
	To          []string       `json:"to" nullable:"false" doc:"The whole new list of clusters. Their kind sets the tenant's mode."`
	Strategy    store.Strategy `json:"strategy,omitempty" enum:"copy,ttl" doc:"copy by default."`
	MemoryBytes int64          `json:"memory_bytes,omitempty" doc:"Share the tenant out so that this larger memory quota would fit afterwards."`
	MigrationPatch
}

// MigrationPatch sets the parts of a migration's settings that it gives.
type MigrationPatch struct {
	Auto           *bool  `json:"auto,omitempty" doc:"Switch once ready, and decommission after the soak. Off by default."`
	SoakSeconds    *int64 `json:"soak_seconds,omitempty" doc:"600 by default."`
	PauseLimitMS   *int64 `json:"pause_limit_ms,omitempty" doc:"The longest that a switch may hold commands. 1,000 by default."`
	KeysPerSecond  *int64 `json:"keys_per_second,omitempty" doc:"For scanning and comparing. 5,000 by default; 0 is no limit."`
	BytesPerSecond *int64 `json:"bytes_per_second,omitempty" doc:"32 MiB by default; 0 is no limit."`

	IdleLimitSeconds *int64 `json:"idle_limit_seconds,omitempty" doc:"How long it may wait for its next step before it is paused. 3,600 by default."`
	Force            *bool  `json:"force,omitempty" doc:"Move to mode sharded although recent traffic had atomic operations across hash tags."`
}

func defaultMigrationSettings() store.MigrationSettings {
	return store.MigrationSettings{SoakSeconds: 600, PauseLimitMS: 1000, KeysPerSecond: 5000, BytesPerSecond: 32 << 20, IdleLimitSeconds: 3600}
}

// migrationSettings returns s with a patch applied, and checks the result.
func (c *checker) migrationSettings(s store.MigrationSettings, patch MigrationPatch) store.MigrationSettings {
	assign(&s.Auto, patch.Auto)
	assign(&s.SoakSeconds, patch.SoakSeconds)
	assign(&s.PauseLimitMS, patch.PauseLimitMS)
	assign(&s.KeysPerSecond, patch.KeysPerSecond)
	assign(&s.BytesPerSecond, patch.BytesPerSecond)
	assign(&s.IdleLimitSeconds, patch.IdleLimitSeconds)
	assign(&s.Force, patch.Force)

	c.between("soak_seconds", s.SoakSeconds, 0, maxSoakSeconds)
	c.between("idle_limit_seconds", s.IdleLimitSeconds, 1, maxSoakSeconds)
	c.between("pause_limit_ms", s.PauseLimitMS, 1, maxPauseLimitMS)
	c.between("keys_per_second", s.KeysPerSecond, 0, maxOps)
	if s.BytesPerSecond != 0 {
		c.between("bytes_per_second", s.BytesPerSecond, minCopyBytes, maxBandwidth)
	}
	return s
}

// CreateMigration reserves room on the new clusters, and leaves the rest to a mover.
func (s *Service) CreateMigration(ctx context.Context, request NewMigration) (Migration, error) {
	down, err := s.prepareMoves(ctx, request)
	if err != nil {
		return Migration{}, err
	}
	return create(ctx, s, func(tx store.Tx) (Migration, error) {
		m, err := startMigration(ctx, tx, request, down)
		return presentMigration(m), err
	})
}

// outages has the cause for each cluster that does not serve, by name.
type outages map[string]error

// prepareMoves asks the clusters that migrations would join whether they serve, and lets
// gateways' reports arrive. It comes before the write, which must not wait while it holds the registry's lock.
func (s *Service) prepareMoves(ctx context.Context, requests ...NewMigration) (outages, error) {
	involved, single := map[string]bool{}, false
	for _, request := range requests {
		// A tenant or a cluster that is not there is refused by the write.
		tenant, _ := find(ctx, "tenant", request.Tenant, s.Store.Tenant)
		single = single || tenant.Mode == snapshot.ModeSingle
		for _, name := range slices.Concat(tenant.Clusters(), request.To) {
			involved[name] = true
		}
	}
	clusters, err := s.Store.Clusters(ctx)
	clusters = slices.DeleteFunc(clusters, func(c store.Cluster) bool { return !involved[c.Name] })
	causes := make([]error, len(clusters))
	var visits sync.WaitGroup
	for i, c := range clusters {
		visits.Go(func() { causes[i] = migrate.CheckServing(ctx, s.Keyring, c) })
	}
	// What a tenant has done across hash tags in the last moment is still on its way here.
	if single && slices.ContainsFunc(clusters, func(c store.Cluster) bool { return c.Kind == snapshot.KindCluster }) {
		time.Sleep(reportDelay)
	}
	visits.Wait()
	down := outages{}
	for i, c := range clusters {
		down[c.Name] = causes[i]
	}
	return down, err
}

// outageRemedy tells an admin how to move a tenant to or from a cluster that does not serve.
func outageRemedy(cluster string) string {
	return "start its nodes again or, if they are gone for good, start empty ones and run `leasehold clusters update " + cluster + " --addrs ...`"
}

// check refuses a field that names a cluster which does not serve.
func (o outages) check(ctx context.Context, field string, clusters []string) error {
	for _, name := range clusters {
		switch cause := o[name]; {
		case cause == nil:
		case callerOf(ctx).Admin:
			return refuseField(Conflict, field, "cluster %s does not serve, so no keys can move to it or from it: %v; %s", name, cause, outageRemedy(name))
		default: // The cause names a node.
			return refuseField(Conflict, field, "cluster %s does not serve, so no keys can move to it or from it; try again later, or ask an admin", name)
		}
	}
	return nil
}

func (n NewMigration) check() (store.Migration, error) {
	var c checker
	m := store.Migration{Strategy: cmp.Or(n.Strategy, store.StrategyCopy), Settings: c.migrationSettings(defaultMigrationSettings(), n.MigrationPatch)}
	c.name("tenant", n.Tenant)
	oneOf(&c, "strategy", m.Strategy, store.StrategyCopy, store.StrategyTTL)
	c.between("memory_bytes", n.MemoryBytes, 0, placement.MaxMemoryBytes)
	if len(n.To) == 0 || len(n.To) > snapshot.MaxClustersPerTenant {
		c.fail("to", "must name from 1 to %d clusters", snapshot.MaxClustersPerTenant)
	} else if repeats(n.To) {
		c.fail("to", "must not name a cluster twice")
	}
	return m, c.err()
}

func startMigration(ctx context.Context, tx store.Tx, request NewMigration, down outages) (store.Migration, error) {
	m, err := request.check()
	if err != nil {
		return m, err
	}
	tenant, err := findLiving(ctx, tx, request.Tenant)
	if err != nil {
		return m, referred(ctx, "tenant", err)
	}
	if err := checkMovable(ctx, tx, tenant, request.To); err != nil {
		return m, err
	}
	clusters, err := readFleet(ctx, tx.Reader)
	if err != nil {
		return m, err
	}
	to, err := clusters.destinations(request.To)
	if err != nil {
		return m, err
	}
	if err := cmp.Or(down.check(ctx, "tenant", tenant.Clusters()), down.check(ctx, "to", request.To)); err != nil {
		return m, err
	}
	shares, table, err := placement.Reshape(forPlanning(tenant), to, max(request.MemoryBytes, tenant.Quota.MemoryBytes))
	if err != nil {
		return m, refuseField(Conflict, "to", "%v", err)
	}
	if moved, _, _ := tenant.Partitions.Moves(table); moved == 0 {
		return m, refuseField(Conflict, "to", "tenant %s is on these clusters already, so nothing would move", tenant.Name)
	}
	m.ID, m.Tenant = sortableID(tx), tenant.ID
	m.Source, m.Target = tenant.Layout(), store.Layout{Mode: placement.ModeFor(to[0].Kind), Home: tenant.Home, Partitions: table}
	if table.Count(tenant.Home) == 0 {
		m.Target.Home = largestShare(shares)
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
	if refusal, refused := errors.AsType[*placement.Refusal](err); refused {
		return m, refuseField(Conflict, "to", "tenant %s uses %d databases, and %v", tenant.Name, 1+len(tenant.ReservedIndexes()), refusal)
	} else if err != nil {
		return m, err
	}
	return auditMigration(ctx, tx, "create", nil, m.ID)
}

func checkMovable(ctx context.Context, tx store.Tx, tenant store.Tenant, to []string) error {
	if tenant.State != store.Active {
		return refuseField(Conflict, "tenant", "tenant %s is still being created", tenant.Name)
	}
	if err := checkNoneStale(ctx, tx.Reader, append(tenant.AllClusters(), to...)); err != nil {
		return err
	}
	for _, db := range tenant.Databases {
		if db.Leaving && slices.Contains(to, db.Cluster) {
			return refuseField(Conflict, "to", "the last database of tenant %s on cluster %s is still being wiped; try again shortly", tenant.Name, db.Cluster)
		}
	}
	active, err := tx.ActiveMigrations(ctx)
	for _, other := range active {
		if other.Tenant != tenant.ID {
			continue
		} else if other.Phase.Ended() {
			return refuseField(Conflict, "tenant", "migration %s of tenant %s is still being cleaned up; try again shortly", other.ID, tenant.Name)
		}
		return refuseField(Conflict, "tenant", "tenant %s has migration %s under way; finish or cancel that first", tenant.Name, other.ID)
	}
	return err
}

// destinations returns the named clusters, in order of name, if one tenant can be on them all.
func (f fleet) destinations(names []string) (to []placement.Cluster, err error) {
	for _, name := range slices.Sorted(slices.Values(names)) {
		c, err := f.named("to", name)
		switch {
		case err != nil:
			return nil, err
		case c.Kind == snapshot.KindExternal:
			return nil, refuseField(Invalid, "to", "%s is an external cluster, which tenants can only leave", name)
		case c.Kind == snapshot.KindStandalone && len(names) > 1:
			return nil, refuseField(Invalid, "to", "%s is of kind standalone, so it must be the only cluster", name)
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
		return refuseField(Conflict, "to", "%v", err)
	}
	return err
}
