package check

import (
	"cmp"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/placement"
)

// NewTenant returns the tenant that a request would create, apart from what placement chooses. Its error
// says what is wrong with the request, whatever the registry holds. The quota is as it is stored: see ShownQuota.
func NewTenant(n api.NewTenant) (api.Tenant, error) {
	var c Checker
	tenant := api.Tenant{Name: n.Name, Team: n.Team, Description: n.Description, Mode: n.Mode}
	c.Name("name", n.Name)
	if n.Name == "default" {
		c.Fail("name", "cannot be default, which clients send when they have no username")
	}
	c.Name("team", n.Team)
	c.Sentence("description", n.Description)
	OneOf(&c, "purpose", cmp.Or(n.Purpose, api.ForCache), api.ForCache, api.ForQueues)
	widest := cmp.Or(n.Mode, snapshot.ModeSharded)
	OneOf(&c, "mode", widest, snapshot.ModeSharded, snapshot.ModeSingle)
	if most := placement.MaxClusters(widest); len(n.Clusters) > most {
		c.Fail("clusters", "must name at most %d in mode %s", most, widest)
	}
	if Repeats(n.Clusters) {
		c.Fail("clusters", "must not name a cluster twice")
	}
	tenant.Quota, tenant.Policy = c.Quota(defaultQuota(), n.Quota), c.Policy(DefaultPolicy(), n.Policy)
	return tenant, c.Err()
}

// Preview is NewTenant after WithPurpose, with the quota as the API would show it.
func Preview(n api.NewTenant) (api.Tenant, error) {
	tenant, err := NewTenant(WithPurpose(n))
	tenant.Quota = ShownQuota(tenant.Quota)
	return tenant, err
}

// cacheBurstFactor is how many times its memory quota a cache may hold by borrowing.
const cacheBurstFactor = 2

// WithPurpose returns the request with the choices of its purpose, wherever it makes none itself.
func WithPurpose(n api.NewTenant) api.NewTenant {
	switch n.Purpose {
	case api.ForCache:
		n.Policy.Eviction = cmp.Or(n.Policy.Eviction, new(snapshot.EvictLRU))
		memory := *cmp.Or(n.Quota.MemoryBytes, new(defaultQuota().MemoryBytes))
		if *n.Policy.Eviction != snapshot.EvictNone && 0 < memory && memory <= placement.MaxMemoryBytes/cacheBurstFactor {
			n.Quota.BurstMemoryBytes = cmp.Or(n.Quota.BurstMemoryBytes, new(cacheBurstFactor*memory))
		}
	case api.ForQueues:
		n.Policy.Eviction = cmp.Or(n.Policy.Eviction, new(snapshot.EvictNone))
		if len(n.Clusters) == 0 { // Otherwise their kind decides.
			n.Mode = cmp.Or(n.Mode, snapshot.ModeSingle)
		}
	}
	return n
}
