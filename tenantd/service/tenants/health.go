package tenants

import (
	"cmp"
	"context"
	"slices"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/health"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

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
	return &examiner{s.Store, evidence.Now, health.New(evidence), migrations, access.CallerOf(ctx).Admin}, cmp.Or(errClusters, errGateways, errFaults, err)
}

// judge returns the health of the tenants that a filter selects, by name, and what it rests on.
func (e *examiner) judge(ctx context.Context, filter store.TenantFilter) ([]health.Judged, []store.Vitals, error) {
	vitals, err := e.store.Vitals(ctx, filter, store.RateWindow)
	judged := make([]health.Judged, len(vitals))
	for i := range vitals {
		judged[i] = health.Judged{Name: vitals[i].Name, Health: e.platform.Tenant(&vitals[i], e.admin)}
	}
	return judged, vitals, err
}

// withStatus returns the ids of those of a filter's tenants that have a status. It is never nil.
func (e *examiner) withStatus(ctx context.Context, filter store.TenantFilter, status api.HealthStatus) ([]snapshot.TenantID, error) {
	judged, vitals, err := e.judge(ctx, filter)
	ids := []snapshot.TenantID{}
	for i, t := range judged {
		if t.Status == status {
			ids = append(ids, vitals[i].ID)
		}
	}
	return ids, err
}

// examined is a tenant as lists show it, with the figures that its health rests on.
type examined struct {
	api.ListedTenant
	vitals *store.Vitals
}

// examine presents tenants with their health and use.
func (e *examiner) examine(ctx context.Context, tenants []store.Tenant) ([]examined, error) {
	ids := make([]snapshot.TenantID, len(tenants))
	for i, t := range tenants {
		ids[i] = t.ID
	}
	vitals, errVitals := e.store.Vitals(ctx, store.TenantFilter{Scope: store.Scope{All: true}, Among: ids}, store.RateWindow)
	uses, err := e.store.Uses(ctx, ids, store.RateWindow)
	byID := make(map[snapshot.TenantID]*store.Vitals, len(vitals))
	for i := range vitals {
		byID[vitals[i].ID] = &vitals[i]
	}
	all := make([]examined, len(uses))
	for i, use := range uses {
		t, shown := tenants[i], present.Tenant(tenants[i])
		v := cmp.Or(byID[t.ID], &store.Vitals{ID: t.ID, State: api.TenantDeleting}) // it may have gone just now
		shown.Health, use.MeasuredAt = e.platform.Tenant(v, e.admin), present.UTC(use.MeasuredAt)
		if at := slices.IndexFunc(e.migrations, func(m store.Migration) bool { return m.Tenant == t.ID && !m.Phase.Ended() }); at >= 0 {
			m := e.migrations[at]
			shown.Migration = &api.TenantMigration{ID: m.ID, Phase: m.Phase, From: m.Source.Partitions.Clusters(), To: m.Target.Partitions.Clusters(), Percent: m.Progress.Percent}
		}
		all[i] = examined{api.ListedTenant{Tenant: shown, Used: api.Used(use)}, v}
	}
	return all, cmp.Or(errVitals, err)
}

// page is examine for some of the tenants that a filter selects.
func (e *examiner) page(ctx context.Context, filter store.TenantFilter, page store.Page) ([]examined, error) {
	tenants, err := e.store.TenantPage(ctx, filter, page)
	if err != nil {
		return nil, err
	}
	return e.examine(ctx, tenants)
}

// examineTenant presents one tenant with its health.
func (s *Service) examineTenant(ctx context.Context, t store.Tenant) (api.Tenant, error) {
	e, err := s.examiner(ctx)
	if err != nil {
		return api.Tenant{}, err
	}
	one, err := e.examine(ctx, []store.Tenant{t})
	if err != nil {
		return api.Tenant{}, err
	}
	return one[0].Tenant, nil
}

// Health says what is wrong with the tenants that the caller sees: one team's, or else all. An admin who names no
// team also hears of the trouble that no tenant notices.
func (s *Service) Health(ctx context.Context, team string) (api.Overview, error) {
	scope, err := access.Scope(ctx, s.Store.Reader, team)
	if err != nil {
		return api.Overview{}, err
	}
	e, err := s.examiner(ctx)
	if err != nil {
		return api.Overview{}, err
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
		others = append(others, api.Reason{
			Kind: api.TroubleRegistryStale, Status: api.HealthDegraded, Subject: "registry",
			Cause: "The registry may have lost writes, so it takes no change.", Remedy: "Recover it: " + provision.StandingWarning(standing) + ".",
		})
	}
	return health.Summarise(e.now, tenants, others), err
}
