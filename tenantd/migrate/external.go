package migrate

import (
	"context"
	"fmt"

	"example.com/leasehold/internal/units"
)

// checkSize fails for a tenant that is on its way from an external cluster, where its
// quota is not enforced, with more than has been reserved for it.
func (d *driver) checkSize(ctx context.Context) error {
	if leader, _ := d.Sides(); !d.cluster(leader.Partitions[0].Cluster).External {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	totals, err := d.Store.Totals(ctx, d.Tenant)
	switch used, quota := totals.Memory.Bytes, d.tenant.Quota.MemoryBytes; {
	case err != nil:
		return err
	case totals.Memory.MeasuredAt.IsZero():
		return waiting("no gateway has measured the tenant's memory yet")
	case used > quota:
		return waiting(fmt.Sprintf("the tenant holds %s, which is over its memory quota of %s; raise the quota, or keys would be evicted",
			units.Size(used), units.Size(quota)))
	}
	return nil
}

// spareExternal fails, for good, where a scan would delete much of an external follower.
// The leader has then most likely lost a node's data, of which that has the only copy.
func (d *driver) spareExternal(ctx context.Context) error {
	const leastLost, lostOneIn = 100, 4
	if _, follower := d.Sides(); !d.cluster(follower.Partitions[0].Cluster).External {
		return nil
	}
	kept, there, err := d.leg.Stored(ctx)
	if lost := there - kept; err != nil || lost < leastLost || lost < there/lostOneIn {
		return err
	}
	progress := d.Progress
	progress.Spared = fmt.Sprintf("the new clusters had %d keys when the external one had %d, so they may have lost data. "+
		"The external cluster is left as it was then, and there is no rollback; to go back to it, delete the tenant and adopt it again", kept, there)
	if err := d.Store.ReportProgress(ctx, d.lease, progress); err != nil {
		return err
	}
	d.Progress = progress
	return waiting(progress.Spared)
}
