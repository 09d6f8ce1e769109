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

// drawPlaced returns clusters, and tenants that placement has put on some of them.
func drawPlaced(t *rapid.T) (clusters []Cluster, tenants []Tenant) {
	for i := range rapid.IntRange(2, 5).Draw(t, "clusters") {
		clusters = append(clusters, Cluster{
			Name: fmt.Sprint("c", i), Kind: snapshot.KindCluster, Primaries: rapid.IntRange(1, 6).Draw(t, "primaries"),
			NodeMemory: 1 << 30, Databases: 1024, MaxTenants: DefaultMaxTenants,
		})
	}
	for i := range rapid.IntRange(1, 12).Draw(t, "tenants") {
		quota := rapid.Int64Range(1<<20, 1<<30).Draw(t, "quota")
		shares, err := Spread(clusters[:rapid.IntRange(1, 2).Draw(t, "width")], quota)
		if err != nil {
			continue
		}
		tenant := Tenant{Name: fmt.Sprint("t", i), Mode: snapshot.ModeSharded, Home: "c0", QuotaBytes: quota, UsedBytes: rapid.Int64Range(0, quota).Draw(t, "used")}
		for j, share := range shares {
			tenant.Partitions = append(tenant.Partitions, snapshot.Run{Cluster: share.Cluster, Count: share.Partitions})
			clusters[j].ReservedBytes, clusters[j].Assigned = clusters[j].ReservedBytes+Reservation(quota, share.Partitions), append(clusters[j].Assigned, share.Database)
		}
		tenants = append(tenants, tenant)
	}
	return clusters, tenants
}

func TestReshapingMovesNoMorePartitionsThanTheSharesNeed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		clusters, tenants := drawPlaced(t)
		to := filter(clusters, func(Cluster) bool { return rapid.Bool().Draw(t, "chosen") })
		for _, tenant := range tenants {
			shares, table, err := Reshape(tenant, to, tenant.QuotaBytes)
			if _, refused := errors.AsType[*Refusal](err); refused {
				continue
			}
			needed := 0
			for i, share := range shares {
				gained := max(0, share.Partitions-tenant.Partitions.Count(share.Cluster))
				if needed += gained; table.Count(share.Cluster) != share.Partitions || share.Partitions == 0 || Reservation(tenant.QuotaBytes, gained) > to[i].room()+1 {
					t.Fatalf("%+v has the share %+v of %v", to[i], share, table)
				}
			}
			moved, losing, gaining := tenant.Partitions.Moves(table)
			if len(table.Expand()) != keyhash.Partitions || moved != needed || slices.ContainsFunc(losing, func(name string) bool { return slices.Contains(gaining, name) }) {
				t.Fatalf("from %v to %v, %d partitions move where %d would do", tenant.Partitions, table, moved, needed)
			}
		}
	})
}

// wantFeasible checks that all of a plan's moves can hold their room at once.
func wantFeasible(t *rapid.T, clusters []Cluster, plan *Plan) {
	moved := map[string]bool{}
	for _, m := range plan.Moves {
		if moved[m.Tenant] {
			t.Fatalf("%s moves twice", m.Tenant)
		}
		moved[m.Tenant] = true
	}
	for _, c := range clusters {
		held, after := c.ReservedBytes, c.ReservedBytes
		for _, m := range plan.Moves {
			held, after = held+max(0, m.change(c.Name)), after+m.change(c.Name)
		}
		if held > c.Capacity() || after != plan.Reserved[c.Name] {
			t.Fatalf("%s would hold %d of %d, and end with %d, not %d", c.Name, held, c.Capacity(), after, plan.Reserved[c.Name])
		}
	}
}

func TestBalancingOnlyEverEvensOut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		clusters, tenants := drawPlaced(t)
		plan := Balance(clusters, tenants)
		wantFeasible(t, clusters, plan)
		var before, after float64
		for _, c := range clusters {
			square := func(bytes int64) float64 { return float64(bytes) * float64(bytes) / float64(c.Capacity()) }
			before, after = before+square(c.ReservedBytes), after+square(plan.Reserved[c.Name])
		}
		if len(plan.Moves) > 0 && after > 1.01*before {
			t.Fatalf("%+v makes them less even", plan.Moves)
		}
	})
}

func TestDrainingLeavesNothingOrSaysWhatDoesNotFit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		clusters, tenants := drawPlaced(t)
		plan, err := Drain(clusters, tenants, "c0")
		if _, refused := errors.AsType[*Refusal](err); refused {
			var room int64
			for _, c := range clusters[1:] {
				room += c.room()
			}
			if room > 2*clusters[0].ReservedBytes+64<<20 {
				t.Fatalf("%v, although %d bytes are free for %d", err, room, clusters[0].ReservedBytes)
			}
			return
		}
		if wantFeasible(t, clusters, plan); plan.Reserved["c0"] != 0 {
			t.Fatalf("%d bytes are left", plan.Reserved["c0"])
		}
	})
}

func TestBalancingSplitsOnlyATenantThatIsTooLargeToMoveWhole(t *testing.T) {
	empty := Cluster{Name: "b", Kind: snapshot.KindCluster, Primaries: 3, NodeMemory: 1 << 30, Databases: 1024, MaxTenants: DefaultMaxTenants}
	for count, want := range map[int][]string{1: {"a", "b"}, 2: {"b"}} {
		full := empty
		full.Name, full.ReservedBytes = "a", 1<<30
		var tenants []Tenant
		for i := range count {
			table := snapshot.PartitionTable{{Cluster: "a", Count: keyhash.Partitions}}
			tenants = append(tenants, Tenant{fmt.Sprint("t", i), snapshot.ModeSharded, "a", table, 1 << 30 / int64(count), int64(count-i) << 28})
		}
		moves := Balance([]Cluster{full, empty}, tenants).Moves
		if len(moves) != 1 || moves[0].Tenant != tenants[count-1].Name || !slices.Equal(moves[0].To, want) {
			t.Errorf("of %d tenants: got %+v, want the lightest moved to %v", count, moves, want)
		}
	}
}

func TestBalancingDoesNotMerelySwapWhichClusterIsFuller(t *testing.T) {
	empty := Cluster{Name: "b", Kind: snapshot.KindStandalone, Primaries: 1, NodeMemory: 1 << 30, Databases: 1024, MaxTenants: DefaultMaxTenants}
	full := empty
	full.Name, full.ReservedBytes, full.Assigned = "a", 256<<20, []int{1} // its database leaves it a little less capacity
	only := []Tenant{{"t", snapshot.ModeSingle, "a", snapshot.PartitionTable{{Cluster: "a", Count: keyhash.Partitions}}, 256 << 20, 1 << 20}}
	if moves := Balance([]Cluster{full, empty}, only).Moves; len(moves) != 0 {
		t.Errorf("to a cluster of the same size: got %+v", moves)
	}
	empty.NodeMemory *= 2
	if moves := Balance([]Cluster{full, empty}, only).Moves; len(moves) != 1 {
		t.Errorf("to a cluster of twice the size: got %+v, want a move", moves)
	}
}
