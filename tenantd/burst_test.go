package tenantd_test

import (
	"fmt"
	"net/http"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

// setQuota patches the parts of a quota that are not zero.
func (d *daemon) setQuota(name string, quota api.QuotaPatch) (tenant api.Tenant) {
	d.t.Helper()
	d.must(http.MethodPatch, "/v1/tenants/"+name, map[string]any{"quota": quota}, &tenant)
	return tenant
}

func TestBurstFollowsTheMemoryQuotaUnlessItIsAbove(t *testing.T) {
	t.Parallel()
	d := start(t, usualPace(), solo(t, devstack.ClusterOptions{}))
	d.must(http.MethodPatch, "/v1/teams/"+team, map[string]any{"budget": map[string]any{"memory_bytes": 32 * mib}}, nil)
	cart := sized(single("cart"), 8*mib)
	cart.Quota.BurstMemoryBytes = new(int64(1024 * mib))
	devtest.Equal(t, "a burst beyond the budget", d.create(cart).Quota.BurstMemoryBytes, 1024*mib)
	conn, revision := d.postgres(), ""
	for _, c := range []struct{ memory, burst, shown, served int64 }{
		{0, 16, 16, 16},
		{4, 0, 16, 16},
		{16, 0, 16, 0},
		{8, 0, 8, 0},
		{4, 8, 8, 8},
		{20, 0, 20, 0},
		{2, 0, 2, 0},
		{0, 3, 3, 3},
		{0, 2, 2, 0},
	} {
		var quota api.QuotaPatch // A 0 in the table leaves the field out.
		if c.memory != 0 {
			quota.MemoryBytes = new(c.memory * mib)
		}
		if c.burst != 0 {
			quota.BurstMemoryBytes = new(c.burst * mib)
		}
		tenant := d.setQuota("cart", quota)
		devtest.Equal(t, fmt.Sprint("the API's burst after ", c), tenant.Quota.BurstMemoryBytes, c.shown*mib)
		devtest.Equal(t, fmt.Sprint("the gateways' burst after ", c), d.served("cart").Quota.BurstMemoryBytes, c.served*mib)
		devtest.Equal(t, "whether the revision stayed", tenant.Revision == revision, false)
		d.awaitRow(conn, `SELECT (max(version) = (SELECT mark FROM registry))::text FROM journal WHERE subject LIKE 'settings/%'`, "true")
		revision = tenant.Revision
	}
	for _, burst := range []int64{-1, 0, mib, 1 << 62} {
		d.refuses(http.MethodPatch, "/v1/tenants/cart", map[string]any{"quota": map[string]any{"burst_memory_bytes": burst}},
			http.StatusUnprocessableEntity, "quota.burst_memory_bytes", "from the memory quota of 2MiB")
	}

	// An older tenantd raises the quota and leaves the burst behind.
	d.sql(conn, `UPDATE tenants SET burst_memory_bytes = $1, memory_bytes = $2`, 4*mib, 8*mib)
	devtest.Equal(t, "the burst after the quota came down again", d.setQuota("cart", api.QuotaPatch{MemoryBytes: new(int64(2 * mib))}).Quota.BurstMemoryBytes, 2*mib)
}
