package snapshot

import (
	"fmt"
	"slices"
	"time"
)

// A gateway follows the registry by long polling:
//
//	GET FeedPath?gateway=ID&applied=VERSION&name=NAME&pool=POOL&changes=true
//	Authorization: Bearer GATEWAY-TOKEN
//
// tenantd answers 200 with an Update as soon as its version differs from
// VERSION, or 304 after FeedHold. VERSION is 0 until the gateway has applied a
// snapshot. Each poll is also the gateway's word that it is connected and
// serves VERSION, which is what a write to the registry waits for. ID is
// chosen by the gateway and differs for every process. The rest is optional. NAME
// tells people where it runs. The Update has only the tenants of POOL, which is
// DefaultPool if not given, and is a whole snapshot unless changes is true.
const (
	FeedPath         = "/internal/v1/snapshot"
	FeedGatewayParam = "gateway"
	FeedAppliedParam = "applied"
	FeedNameParam    = "name"
	FeedPoolParam    = "pool"
	FeedChangesParam = "changes"
	FeedHold         = 20 * time.Second
)

// DefaultPool is the pool of gateways that every registry has.
const DefaultPool = "default"

// Update is a whole snapshot or, where Since is not 0, what has changed since that
// version: the clusters and tenants that are new or other, and all the faults.
type Update struct {
	Snapshot
	Changes
}

// Changes is the part of an Update that a whole snapshot lacks.
type Changes struct {
	Since int64 `json:"since,omitempty"`
	// These may also name what the earlier snapshot did not have.
	GoneClusters []string   `json:"gone_clusters,omitempty"`
	GoneTenants  []TenantID `json:"gone_tenants,omitempty"`
}

// After returns the snapshot that the update makes of an earlier one, which may be
// nil and is left as it is.
func (u *Update) After(earlier *Snapshot) (*Snapshot, error) {
	next := u.Snapshot
	if u.Since == 0 {
		return &next, nil
	}
	if earlier == nil || earlier.Version != u.Since {
		return nil, fmt.Errorf("the changes are to version %d, which is not the one applied", u.Since)
	}
	next.Clusters = merge(earlier.Clusters, u.Clusters, u.GoneClusters, func(c *Cluster) string { return c.Name })
	next.Tenants = merge(earlier.Tenants, u.Tenants, u.GoneTenants, func(t *Tenant) TenantID { return t.ID })
	return &next, nil
}

func merge[T any, K comparable](earlier, changed []T, gone []K, key func(*T) K) []T {
	dropped := make(map[K]bool, len(changed)+len(gone))
	for i := range changed {
		dropped[key(&changed[i])] = true
	}
	for _, k := range gone {
		dropped[k] = true
	}
	kept := make([]T, 0, len(earlier)+len(changed))
	for i := range earlier {
		if !dropped[key(&earlier[i])] {
			kept = append(kept, earlier[i])
		}
	}
	return slices.Clip(append(kept, changed...))
}
