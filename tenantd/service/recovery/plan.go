package recovery

import (
	"cmp"
	"context"
	"slices"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/store"
)

// recoveryPlan is the steps that bring a stale registry in line with the evidence.
type recoveryPlan struct {
	api.Recovery
	// databases has the outcome for each database, by cluster.
	databases map[string][]api.RecoveredDatabase
	// work has the writes that carry the steps out, in order.
	work []func(store.Tx) error

	// lost says which subjects the lost writes changed, or may have changed.
	lost store.LostChanges
	// served has, for each tenant, the newest copy from a gateway's snapshot.
	served map[snapshot.TenantID]servedTenant
}

// reflects reports whether a gateway's copy of a tenant is recent enough to include the last change to a subject.
func (p *recoveryPlan) reflects(served servedTenant, subject store.Subject) bool {
	return served.mark != 0 && served.mark >= p.lost.Possible(subject)
}

// add appends a step to the plan, with the write that carries it out. work is nil for a step that only informs.
func (p *recoveryPlan) add(step api.RecoveryStep, work func(store.Tx) error) {
	p.Steps = append(p.Steps, step)
	if work != nil {
		p.work = append(p.work, work)
	}
}

// because returns a step's reason. It says "it was" if a journal records a change to one of the subjects, and otherwise
// "it may have been".
func (p *recoveryPlan) because(happened string, subjects ...store.Subject) string {
	if slices.ContainsFunc(subjects, func(s store.Subject) bool { return p.lost.Recorded(s) != 0 }) {
		return "it was " + happened + " since the backup"
	}
	return "it may have been " + happened + " since the backup"
}

// servedTenant is a tenant as a gateway's snapshot had it at the version mark. The zero value means that no gateway has a
// copy.
type servedTenant struct {
	snapshot.Tenant
	mark int64
}

// planRecovery builds the plan from the evidence and the recorded witnesses. It also returns the newest version that a
// witness has seen.
func (s *Service) planRecovery(ctx context.Context, r store.Reader, evidence map[int64]provision.Evidence) (p recoveryPlan, newest int64, err error) {
	p.Recovery = api.Recovery{Witnesses: []api.RecoveryWitness{}, Silent: []string{}, Steps: []api.RecoveryStep{}}
	p.databases = map[string][]api.RecoveredDatabase{}
	witnesses, err := r.Witnesses(ctx)
	if err := cmp.Or(err, checkRecoverable(r.RegistryState(ctx))); err != nil {
		return p, 0, err
	}
	for _, nodes := range evidence {
		witnesses = append(witnesses, nodes.Witnesses...)
		p.Silent = append(p.Silent, nodes.Silent...)
	}
	slices.Sort(p.Silent)
	slices.SortStableFunc(witnesses, func(a, b store.Witness) int { return cmp.Compare(b.Mark, a.Mark) })
	p.served = map[snapshot.TenantID]servedTenant{}
	for _, w := range witnesses {
		newest = max(newest, w.Mark)
		if !slices.ContainsFunc(p.Witnesses, func(listed api.RecoveryWitness) bool { return listed.Source == w.Source }) {
			p.Witnesses = append(p.Witnesses, api.RecoveryWitness{Source: w.Source, SeenAt: time.UnixMilli(w.Mark).UTC()})
		}
		for _, tenant := range w.Tenants {
			if p.served[tenant.ID].mark == 0 {
				p.served[tenant.ID] = servedTenant{tenant, w.Mark}
			}
		}
	}
	if p.lost, err = r.LostChanges(ctx, witnesses); err != nil {
		return p, 0, err
	}
	tenants, err := allTenants(ctx, r)
	if err != nil {
		return p, 0, err
	}
	byID := make(map[snapshot.TenantID]store.Tenant, len(tenants))
	for _, tenant := range tenants {
		byID[tenant.ID] = tenant
		if tenant.State == api.TenantDeleting {
			continue
		}
		if err := cmp.Or(p.planCredentials(ctx, r, tenant), p.planSettings(ctx, r, tenant)); err != nil {
			return p, 0, err
		}
	}
	err = cmp.Or(p.planJournaledObjects(ctx, r), s.planDatabases(ctx, r, &p, byID, evidence))
	p.planUnknownTenants(byID)
	return p, newest, err
}

func allTenants(ctx context.Context, r store.Reader) (all []store.Tenant, err error) {
	for page := (store.Page{Limit: api.MaxPageSize}); ; page.After = all[len(all)-1].Name {
		some, err := r.TenantPage(ctx, store.TenantFilter{Scope: store.Scope{All: true}}, page)
		all = append(all, some...)
		if err != nil || len(some) < page.Limit {
			return all, err
		}
	}
}
