package placement

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
)

const mib = 1 << 20

// cluster is empty, and holds about 334 MiB for each primary.
func cluster(name string, primaries int) Cluster {
	return Cluster{Name: name, Kind: snapshot.KindCluster, Primaries: primaries, NodeMemory: 512 * mib, Databases: 1024, MaxTenants: DefaultMaxTenants}
}

func with(c Cluster, change func(*Cluster)) Cluster {
	change(&c)
	return c
}

func named(fleet []Cluster, name string) *Cluster {
	return &fleet[slices.IndexFunc(fleet, func(c Cluster) bool { return c.Name == name })]
}

func commit(fleet []Cluster, share Share, quota int64) {
	c := named(fleet, share.Cluster)
	c.Assigned = append(c.Assigned, share.Database)
	c.ReservedBytes += Reservation(quota, share.Partitions)
}

func clustersOf(shares []Share) (names []string) {
	for _, share := range shares {
		names = append(names, share.Cluster)
	}
	return names
}

func TestCapacityLeavesRoomForBuffersOverheadAndSkew(t *testing.T) {
	// (0.85 × 512 MiB − 0.9 MB for each database in use) / 1.2 / 1.08, on each primary.
	c := cluster("a", 3)
	if got := c.Capacity(); got != 3*350_725_520 {
		t.Errorf("empty: got %d", got)
	}
	// Their slots' tables then take more than that allows for: (364.5 MB − 100 × 215 bytes × 16,384 / 3) / 1.1.
	c.Assigned = make([]int, 100)
	if got := c.Capacity(); got != 3*224_656_008 {
		t.Errorf("with 100 tenants: got %d", got)
	}
	c.NodeMemory = 64 * mib
	if got := c.Capacity(); got != 0 {
		t.Errorf("with more overhead than memory: got %d", got)
	}
}

func TestQuotasCanBookMostOfANode(t *testing.T) {
	for kind, least := range map[snapshot.Kind]float64{snapshot.KindStandalone: 0.70, snapshot.KindCluster: 0.62} {
		c := with(cluster("a", 3), func(c *Cluster) { c.Kind, c.Assigned = kind, make([]int, 24) })
		if part := float64(c.Capacity()) / float64(3*c.NodeMemory); part < least {
			t.Errorf("24 tenants can book %.3f of a node of kind %s", part, kind)
		}
	}
}

func TestChoice(t *testing.T) {
	degraded := func(c *Cluster) { c.Degraded = true }
	busy := func(c *Cluster) { c.ReservedOps = 10_000_000 }
	holding := func(bytes int64) func(*Cluster) { return func(c *Cluster) { c.ReservedBytes = bytes } }
	for name, c := range map[string]struct {
		fleet []Cluster
		quota int64
		want  string
	}{
		"the emptier cluster":                {[]Cluster{with(cluster("a", 3), holding(100*mib)), cluster("b", 3)}, 64 * mib, "[b]"},
		"rates break a tie":                  {[]Cluster{with(cluster("a", 3), busy), cluster("b", 3)}, 64 * mib, "[b]"},
		"rates do not outweigh memory":       {[]Cluster{with(cluster("a", 3), holding(200*mib)), with(cluster("b", 3), busy)}, 64 * mib, "[b]"},
		"a healthy cluster, though fuller":   {[]Cluster{with(cluster("a", 3), degraded), with(cluster("b", 3), holding(700*mib))}, 64 * mib, "[b]"},
		"a degraded cluster, if it must":     {[]Cluster{with(cluster("a", 3), degraded), with(cluster("b", 3), holding(1000*mib))}, 64 * mib, "[a]"},
		"a small tenant avoids a huge one":   {[]Cluster{cluster("a", 200), with(cluster("b", 3), holding(700*mib))}, 64 * mib, "[b]"},
		"a huge one, if there is no other":   {[]Cluster{cluster("a", 200)}, 64 * mib, "[a]"},
		"not one at max_tenants":             {[]Cluster{with(cluster("a", 3), func(c *Cluster) { c.MaxTenants = 0 }), cluster("b", 1)}, 64 * mib, "[b]"},
		"one cluster rather than several":    {[]Cluster{cluster("a", 1), cluster("b", 1), cluster("c", 2)}, 500 * mib, "[c]"},
		"the fewest that hold a big tenant":  {[]Cluster{cluster("a", 1), cluster("b", 3), cluster("c", 2)}, 1200 * mib, "[b c]"},
		"all of them, where that is the way": {[]Cluster{cluster("a", 1), cluster("b", 3), cluster("c", 2)}, 1900 * mib, "[b c a]"},
	} {
		shares, err := Choose(c.fleet, snapshot.ModeSharded, snapshot.Quota{MemoryBytes: c.quota, OpsPerSecond: 50_000})
		if got := fmt.Sprint(clustersOf(shares)); err != nil || got != c.want {
			t.Errorf("%s: got %s (error %v), want %s", name, got, err, c.want)
		}
	}
}

