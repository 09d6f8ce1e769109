package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/health"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/store"
)

// TenantMigration is what a tenant's own team sees of its migration.
type TenantMigration struct {
	ID      string      `json:"id"`
	Phase   store.Phase `json:"phase" enum:"dual_write,ready,switched"`
	From    []string    `json:"from" nullable:"false"`
	To      []string    `json:"to" nullable:"false"`
	Percent float64     `json:"percent" doc:"Of the work until it is first in sync."`
}

// examiner gives tenants their health, by the platform as it was when the examiner was made.
type examiner struct {
	store      *store.Store
	now        time.Time
	platform   *health.Platform
	migrations []store.Migration
	// admin says that reasons may name nodes and gateways.
	admin bool
}

func (s *Service) examiner(ctx context.Context) (*examiner, error) {
	clusters, errClusters := s.Store.Clusters(ctx)
	gateways, errGateways := s.Store.Gateways(ctx)
	faults, errFaults := s.Store.Faults(ctx)
	migrations, err := s.Store.ActiveMigrations(ctx)
	evidence := health.Evidence{Now: time.Now(), Clusters: clusters, Gateways: gateways, Faults: faults}
	return &examiner{s.Store, evidence.Now, health.New(evidence), migrations, callerOf(ctx).Admin}, cmp.Or(errClusters, errGateways, errFaults, err)
}

func (e *examiner) examine(ctx context.Context, tenants []store.Tenant) ([]ListedTenant, error) {
	ids := make([]snapshot.TenantID, len(tenants))
	for i, t := range tenants {
		ids[i] = t.ID
	}
	activities, err := e.store.Activities(ctx, ids, rateWindow)
	examined := make([]ListedTenant, len(activities))
	for i, a := range activities {
		t, shown := tenants[i], presentTenant(tenants[i])
		shown.Health = e.platform.Tenant(t, &a, e.admin)
		if at := slices.IndexFunc(e.migrations, func(m store.Migration) bool { return m.Tenant == t.ID && !m.Phase.Ended() }); at >= 0 {
			m := e.migrations[at]
			shown.Migration = &TenantMigration{m.ID, m.Phase, m.Source.Partitions.Clusters(), m.Target.Partitions.Clusters(), m.Progress.Percent}
		}
		used := Used{a.Memory.Bytes, a.Memory.BorrowedBytes, a.Memory.Keys, measuredAt(a.Memory), a.OpsPerSecond}
		examined[i] = ListedTenant{shown, used, a}
	}
	return examined, err
}

// each gives visit the tenants that a filter selects, by name, until it returns false.
func (e *examiner) each(ctx context.Context, filter store.TenantFilter, page store.Page, visit func(ListedTenant) bool) error {
	for {
		tenants, err := e.store.TenantPage(ctx, filter, page)
		if err != nil {
			return err
		}
		examined, err := e.examine(ctx, tenants)
		if err != nil {
			return err
		}
		for _, t := range examined {
			if !visit(t) {
				return nil
			}
		}
		if len(tenants) < page.Limit {
			return nil
		}
		page = store.Page{After: tenants[len(tenants)-1].Name, Limit: MaxPageSize}
	}
}

// examineTenant presents one tenant with its health.
func (s *Service) examineTenant(ctx context.Context, t store.Tenant) (Tenant, error) {
	e, err := s.examiner(ctx)
	if err != nil {
		return Tenant{}, err
	}
	examined, err := e.examine(ctx, []store.Tenant{t})
	if err != nil {
		return Tenant{}, err
	}
	return examined[0].Tenant, nil
}

// Health says what is wrong with the tenants that the caller sees: one team's, or else all. An admin who names no
// team also hears of the trouble that no tenant notices.
func (s *Service) Health(ctx context.Context, team string) (health.Overview, error) {
	scope, err := s.scope(ctx, team)
	if err != nil {
		return health.Overview{}, err
	}
	e, err := s.examiner(ctx)
	if err != nil {
		return health.Overview{}, err
	}
	var tenants []health.Judged
	if err := e.each(ctx, store.TenantFilter{Scope: scope}, store.Page{Limit: MaxPageSize}, func(t ListedTenant) bool {
		tenants = append(tenants, health.Judged{Name: t.Name, Health: t.Health})
		return true
	}); err != nil || !scope.All {
		return health.Summarise(e.now, tenants, nil), err
	}
	others := e.platform.Reasons()
	for _, m := range e.migrations {
		if r, stuck := health.Migration(m); stuck {
			others = append(others, r)
		}
	}
	standing, err := s.Store.Standing(ctx)
	if standing.NeedsRecovery() {
		others = append(others, health.Reason{
			Kind: health.RegistryStale, Status: health.Degraded, Subject: "registry",
			Cause: "The registry may have lost writes, so it takes no change.", Remedy: "Recover it: " + provision.StandingWarning(standing) + ".",
		})
	}
	return health.Summarise(e.now, tenants, others), err
}
