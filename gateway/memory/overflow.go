package memory

import (
	"math"
	"slices"

	"example.com/leasehold/gateway/lending"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
)

// maxNodeCap returns how far a tenant's cap on a node can be raised from the node's overflow. A few large keys
// fall unevenly by chance alone, so the cap can rise to four standard deviations above an even share, or to a
// quarter above it if that is more.
func maxNodeCap(config *snapshot.Tenant, keys *route.Map, cluster int, keyBytes int64) int64 {
	least, share := nodeCap(config, keys, cluster), evenShare(config, keys, cluster)
	byChance := share + max(share/4, 4*math.Sqrt(share*float64(keyBytes)))
	return max(least, min(int64(byChance), least+keys.Clusters[cluster].Config().OverflowBytes, config.Quota.MemoryBytes))
}

// claimOverflow raises the caps that the tenant has reached, from the memory that each node keeps for that
// purpose, as far as other tenants have left some. It also gives up claims that are no longer needed. Borrowed
// bytes do not count towards a claim.
func (m *meter) claimOverflow(config *snapshot.Tenant, nodes []*nodeUsage, waiting waitingWrite) {
	own := min(1, float64(config.Quota.MemoryBytes)/float64(max(m.use(), 1)))
	var calls []route.Call
	var asking []*dbNotes
	for _, n := range nodes {
		wanted, keyBytes := int64(own*float64(n.bytes())), n.typicalKey()
		if n.Node == waiting.node {
			wanted, keyBytes = wanted+waiting.bytes, max(keyBytes, waiting.bytes)
		}
		if wanted > n.cap {
			wanted = min(wanted, maxNodeCap(config, m.keys, n.Cluster, keyBytes))
		}
		if noted := n.dbs[0].dbNotes; !n.failed() && (wanted > n.cap || noted.Overflow > 0) {
			calls = append(calls, lending.ClaimOverflow(m.keys, n.Cluster, n.Addr, config.ID, max(0, wanted-n.cap)))
			asking = append(asking, noted)
		}
	}
	if len(calls) > 0 {
		if router := m.withMeterTimeout(m.asGateway()); router.Map() == m.keys {
			for i, reply := range router.Do(calls...) {
				if granted, answered := resp.Integer(reply); answered {
					asking[i].Overflow = granted
				}
			}
		}
	}
	for _, n := range nodes {
		n.cap += n.dbs[0].Overflow
	}
}

// typicalKey returns the size of the key that an average byte on the node belongs to.
func (n *nodeUsage) typicalKey() int64 {
	var sum, squares float64
	for _, u := range n.dbs {
		for _, key := range slices.Concat(u.measured, u.sampled) {
			size := float64(key.bytes)
			sum, squares = sum+key.weight*size, squares+key.weight*size*size
		}
	}
	return int64(squares / max(sum, 1))
}
