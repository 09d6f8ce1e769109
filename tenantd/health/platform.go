package health

import (
	"fmt"
	"slices"
	"time"

	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/store"
)

// Evidence is what is known of the platform at one moment.
type Evidence struct {
	Now      time.Time
	Clusters []store.Cluster
	Gateways []store.Gateway
	Faults   []store.Fault
}

// Platform judges by some Evidence. It never changes.
type Platform struct {
	now       time.Time
	clusters  map[string]store.Cluster
	incidents map[string][]incident // by cluster
	pools     map[string]*pool
	faults    []store.Fault
}

// New returns the Platform of which there is this evidence.
func New(e Evidence) *Platform {
	p := &Platform{
		now: e.Now, clusters: map[string]store.Cluster{}, incidents: map[string][]incident{}, pools: pools(e.Gateways),
		faults: where(e.Faults, func(f store.Fault) bool { return f.ExpiresAt.After(e.Now) }),
	}
	for _, c := range e.Clusters {
		p.clusters[c.Name], p.incidents[c.Name] = c, clusterIncidents(c)
	}
	return p
}

// Cluster judges a cluster by what tenantd has seen of its nodes.
func Cluster(c store.Cluster) api.Health {
	var reasons []api.Reason
	for _, i := range clusterIncidents(c) {
		reasons = append(reasons, i.Reason)
	}
	return fromReasons(reasons)
}

func (p *Platform) pool(name string) *pool {
	if found := p.pools[name]; found != nil {
		return found
	}
	return &pool{name: name}
}

// Tenant judges a tenant. Unless for an admin, its reasons name no node and no gateway.
func (p *Platform) Tenant(t *store.Vitals, admin bool) api.Health {
	switch {
	case t.State == api.TenantCreating:
		return fromReasons([]api.Reason{{Kind: api.TroubleInactive, Status: api.HealthDown, Cause: "The tenant is still being created.", Remedy: "Wait. That takes a moment, unless a node is down."}})
	case t.State != api.TenantActive:
		return fromReasons([]api.Reason{{Kind: api.TroubleInactive, Status: api.HealthDown, Cause: "The tenant is being deleted.", Remedy: "Wait. It goes once every node has been wiped."}})
	case t.Suspended != "":
		return fromReasons([]api.Reason{{Kind: api.TroubleSuspended, Status: api.HealthDown, Cause: "An admin has suspended the tenant, so no client can sign in: " + t.Suspended, Remedy: "An admin can resume it in its settings."}})
	}
	reasons := slices.Concat(p.clusterReasons(t, admin), p.poolReasons(t, admin))
	for _, f := range p.faults {
		if r, applies := p.faultReason(f, t, admin); applies {
			reasons = append(reasons, r)
		}
	}
	// Errors whose origin has been named are not a reason of their own.
	explained := map[api.Trouble]bool{}
	for _, r := range reasons {
		explained[r.Kind] = true
		if slices.Contains([]api.Trouble{api.TroubleShardLost, api.TroubleFailingOver, api.TroubleNodeUnreachable}, r.Kind) {
			explained[kindOf(usage.NodeDown)], explained[kindOf(usage.Timeout)] = true, true
		}
	}
	return fromReasons(append(reasons, where(trafficReasons(t), func(r api.Reason) bool { return !explained[r.Kind] })...))
}

func (p *Platform) clusterReasons(t *store.Vitals, admin bool) (reasons []api.Reason) {
	// tenantd may be cut off from nodes that gateways still reach.
	answered := t.Recent.Hits+t.Recent.Misses > 0 && t.Recent.Errors[usage.NodeDown]+t.Recent.Errors[usage.Timeout] == 0
	down := 0
	for _, name := range t.Clusters {
		incidents := where(p.incidents[name], func(i incident) bool { return !i.harmless() })
		for _, pool := range t.Pools {
			if i, found := p.pool(pool).cutOff(p.clusters[name]); found {
				if len(t.Pools) > 1 {
					i.harm = api.HealthDegraded
				}
				incidents = append(incidents, i)
			}
		}
		if slices.ContainsFunc(incidents, func(i incident) bool { return i.harm == api.HealthDown }) {
			down++
		}
		for _, i := range incidents {
			reasons = append(reasons, i.forTenant(admin))
		}
	}
	return degradedUnlessAllDown(reasons, down == len(t.Clusters) && !answered)
}

func (p *Platform) poolReasons(t *store.Vitals, admin bool) (reasons []api.Reason) {
	down := 0
	for _, name := range t.Pools {
		pool := p.pool(name)
		incidents := where(pool.incidents(p.now), func(i incident) bool { return !i.harmless() })
		if i, found := pool.unserved(t.ID); found {
			incidents = append(incidents, i)
		}
		if slices.ContainsFunc(incidents, func(i incident) bool { return i.harm == api.HealthDown }) {
			down++
		}
		for _, i := range incidents {
			reasons = append(reasons, i.forTenant(admin))
		}
	}
	return degradedUnlessAllDown(reasons, down == len(t.Pools))
}

// degradedUnlessAllDown makes reasons Degraded at worst, unless all of a tenant's clusters, or all of its pools, are down.
func degradedUnlessAllDown(reasons []api.Reason, allDown bool) []api.Reason {
	for i := range reasons {
		if !allDown {
			reasons[i].Status = api.HealthDegraded
		}
	}
	return reasons
}

// Migration returns why a migration needs an admin, if it does. Its tenant is served meanwhile.
func Migration(m store.Migration) (r api.Reason, stuck bool) {
	r = api.Reason{Kind: api.TroubleMigrationStuck, Status: api.HealthDegraded, Subject: "migration/" + m.ID}
	switch {
	case m.Progress.Problem != "":
		r.Cause, r.Remedy = fmt.Sprintf("The migration of tenant %s is held up: %s.", m.TenantName, m.Progress.Problem), "Mend that, or cancel it or roll it back."
	case m.Overdue() || m.Paused:
		r.Cause, r.Remedy = fmt.Sprintf("The migration of tenant %s is overdue, and holds room on both sides.", m.TenantName), "Take its next step, or cancel it."
	}
	return r, r.Cause != ""
}
