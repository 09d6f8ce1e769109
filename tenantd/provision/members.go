package provision

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/store"
	"example.com/leasehold/tenantd/survey"
)

// readings holds the last reading of each node, by address. The reading is nil for a node that has yet to be
// polled.
type readings map[string]*reading

// members returns the cluster's present nodes, and the addresses to poll. Those are the members', and others
// through which members may be found.
func (rc *reconciler) members(seen readings, sentinels []survey.Sentinel) (members []store.Node, watch []string) {
	if rc.cluster.Sentinel != nil {
		return sentinelMembers(rc.cluster.Observed, seen, sentinels)
	}
	if rc.cluster.Shape() == snapshot.KindStandalone {
		return standaloneMembers(rc.cluster, seen)
	}
	members = slices.Clone(rc.cluster.Observed.Nodes)
	if view := rc.topology.Load(); view != nil {
		members = members[:0]
		for _, n := range *view {
			members = append(members, store.Node{ID: n.ID, Addr: n.Addr, Primary: len(n.Slots) > 0, Follows: n.Follows})
		}
	}
	slices.SortFunc(members, func(a, b store.Node) int { return cmp.Compare(a.Addr, b.Addr) })
	watch = store.Observation{Nodes: members}.Addrs()
	if !slices.ContainsFunc(watch, func(addr string) bool { return seen[addr] == nil || seen[addr].ok() }) {
		// No known node answers. They may all have new addresses, to which the registered hostnames still
		// lead.
		watch = append(watch, rc.cluster.Addrs...)
	}
	return members, watch
}

// standaloneMembers returns the primary, followed by its replicas and the
// registered addresses.
func standaloneMembers(c store.Cluster, seen readings) (members []store.Node, watch []string) {
	known := c.Observed.Addrs()
	// The previous primary comes first in known, so it stays the primary for as long as it claims that role.
	index := slices.IndexFunc(known, func(addr string) bool {
		return seen[addr] == nil || seen[addr].ok() && seen[addr].Primary
	})
	if index < 0 || seen[known[index]] == nil {
		return slices.Clone(c.Observed.Nodes), slices.Concat(known, c.Addrs)
	}
	primary := seen[known[index]]
	watch = slices.Concat(c.Addrs, primary.Replicas)
	for _, addr := range known {
		if r := seen[addr]; r == nil {
			watch = append(watch, addr)
		} else if r.ok() && !r.Primary && (!r.Linked || r.ReplicationID == primary.ReplicationID) {
			watch = append(append(watch, addr), r.Replicas...)
		}
	}
	slices.Sort(watch)
	watch = append([]string{primary.Addr}, watch...)
	return distinctNodes(watch, seen), watch
}

// sentinelMembers returns the primary that the Sentinel with the highest epoch names, followed by every other
// known node. What a node says of its own role is ignored, since a primary that was replaced still claims to
// be one.
func sentinelMembers(last store.Observation, seen readings, sentinels []survey.Sentinel) (members []store.Node, watch []string) {
	if len(sentinels) == 0 {
		return slices.Clone(last.Nodes), last.Addrs()
	}
	primary := slices.MaxFunc(sentinels, func(a, b survey.Sentinel) int { return cmp.Compare(a.Epoch, b.Epoch) }).Primary
	for _, s := range sentinels {
		watch = append(append(watch, s.Primary), s.Others...)
	}
	// A new replica gets its users before a Sentinel hears of it and can promote it.
	if r := seen[primary]; r.ok() {
		watch = append(watch, r.Replicas...)
	}
	slices.Sort(watch)
	watch = append([]string{primary}, slices.Compact(watch)...)
	return distinctNodes(watch, seen), watch
}

// distinctNodes returns the standalone nodes at addrs, each once. The first is the primary.
func distinctNodes(addrs []string, seen readings) (members []store.Node) {
	for _, addr := range addrs {
		member := store.Node{Addr: addr, Primary: addr == addrs[0]}
		if r := seen[addr]; r != nil {
			member.ID = r.RunID
		}
		if !slices.ContainsFunc(members, func(m store.Node) bool { return m.Addr == addr || m.ID != "" && m.ID == member.ID }) {
			members = append(members, member)
		}
	}
	return members
}

// watch starts the goroutines of each address that has none, and stops those of any other address.
func (rc *reconciler) watch(ctx context.Context, addrs []string) {
	rc.nodeCount.Store(int64(len(addrs)))
	wanted := make(map[string]bool, len(addrs))
	for _, addr := range addrs {
		wanted[addr] = true
		if rc.nodes[addr] == nil {
			nodeCtx, stop := context.WithCancel(ctx)
			n := &managedNode{reconciler: rc, addr: addr, stop: stop, wake: make(chan struct{}, 1)}
			n.wantTopology.Store(true)
			rc.nodes[addr] = n
			rc.children.Go(func() { n.run(nodeCtx) })
			if !rc.external {
				rc.children.Go(func() { (&slowLog{node: n}).run(nodeCtx) })
			}
		}
	}
	for addr, n := range rc.nodes {
		if !wanted[addr] {
			n.stop()
			delete(rc.nodes, addr)
		}
	}
}

// requestTopology has one random node read CLUSTER NODES. Asking every node would cost the square of their
// number, and always asking the same one would miss its removal from the cluster.
func (rc *reconciler) requestTopology() {
	var answering []*managedNode
	for _, n := range rc.nodes {
		if n.last.Load().ok() {
			answering = append(answering, n)
		}
	}
	if len(answering) > 0 && rc.cluster.Shape() == snapshot.KindCluster {
		n := answering[rand.N(len(answering))]
		n.wantTopology.Store(true)
		signal(n.wake)
	}
}

// offerTopology accepts a node's view of the cluster if it covers every slot. The view of a node that was
// reset, or has only just joined, does not.
func (rc *reconciler) offerTopology(view []engine.Node) {
	if survey.Coverage(view) == keyhash.Slots {
		rc.topology.Store(&view)
	}
}
