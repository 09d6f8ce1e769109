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

// Platform works out tenants' health from one Evidence. It does not change after New.
type Platform struct {
	now       time.Time
	clusters  map[string]store.Cluster
	incidents map[string][]incident // by cluster
	pools     map[string]*pool
	faults    []store.Fault
}

// New finds the problems of the clusters and pools in the evidence.
func New(e Evidence) *Platform {
	p := &Platform{
		now: e.Now, clusters: map[string]store.Cluster{}, incidents: map[string][]incident{}, pools: pools(e.Gateways),
		faults: filter(e.Faults, func(f store.Fault) bool { return f.ExpiresAt.After(e.Now) }),
	}
	for _, c := range e.Clusters {
		p.clusters[c.Name], p.incidents[c.Name] = c, clusterIncidents(c)
	}
	return p
}

// Cluster returns a cluster's health, from what tenantd has seen of its nodes.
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

// Tenant returns a tenant's health. Unless admin is true, its reasons name no node and no gateway.
func (p *Platform) Tenant(t *store.HealthInput, admin bool) api.Health {
	switch {
	case t.State == api.TenantCreating:
		return downBecause(api.TroubleInactive, "The tenant is still being created.", "Wait. That takes a moment, unless a node is down.")
	case t.State != api.TenantActive:
		return downBecause(api.TroubleInactive, "The tenant is being deleted.", "Wait. It goes once every node has been wiped.")
	case t.Suspended != "":
		return downBecause(api.TroubleSuspended, "An admin has suspended the tenant, so no client can sign in: "+t.Suspended,
			"An admin can resume it in its settings.")
	}
	reasons := slices.Concat(p.clusterReasons(t, admin), p.poolReasons(t, admin))
	for _, f := range p.faults {
		if r, applies := p.faultReason(f, t, admin); applies {
			reasons = append(reasons, r)
		}
	}
	// Errors in the tenant's traffic are not listed if a reason above already explains them.
	explained := map[api.Trouble]bool{}
	for _, r := range reasons {
		explained[r.Kind] = true
		if slices.Contains([]api.Trouble{api.TroubleShardLost, api.TroubleFailingOver, api.TroubleNodeUnmanaged, api.TroubleNodeUnreachable}, r.Kind) {
			explained[kindOf(usage.NodeDown)], explained[kindOf(usage.Timeout)] = true, true
		}
	}
	return fromReasons(append(reasons, filter(trafficReasons(t), func(r api.Reason) bool { return !explained[r.Kind] })...))
}

func downBecause(kind api.Trouble, cause, remedy string) api.Health {
	return fromReasons([]api.Reason{{Kind: kind, Status: api.HealthDown, Cause: cause, Remedy: remedy}})
}

func (p *Platform) clusterReasons(t *store.HealthInput, admin bool) []api.Reason {
	byCluster := make([][]incident, len(t.Clusters))
	for at, name := range t.Clusters {
		byCluster[at] = filter(p.incidents[name], incident.affectsTenants)
		for _, pool := range t.Pools {
			if i, found := p.pool(pool).unreachableIncident(p.clusters[name]); found {
				if len(t.Pools) > 1 {
					i.tenantStatus = api.HealthDegraded
				}
				byCluster[at] = append(byCluster[at], i)
			}
		}
	}
	// tenantd may be cut off from nodes that gateways still reach. A tenant whose reads are answered is not down.
	answered := t.Recent.Hits+t.Recent.Misses > 0 && t.Recent.Errors[usage.NodeDown]+t.Recent.Errors[usage.Timeout] == 0
	return tenantReasons(byCluster, allDown(byCluster) && !answered, admin)
}

func (p *Platform) poolReasons(t *store.HealthInput, admin bool) []api.Reason {
	byPool := make([][]incident, len(t.Pools))
	for at, name := range t.Pools {
		pool := p.pool(name)
		byPool[at] = filter(pool.incidents(p.now), incident.affectsTenants)
		if i, found := pool.unservedIncident(t.ID); found {
			byPool[at] = append(byPool[at], i)
		}
	}
	return tenantReasons(byPool, allDown(byPool), admin)
}

// allDown takes the incidents of each of a tenant's clusters, or of each of its pools, and reports whether every one is down.
func allDown(groups [][]incident) bool {
	for _, incidents := range groups {
		if !slices.ContainsFunc(incidents, func(i incident) bool { return i.tenantStatus == api.HealthDown }) {
			return false
		}
	}
	return true
}

// tenantReasons turns incidents into a tenant's reasons. Unless the tenant is down, each reason only makes it degraded.
func tenantReasons(groups [][]incident, down, admin bool) (reasons []api.Reason) {
	for _, i := range slices.Concat(groups...) {
		r := i.forTenant(admin)
		if !down {
			r.Status = api.HealthDegraded
		}
		reasons = append(reasons, r)
	}
	return reasons
}

// Migration returns why a migration needs an admin, if it does. This does not affect the tenant's health, since the tenant
// is served meanwhile.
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
