package memory

import (
	"bytes"
	"strconv"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
)

// Node is a primary of one of the tenant's clusters.
type Node struct {
	// Cluster is an index into the placement's databases.
	Cluster int    `json:"cluster"`
	Addr    string `json:"addr"`
}

// NodeDB is one of the tenant's databases on one node. One call of a script measures, or evicts from, one NodeDB.
type NodeDB struct {
	Node
	Database int `json:"database,omitempty"`
}

func (n NodeDB) target() route.Target {
	return route.Target{Cluster: n.Cluster, Node: n.Addr, Database: n.Database}
}

// eval returns the call of a script in the database. ASKING lets the script reach the keys of a slot that is still
// moving to the node.
func (n NodeDB) eval(router *route.Router, script string, args ...string) route.Call {
	call := route.Eval(n.target(), script, nil, args...)
	if router.Map().Sharded() {
		asking, whole := func(wire []byte) []byte { return append(resp.AppendCommand(nil, "ASKING"), wire...) }, call.Fallback
		call.Wire, call.Skip, call.Fallback = asking(call.Wire), 1, func() []byte { return asking(whole()) }
	}
	return call
}

func nodeOf(keys *route.Map, key []byte) Node {
	to := keys.TargetOf(key)
	return Node{to.Cluster, keys.Clusters[to.Cluster].Topology().Owner(to.Slot)}
}

// nodeDBsOf returns every database on every primary, node by node.
func nodeDBsOf(keys *route.Map) (parts []NodeDB) {
	databases := keys.Databases()
	for i, cluster := range keys.Clusters {
		for _, addr := range cluster.Topology().Primaries {
			for _, database := range databases {
				parts = append(parts, NodeDB{Node{i, addr}, database})
			}
		}
	}
	return parts
}

// nodeCap returns the bytes that the tenant can always keep on one node of a cluster. The cap stops one hash tag
// from filling a node that others share. claimOverflow can raise it.
func nodeCap(config *snapshot.Tenant, keys *route.Map, index int) int64 {
	quota, headroom := config.Quota.MemoryBytes, keys.Clusters[index].Config().Headroom
	if headroom == 0 {
		return quota
	}
	return int64(min(float64(quota), evenShare(config, keys, index)*max(headroom, 1)))
}

// evenShare returns the part of the quota that each node of a cluster would have, if keys fell evenly.
func evenShare(config *snapshot.Tenant, keys *route.Map, index int) float64 {
	quota, nodes := float64(config.Quota.MemoryBytes), len(keys.Clusters[index].Topology().Primaries)
	if nodes == 0 || !keys.Sharded() {
		return quota
	}
	// During a migration's switch, config can have another placement than keys, so the partitions are counted in
	// keys.
	partitions := bytes.Count(keys.Owners[:], []byte{byte(index)})
	return quota * float64(partitions) / keyhash.Partitions / float64(nodes)
}

// withSlack returns how far use may pass a limit between two measurements. Without slack, a tenant at its quota
// could not even overwrite a key.
func withSlack(bound int64) int64 { return bound + bound/10 }

// usualMaxCredit returns the most credit that one measurement gives out, unless a waiting write needs more. A
// write can add more than it pays for, so even an empty tenant gets only a part of its quota at a time.
func usualMaxCredit(quota int64) int64 { return quota / 5 }

// near reports whether use is within a tenth of its bound, or leaves no room for need.
func near(use, need, bound int64) bool { return use+max(need, bound/10) > bound }

// overrun reports whether use is past what the slack accounts for.
func overrun(use, bound int64) bool { return use > bound+bound/8 }

func decimal[N ~int | ~int64](n N) string { return strconv.FormatInt(int64(n), 10) }