func TestTenantsFillClustersInProportionToTheirSize(t *testing.T) {
	fleet, quota := []Cluster{cluster("a", 3), cluster("b", 6), cluster("c", 3)}, snapshot.Quota{MemoryBytes: 32 * mib}
	for range 40 {
		shares, err := Choose(fleet, snapshot.ModeSharded, quota)
		if err != nil {
			t.Fatal(err)
		}
		commit(fleet, shares[0], quota.MemoryBytes)
	}
	if got := fmt.Sprint(len(fleet[0].Assigned), len(fleet[1].Assigned), len(fleet[2].Assigned)); got != "10 20 10" {
		t.Errorf("tenants on each: %s", got)
	}
}

func TestShortfallIsWhatTheQuotaMustLose(t *testing.T) {
	uneven := []Cluster{cluster("a", 3), with(cluster("b", 2), func(c *Cluster) { c.ReservedBytes = 100 * mib })}
	for words, place := range map[string]func(quota int64) error{
		"free on a: short by 1.0 GiB": func(quota int64) error {
			_, err := Choose(uneven[:1], snapshot.ModeSharded, snapshot.Quota{MemoryBytes: quota})
			return err
		},
		"free on a, b: short by": func(quota int64) error {
			_, err := Choose(uneven, snapshot.ModeSharded, snapshot.Quota{MemoryBytes: quota})
			return err
		},
		"free on b, a: short by": func(quota int64) error {
			_, err := Spread([]Cluster{uneven[1], uneven[0]}, quota)
			return err
		},
		"cluster b would have to reserve": func(quota int64) error { return Resize(uneven[1], 1, 1500, 200*mib, quota) },
	} {
		const asked = 2048 * mib
		err := place(asked)
		refusal, ok := errors.AsType[*Refusal](err)
		if !ok || !strings.Contains(err.Error(), words) {
			t.Fatalf("got %v, want %q", err, words)
		}
		for extra, fits := range []bool{true, false} {
			quota := asked - refusal.Shortfall + int64(extra)
			if err := place(quota); (err == nil) != fits {
				t.Errorf("after %q, a quota of %d: got %v", refusal, quota, err)
			}
		}
	}
}

func TestTenantSpansAtMost64Clusters(t *testing.T) {
	var fleet []Cluster
	for i := range 80 {
		fleet = append(fleet, cluster(fmt.Sprint(i), 1))
	}
	room := fleet[0].room()
	if shares, err := Choose(fleet, snapshot.ModeSharded, snapshot.Quota{MemoryBytes: 64 * room}); err != nil || len(shares) != 64 {
		t.Errorf("got %d shares (error %v)", len(shares), err)
	}
	if shares, err := Choose(fleet, snapshot.ModeSharded, snapshot.Quota{MemoryBytes: 65 * room}); err == nil {
		t.Errorf("got %d shares", len(shares))
	}
}

func TestLowestFreeDatabaseIsUsed(t *testing.T) {
	c := Cluster{Databases: 6, Assigned: []int{5, 2}, Foreign: []int{2, 0, 3}}
	if number, ok := c.FreeDatabase(); number != 4 || !ok {
		t.Errorf("got %d, %t", number, ok)
	}
	c.Assigned = append(c.Assigned, 4)
	if number, ok := c.FreeDatabase(); ok {
		t.Errorf("got %d of %d databases", number, c.Databases)
	}
}

func TestResizeNeedsRoomOnlyForThisClustersPartOfTheGrowth(t *testing.T) {
	const half = keyhash.Partitions / 2
	c := cluster("a", 1)
	c.ReservedBytes = c.Capacity() - 10*mib
	if err := Resize(c, 1, half, 100*mib, 120*mib); err != nil {
		t.Error(err)
	}
	if refusal, ok := errors.AsType[*Refusal](Resize(c, 1, half, 100*mib, 122*mib)); !ok || refusal.Shortfall != 2*mib {
		t.Errorf("got %v", refusal)
	}
	c.NodeMemory /= 2
	if err := Resize(c, 1, half, 100*mib, 99*mib); err != nil {
		t.Errorf("shrinking on an overfull cluster: %v", err)
	}
}

func TestExtraDatabasesLeaveRoomForNewTenantsAndForReservedMemory(t *testing.T) {
	fill := func(c Cluster) (added int) {
		for ; ; added++ {
			if _, err := c.AddExtra(); err != nil {
				if _, free := c.FreeDatabase(); !free {
					t.Errorf("%s has no number left for a new tenant", c.Name)
				}
				return added
			}
		}
	}
	standalone := with(cluster("standalone", 1), func(c *Cluster) { c.Kind = snapshot.KindStandalone })
	if added := fill(standalone); added != 1024-snapshot.FirstTenantDatabase-DefaultMaxTenants {
		t.Errorf("a standalone cluster takes %d", added)
	}
	// They may take (1.08 - 1) / 1.08 of the 454.5 MB that is for data, at 0.9 MB each.
	if added := fill(with(cluster("booked", 3), func(c *Cluster) { c.ReservedBytes = c.capacity(0) })); added != 37 {
		t.Errorf("a cluster that is fully booked takes %d", added)
	}
}
