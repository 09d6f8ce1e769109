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

// readings holds the last reading of each node that is watched, by address.
// It is nil for one that has yet to be tried.
type readings map[string]*reading

// members returns the cluster's nodes as they now are, and every address to
// watch: theirs, and others that may lead to them.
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
		// The nodes may all have moved, and the registered names with them.
		watch = append(watch, rc.cluster.Addrs...)
	}
	return members, watch
}

// standaloneMembers returns the primary, followed by its replicas and the
// registered addresses.
func standaloneMembers(c store.Cluster, seen readings) (members []store.Node, watch []string) {
	known := c.Observed.Addrs()
	// The last primary comes first, and stays so for as long as it says it is.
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

// sentinelMembers returns the primary that the best informed Sentinel names,
// followed by every other node that is known. What a node says of its own role
// does not count, since a primary that was replaced still says that it is one.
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

// watch runs a node for each address, and stops any other.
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

// requestTopology asks one node for the topology. Asking all of them would cost
// the square of their number, and asking always the same would miss its
// removal from the cluster.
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

// offerTopology takes a node's view of the cluster, unless it is partial, as it
// is from a node that was reset or has only just joined.
func (rc *reconciler) offerTopology(view []engine.Node) {
	if survey.Coverage(view) == keyhash.Slots {
		rc.topology.Store(&view)
	}
}
