package health

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
)

// TenantHealth is a tenant's name and health.
type TenantHealth struct {
	Name string
	api.Health
}

// Reasons returns the problems of all clusters and pools, for admins, including those that affect no tenant. It leaves out
// a pool without gateways, which is a problem only if the pool has tenants.
func (p *Platform) Reasons() (reasons []api.Reason) {
	var incidents []incident
	for _, name := range slices.Sorted(maps.Keys(p.incidents)) {
		incidents = append(incidents, p.incidents[name]...)
	}
	for _, name := range slices.Sorted(maps.Keys(p.pools)) {
		incidents = append(incidents, filter(p.pools[name].incidents(p.now), func(i incident) bool { return i.Kind != api.TroubleNoGateway })...)
	}
	for _, i := range incidents {
		reasons = append(reasons, i.Reason)
	}
	return reasons
}

// Summarise groups tenants by their reasons, the worst and most widespread first. others are further reasons to list,
// whether or not a tenant has them.
func Summarise(now time.Time, tenants []TenantHealth, others []api.Reason) api.Overview {
	o := api.Overview{Status: api.HealthOK, CheckedAt: now.UTC(), Problems: []api.Problem{}}
	type identity struct {
		kind    api.Trouble
		subject string
	}
	places := map[identity]int{}
	problem := func(r api.Reason) *api.Problem {
		place, found := places[identity{r.Kind, r.Subject}]
		if !found {
			place, places[identity{r.Kind, r.Subject}] = len(o.Problems), len(o.Problems)
			o.Problems = append(o.Problems, api.Problem{Reason: r, Tenants: []string{}})
		}
		p := &o.Problems[place]
		p.Status, o.Status = worse(p.Status, r.Status), worse(o.Status, r.Status)
		return p
	}
	for _, r := range others {
		problem(r)
	}
	counts := map[api.HealthStatus]*int{
		api.HealthOK: &o.Tenants.OK, api.HealthLimited: &o.Tenants.Limited, api.HealthDegraded: &o.Tenants.Degraded, api.HealthDown: &o.Tenants.Down,
	}
	for _, t := range tenants {
		*counts[t.Status]++
		for _, r := range t.Reasons {
			p := problem(r)
			if len(p.Tenants) > 0 && p.Tenants[len(p.Tenants)-1] == t.Name {
				continue // The tenant has this reason once for each of two pools.
			}
			p.Tenants = append(p.Tenants, t.Name)
			if r.Subject == "" && r.Cause != p.Cause {
				p.Cause, p.Remedy = commonText(r)
			}
		}
	}
	slices.SortStableFunc(o.Problems, func(a, b api.Problem) int {
		return cmp.Or(worstFirst(a.Status, b.Status), len(b.Tenants)-len(a.Tenants))
	})
	return o
}

// commonText returns a cause and a remedy that are true of every tenant with a reason of this kind.
func commonText(r api.Reason) (cause, remedy string) {
	for i := range len(usage.ByReason{}) {
		if reason := usage.Reason(i); kindOf(reason) == r.Kind {
			return Describe(reason)
		}
	}
	if r.Kind == api.TroubleSuspended {
		return "An admin has suspended these tenants, so no client can sign in.", "An admin can resume each in its settings."
	}
	return "These tenants are being created or deleted.", "Wait. That takes a moment, unless a node is down."
}
