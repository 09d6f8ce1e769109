package migrate

import (
	"context"
	"fmt"

	"example.com/leasehold/internal/units"
)

// checkSize fails if the tenant holds more memory than the follower has reserved for it. That can happen
// while it has yet to give borrowed memory back, and on an external cluster, where its quota is not enforced.
func (d *driver) checkSize(ctx context.Context) error {
	leader, _ := d.Sides()
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	totals, err := d.Store.Totals(ctx, d.Tenant)
	switch used, quota := totals.Memory.Bytes, d.tenant.Quota.MemoryBytes; {
	case err != nil:
		return err
	case totals.Memory.BorrowedBytes > 0:
		return startupWaitError(fmt.Sprintf("gateways are taking back the %s that the tenant has borrowed", units.Size(totals.Memory.BorrowedBytes)))
	case !d.cluster(leader.Partitions[0].Cluster).External:
		// Gateways enforce the quota there.
	case totals.Memory.MeasuredAt.IsZero():
		return startupWaitError("no gateway has measured the tenant's memory yet")
	case used > quota:
		return waitError(fmt.Sprintf("the tenant holds %s, which is over its memory quota of %s; raise the quota, or keys would be evicted",
			units.Size(used), units.Size(quota)))
	}
	return nil
}
