package placement

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
)

func drawFleet(t *rapid.T) []Cluster {
	fleet := make([]Cluster, rapid.IntRange(1, 6).Draw(t, "clusters"))
	for i := range fleet {
		c := Cluster{
			Name: fmt.Sprint("c", i), Kind: snapshot.KindStandalone, Primaries: 1,
			NodeMemory: rapid.Int64Range(1, 4096).Draw(t, "node MiB") * mib,
			Databases:  rapid.SampledFrom([]int{1024, 16, 4, 2}).Draw(t, "databases"),
			MaxTenants: rapid.SampledFrom([]int{256, 8, 2, 0}).Draw(t, "max tenants"),
			Degraded:   rapid.Bool().Draw(t, "degraded"),
			Foreign:    rapid.SliceOfN(rapid.IntRange(1, 8), 0, 3).Draw(t, "foreign"),
		}
		if !rapid.Bool().Draw(t, "standalone") {
			c.Kind, c.Primaries = snapshot.KindCluster, rapid.IntRange(1, 200).Draw(t, "primaries")
		}
		fleet[i] = c
	}
	return fleet
}

// drawQuota favours the sizes at which a tenant only just fits, or does not.
func drawQuota(t *rapid.T, fleet []Cluster) int64 {
	var room int64
	for _, c := range fleet {
		if rapid.Bool().Draw(t, "count its room") {
			room += c.room()
		}
	}
	return max(mib, rapid.OneOf(
		rapid.Int64Range(mib, 1024*mib), rapid.Int64Range(room-mib, room+mib), rapid.Int64Range(room-1, room+1), rapid.Just[int64](MaxMemoryBytes),
	).Draw(t, "quota"))
}

// checkPlan commits a plan to the fleet, checking all that the package promises.
func checkPlan(t *rapid.T, fleet []Cluster, shares []Share, mode snapshot.Mode, quota int64) {
	partitions, reserved := 0, int64(0)
	for i, share := range shares {
		c := named(fleet, share.Cluster)
		if share.Partitions < 1 || c.Kind != KindFor(mode) || slices.Contains(clustersOf(shares[:i]), c.Name) {
			t.Fatalf("share %+v of %+v is on %+v", share, shares, *c)
		}
		if n := share.Database; n < snapshot.FirstTenantDatabase || n >= c.Databases || slices.Contains(c.Assigned, n) || slices.Contains(c.Foreign, n) {
			t.Fatalf("database %d is not free on %+v", n, *c)
		}
		commit(fleet, share, quota)
		if c.ReservedBytes > c.Capacity() || len(c.Assigned) > c.MaxTenants {
			t.Fatalf("%+v is overbooked: its capacity is %d", *c, c.Capacity())
		}
		partitions, reserved = partitions+share.Partitions, reserved+Reservation(quota, share.Partitions)
	}
	if partitions != keyhash.Partitions || reserved < quota || len(shares) > MaxClusters(mode) {
		t.Fatalf("%+v has %d partitions and reserves %d of %d", shares, partitions, reserved, quota)
	}
}

func checkRefusal(t *rapid.T, err error, quota int64) {
	if refusal, ok := errors.AsType[*Refusal](err); !ok || refusal.Shortfall < 1 || refusal.Shortfall > quota {
		t.Fatalf("a quota of %d was refused with: %v", quota, err)
	}
}

func TestChosenPlansNeverOverbookAndRefuseOnlyWhatCannotFit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		fleet := drawFleet(t)
		for range rapid.IntRange(1, 20).Draw(t, "tenants") {
			mode := rapid.SampledFrom([]snapshot.Mode{snapshot.ModeSharded, snapshot.ModeSingle}).Draw(t, "mode")
			quota := drawQuota(t, fleet)
			shares, err := Choose(fleet, mode, snapshot.Quota{MemoryBytes: quota})
			if err == nil {
				checkPlan(t, fleet, shares, mode, quota)
				continue
			}
			checkRefusal(t, err, quota)
			suitable := filter(fleet, func(c Cluster) bool { return c.Kind == KindFor(mode) })
			for _, subset := range subsets(suitable, MaxClusters(mode)) {
				if shares, spreadErr := Spread(subset, quota); spreadErr == nil {
					t.Fatalf("refused with %q, though %+v fits", err, shares)
				}
			}
		}
	})
}

func subsets(clusters []Cluster, most int) (all [][]Cluster) {
	for _, c := range clusters {
		for _, earlier := range all {
			if len(earlier) < most {
				all = append(all, slices.Concat(earlier, []Cluster{c}))
			}
		}
		all = append(all, []Cluster{c})
	}
	return all
}

func TestSpreadUsesEveryNamedClusterAndNeverOverbooks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		fleet := drawFleet(t)
		for i := range fleet {
			fleet[i].Kind, fleet[i].Databases, fleet[i].MaxTenants = snapshot.KindCluster, 16, 8
		}
		for range rapid.IntRange(1, 12).Draw(t, "tenants") {
			quota := drawQuota(t, fleet)
			shares, err := Spread(fleet, quota)
			if err != nil {
				checkRefusal(t, err, quota)
				continue
			}
			if len(shares) != len(fleet) {
				t.Fatalf("%+v leaves out some of %d clusters", shares, len(fleet))
			}
			checkPlan(t, fleet, shares, snapshot.ModeSharded, quota)
		}
	})
}

func TestRoomyClustersGetPartitionsInProportionToTheirPrimaries(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var fleet []Cluster
		for i, primaries := range rapid.SliceOfN(rapid.IntRange(1, 200), 1, snapshot.MaxClustersPerTenant).Draw(t, "primaries") {
			fleet = append(fleet, cluster(fmt.Sprint(i), primaries))
		}
		shares, err := Spread(fleet, 64*mib)
		if err != nil {
			t.Fatal(err)
		}
		for i, a := range shares {
			for j, b := range shares {
				if (a.Partitions-1)*fleet[j].Primaries > b.Partitions*fleet[i].Primaries {
					t.Fatalf("%d primaries got %d partitions, and %d got %d", fleet[i].Primaries, a.Partitions, fleet[j].Primaries, b.Partitions)
				}
			}
		}
	})
}
