package check

import (
	"cmp"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/placement"
)

// NewTenant returns the tenant that a request would create, apart from what placement chooses, and what is wrong with the
// request. The quota is in its stored form: see ShownQuota.
func NewTenant(request api.NewTenant) (api.Tenant, error) {
	var c Checker
	tenant := api.Tenant{Name: request.Name, Team: request.Team, Description: request.Description, Mode: request.Mode}
	c.Name("name", request.Name)
	if request.Name == "default" {
		c.Fail("name", "cannot be default, which clients send when they have no username")
	}
	c.Name("team", request.Team)
	c.Sentence("description", request.Description)
	OneOf(&c, "purpose", cmp.Or(request.Purpose, api.ForCache), api.ForCache, api.ForQueues)
	widest := cmp.Or(request.Mode, snapshot.ModeSharded)
	OneOf(&c, "mode", widest, snapshot.ModeSharded, snapshot.ModeSingle)
	if most := placement.MaxClusters(widest); len(request.Clusters) > most {
		c.Fail("clusters", "must name at most %d in mode %s", most, widest)
	}
	if Repeats(request.Clusters) {
		c.Fail("clusters", "must not name a cluster twice")
	}
	tenant.Quota, tenant.Policy = c.Quota(defaultQuota(), request.Quota), c.Policy(DefaultPolicy(), request.Policy)
	return tenant, c.Err()
}

// Preview is NewTenant after WithPurpose, with the quota as the API would show it.
func Preview(request api.NewTenant) (api.Tenant, error) {
	tenant, err := NewTenant(WithPurpose(request))
	tenant.Quota = ShownQuota(tenant.Quota)
	return tenant, err
}

// cacheBurstFactor is how many times its memory quota a cache may hold by borrowing.
const cacheBurstFactor = 2

// WithPurpose returns a request with the defaults of its purpose filled in, for each setting that it leaves out.
func WithPurpose(request api.NewTenant) api.NewTenant {
	switch request.Purpose {
	case api.ForCache:
		request.Policy.Eviction = cmp.Or(request.Policy.Eviction, new(snapshot.EvictLRU))
		memory := *cmp.Or(request.Quota.MemoryBytes, new(defaultQuota().MemoryBytes))
		if *request.Policy.Eviction != snapshot.EvictNone && 0 < memory && memory <= placement.MaxMemoryBytes/cacheBurstFactor {
			request.Quota.BurstMemoryBytes = cmp.Or(request.Quota.BurstMemoryBytes, new(cacheBurstFactor*memory))
		}
	case api.ForQueues:
		request.Policy.Eviction = cmp.Or(request.Policy.Eviction, new(snapshot.EvictNone))
		if len(request.Clusters) == 0 { // If clusters are named, their kind decides the mode.
			request.Mode = cmp.Or(request.Mode, snapshot.ModeSingle)
		}
	}
	return request
}
