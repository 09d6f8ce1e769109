package tenants

import (
	"cmp"
	"context"
	"slices"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/health"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

// Health says what is wrong with the tenants that the caller sees, or with those of one team. An admin who names no team
// is also told of problems that affect no tenant.
func (s *Service) Health(ctx context.Context, team string) (api.Overview, error) {
	scope, err := access.Scope(ctx, s.Store.Reader, team)
	if err != nil {
		return api.Overview{}, err
	}
	view, err := s.newHealthView(ctx)
	if err != nil {
		return api.Overview{}, err
	}
	tenants, _, err := view.healthOf(ctx, store.TenantFilter{Scope: scope})
	if err != nil || !scope.All {
		return health.Summarise(view.now, tenants, nil), err
	}
	others := view.platform.Reasons()
	for _, m := range view.migrations {
		if r, stuck := health.Migration(m); stuck {
			others = append(others, r)
		}
	}
	state, err := s.Store.RegistryState(ctx)
	if state.NeedsRecovery() {
		others = append(others, api.Reason{
			Kind: api.TroubleRegistryStale, Status: api.HealthDegraded, Subject: "registry",
			Cause: "The registry may have lost writes, so it takes no change.", Remedy: "Recover it: " + provision.RegistryWarning(state) + ".",
		})
	}
	return health.Summarise(view.now, tenants, others), err
}

// WithTotals is a tenant with every figure that its metrics report.
type WithTotals struct {
	api.ListedTenant
	Totals                        usage.Counts
	UnevictableBytes, Connections int64
}

// Inventory returns every tenant that the caller sees, or every tenant of one team, for their metrics.
func (s *Service) Inventory(ctx context.Context, team string) ([]WithTotals, error) {
	scope, err := access.Scope(ctx, s.Store.Reader, team)
	if err != nil {
		return nil, err
	}
	return s.InventoryOf(ctx, scope)
}

// InventoryOf is like Inventory, but takes a scope and checks no caller's role.
func (s *Service) InventoryOf(ctx context.Context, scope store.Scope) ([]WithTotals, error) {
	view, err := s.newHealthView(ctx)
	if err != nil {
		return nil, err
	}
	listed, errListed := view.page(ctx, store.TenantFilter{Scope: scope}, store.Page{Limit: present.WholeList})
	ids := make([]snapshot.TenantID, len(listed))
	for i, t := range listed {
		ids[i] = t.inputs.ID
	}
	totals, err := s.Store.TotalCounts(ctx, ids)
	counted := make([]WithTotals, len(listed))
	for i, t := range listed {
		counted[i] = WithTotals{t.ListedTenant, totals[ids[i]], t.inputs.UnevictableBytes, t.inputs.Connections}
	}
	return counted, cmp.Or(errListed, err)
}

// presentWithHealth converts one tenant, and adds its health and migration.
func (s *Service) presentWithHealth(ctx context.Context, t store.Tenant) (api.Tenant, error) {
	view, err := s.newHealthView(ctx)
	if err != nil {
		return api.Tenant{}, err
	}
	one, err := view.withHealth(ctx, []store.Tenant{t})
	if err != nil {
		return api.Tenant{}, err
	}
	return one[0].Tenant, nil
}

// healthView works out tenants' health for one request. It reads the clusters, gateways, fault rules and migrations once,
// when it is made.
type healthView struct {
	store      *store.Store
	now        time.Time
	platform   *health.Platform
	migrations []store.Migration
	// admin is true if reasons may name nodes and gateways.
	admin bool
}

func (s *Service) newHealthView(ctx context.Context) (*healthView, error) {
	clusters, errClusters := s.Store.Clusters(ctx)
	gateways, errGateways := s.Store.Gateways(ctx)
	faults, errFaults := s.Store.Faults(ctx)
	migrations, err := s.Store.ActiveMigrations(ctx)
	evidence := health.Evidence{Now: time.Now(), Clusters: clusters, Gateways: gateways, Faults: faults}
	return &healthView{s.Store, evidence.Now, health.New(evidence), migrations, access.CallerOf(ctx).Admin}, cmp.Or(errClusters, errGateways, errFaults, err)
}

// healthOf returns the health of the tenants that a filter selects, in order of name, and the input for each.
func (view *healthView) healthOf(ctx context.Context, filter store.TenantFilter) ([]health.TenantHealth, []store.HealthInput, error) {
	inputs, err := view.store.HealthInputs(ctx, filter, store.RateWindow)
	healths := make([]health.TenantHealth, len(inputs))
	for i := range inputs {
		healths[i] = health.TenantHealth{Name: inputs[i].Name, Health: view.platform.Tenant(&inputs[i], view.admin)}
	}
	return healths, inputs, err
}

// withStatus returns the ids of the tenants that a filter selects and that have a status. The result is never nil, since a
// nil TenantFilter.Among selects every tenant.
func (view *healthView) withStatus(ctx context.Context, filter store.TenantFilter, status api.HealthStatus) ([]snapshot.TenantID, error) {
	healths, inputs, err := view.healthOf(ctx, filter)
	ids := []snapshot.TenantID{}
	for i, t := range healths {
		if t.Status == status {
			ids = append(ids, inputs[i].ID)
		}
	}
	return ids, err
}

// listedTenant is a tenant as lists show it, with the input from which its health was worked out.
type listedTenant struct {
	api.ListedTenant
	inputs *store.HealthInput
}

// withHealth converts tenants, and adds their health, usage and migration.
func (view *healthView) withHealth(ctx context.Context, tenants []store.Tenant) ([]listedTenant, error) {
	ids := make([]snapshot.TenantID, len(tenants))
	for i, t := range tenants {
		ids[i] = t.ID
	}
	inputs, errInputs := view.store.HealthInputs(ctx, store.TenantFilter{Scope: store.Scope{All: true}, Among: ids}, store.RateWindow)
	uses, err := view.store.UsageSummaries(ctx, ids, store.RateWindow)
	byID := make(map[snapshot.TenantID]*store.HealthInput, len(inputs))
	for i := range inputs {
		byID[inputs[i].ID] = &inputs[i]
	}
	all := make([]listedTenant, len(uses))
	for i, use := range uses {
		t, shown := tenants[i], present.Tenant(tenants[i])
		v := cmp.Or(byID[t.ID], &store.HealthInput{ID: t.ID, State: api.TenantDeleting}) // It may have been deleted just now.
		shown.Health, use.MeasuredAt = view.platform.Tenant(v, view.admin), present.UTC(use.MeasuredAt)
		if at := slices.IndexFunc(view.migrations, func(m store.Migration) bool { return m.Tenant == t.ID && !m.Phase.Ended() }); at >= 0 {
			m := view.migrations[at]
			shown.Migration = &api.TenantMigration{
				ID: m.ID, Phase: m.Phase, From: m.Source.Partitions.Clusters(), To: m.Target.Partitions.Clusters(), Percent: m.Progress.Percent,
			}
		}
		all[i] = listedTenant{api.ListedTenant{Tenant: shown, Used: api.Used(use)}, v}
	}
	return all, cmp.Or(errInputs, err)
}

// page calls withHealth for one page of the tenants that a filter selects.
func (view *healthView) page(ctx context.Context, filter store.TenantFilter, page store.Page) ([]listedTenant, error) {
	tenants, err := view.store.TenantPage(ctx, filter, page)
	if err != nil {
		return nil, err
	}
	return view.withHealth(ctx, tenants)
}
