package tenantd_test

import (
	"fmt"
	"math"
	"net/http"
	"regexp"
	"strconv"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd"
	"example.com/leasehold/tenantd/api"
)

func TestHeadroomFollowsReservationsAndTheNodesMemory(t *testing.T) {
	t.Parallel()
	c := solo(t, devstack.ClusterOptions{})
	d := start(t, tenantd.Config{}, c)
	check := func(memory, tenants, reserved float64) error {
		want := (0.85*memory*mib - (tenants+2)*10_000) / 1.2 / (reserved * mib)
		if got := d.snapshot().Clusters[0].Headroom; math.Abs(got-want) > 1e-9 {
			return fmt.Errorf("the headroom is %v, want %v", got, want)
		}
		return nil
	}
	d.create(sized(single("a"), 10*mib))
	devtest.Check(t, check(512, 1, 10))
	d.create(sized(single("b"), 30*mib))
	devtest.Check(t, check(512, 2, 40))
	run(t, c.Nodes()[0], 0, "CONFIG", "SET", "maxmemory", "256mb")
	devtest.Eventually(t, func() error { return check(256, 2, 40) })
	d.remove("a", "deleted")
	devtest.Eventually(t, func() error { return check(256, 1, 30) })
	d.remove("b", "deleted")
	devtest.Eventually(t, func() error {
		if got := d.snapshot().Clusters[0].Headroom; got != 0 {
			return fmt.Errorf("an empty cluster's headroom is %v", got)
		}
		return nil
	})
}

func TestUseAboveAShrunkenCapCountsAsReserved(t *testing.T) {
	d := start(t, tenantd.Config{}, alpha(t))
	id := d.create(sized(sharded("skewed"), 240*mib)).ID
	hold := func(bytes int64) {
		d.report("g", usage.Tenant{ID: id, Memory: &usage.Memory{MeasuredAt: time.Now(), Fullest: []usage.NodeUse{{Cluster: "alpha", Bytes: bytes}}}})
	}
	hold(240 * mib)
	_, err := d.CreateTenant(t.Context(), sized(sharded("next"), 500*mib))
	found := regexp.MustCompile(`above the caps.*\((\d+) bytes\)`).FindStringSubmatch(fmt.Sprint(err))
	if api.Status(err) != http.StatusConflict || found == nil {
		t.Fatalf("got %v", err)
	}
	shortfall, err := strconv.ParseInt(found[1], 10, 64)
	devtest.Check(t, err)
	d.refuses(http.MethodPost, "/v1/tenants", sized(sharded("next"), 500*mib-shortfall+1), http.StatusConflict, "(1 bytes)")
	d.create(sized(sharded("next"), 500*mib-shortfall))

	raise := api.TenantPatch{Quota: api.QuotaPatch{MemoryBytes: new(int64(500 * mib))}}
	d.refuses(http.MethodPatch, "/v1/tenants/next", raise, http.StatusConflict, "above the caps", found[1])
	hold(80 * mib)
	d.must(http.MethodPatch, "/v1/tenants/next", raise, nil)
}
