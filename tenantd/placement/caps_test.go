package placement

import (
	"errors"
	"math"
	"testing"

	"pgregory.net/rapid"

	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
)

func TestAFullClusterLeavesEachTenantItsSkew(t *testing.T) {
	c := cluster("a", 3)
	c.Assigned = []int{1, 2}
	c.ReservedBytes = c.Capacity()
	if got := c.Headroom(); math.Abs(got-skew) > 1e-6 {
		t.Errorf("the headroom is %v", got)
	}
	if c.NodeMemory = mib; c.Headroom() <= 0 {
		t.Errorf("with no usable memory the headroom is %v, which means no cap", c.Headroom())
	}
}

func TestARaiseLiftsTheTenantsOwnCap(t *testing.T) {
	c := cluster("a", 3)
	c.Assigned, c.ReservedBytes = []int{1, 2}, 600*mib
	c.NodeUsages = []NodeUsage{{Tenant: 1, QuotaBytes: 300 * mib, Partitions: keyhash.Partitions, FullestBytes: 220 * mib}}
	if err := Resize(c, 1, keyhash.Partitions, 300*mib, 500*mib); err != nil {
		t.Errorf("the tenant that is above its cap: %v", err)
	}
	if err := Resize(c, 2, keyhash.Partitions, 300*mib, 500*mib); err == nil {
		t.Error("its neighbour was given the same memory")
	}
}

func TestShortfallsAreExactWithTenantsAboveTheirCaps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := cluster("a", rapid.IntRange(1, 8).Draw(t, "primaries"))
		for i := range rapid.IntRange(1, 4).Draw(t, "tenants") {
			quota := rapid.Int64Range(mib, 60*mib*int64(c.Primaries)).Draw(t, "quota")
			c.Assigned, c.ReservedBytes = append(c.Assigned, i+1), c.ReservedBytes+quota
			c.NodeUsages = append(c.NodeUsages, NodeUsage{snapshot.TenantID(i), quota, keyhash.Partitions, rapid.Int64Range(0, quota).Draw(t, "fullest")})
		}
		from := c.NodeUsages[0].QuotaBytes
		for least, try := range map[int64]func(int64) error{
			0:    func(quota int64) error { _, err := Spread([]Cluster{c}, quota); return err },
			from: func(quota int64) error { return Resize(c, 0, keyhash.Partitions, from, quota) },
		} {
			quota := c.Capacity() + 1
			refusal, ok := errors.AsType[*Refusal](try(quota))
			if !ok {
				t.Fatalf("%d bytes fit on %+v", quota, c)
			}
			most := quota - refusal.Shortfall
			if most < least || most > least && try(most) != nil || try(most+1) == nil {
				t.Fatalf("%d is not the most that fits on %+v", most, c)
			}
		}
	})
}
