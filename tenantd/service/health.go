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

// judge returns the health of the tenants that a filter selects, by name, and what it rests on.
func (e *examiner) judge(ctx context.Context, filter store.TenantFilter) ([]health.Judged, []store.Vitals, error) {
	vitals, err := e.store.Vitals(ctx, filter, rateWindow)
	judged := make([]health.Judged, len(vitals))
	for i := range vitals {
		judged[i] = health.Judged{Name: vitals[i].Name, Health: e.platform.Tenant(&vitals[i], e.admin)}
	}
	return judged, vitals, err
}

// withStatus returns the ids of those of a filter's tenants that have a status. It is never nil.
func (e *examiner) withStatus(ctx context.Context, filter store.TenantFilter, status health.Status) ([]snapshot.TenantID, error) {
	judged, vitals, err := e.judge(ctx, filter)
	ids := []snapshot.TenantID{}
	for i, t := range judged {
		if t.Status == status {
			ids = append(ids, vitals[i].ID)
		}
	}
	return ids, err
}

// examine presents tenants with their health and use.
func (e *examiner) examine(ctx context.Context, tenants []store.Tenant) ([]ListedTenant, error) {
	ids := make([]snapshot.TenantID, len(tenants))
	for i, t := range tenants {
		ids[i] = t.ID
	}
	vitals, errVitals := e.store.Vitals(ctx, store.TenantFilter{Scope: store.Scope{All: true}, Among: ids}, rateWindow)
	uses, err := e.store.Uses(ctx, ids, rateWindow)
	byID := make(map[snapshot.TenantID]*store.Vitals, len(vitals))
	for i := range vitals {
		byID[vitals[i].ID] = &vitals[i]
	}
	examined := make([]ListedTenant, len(uses))
	for i, use := range uses {
		t, shown := tenants[i], presentTenant(tenants[i])
		v := cmp.Or(byID[t.ID], &store.Vitals{ID: t.ID, State: store.Deleting}) // it may have gone just now
		shown.Health, use.MeasuredAt = e.platform.Tenant(v, e.admin), utc(use.MeasuredAt)
		if at := slices.IndexFunc(e.migrations, func(m store.Migration) bool { return m.Tenant == t.ID && !m.Phase.Ended() }); at >= 0 {
			m := e.migrations[at]
			shown.Migration = &TenantMigration{m.ID, m.Phase, m.Source.Partitions.Clusters(), m.Target.Partitions.Clusters(), m.Progress.Percent}
		}
		examined[i] = ListedTenant{shown, Used(use), v}
	}
	return examined, cmp.Or(errVitals, err)
}

// page is examine for some of the tenants that a filter selects.
func (e *examiner) page(ctx context.Context, filter store.TenantFilter, page store.Page) ([]ListedTenant, error) {
	tenants, err := e.store.TenantPage(ctx, filter, page)
	if err != nil {
		return nil, err
	}
	return e.examine(ctx, tenants)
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
	tenants, _, err := e.judge(ctx, store.TenantFilter{Scope: scope})
	if err != nil || !scope.All {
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
