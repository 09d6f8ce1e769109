package route

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
)

// Map says which cluster holds each of a tenant's keys under one placement. That never changes, but the tenant can gain
// databases.
type Map struct {
	// Epoch is that of the placement.
	Epoch    int64
	Clusters []*backend.Cluster
	// Home is the index of the cluster that serves what has no key.
	Home int
	// Owners is nil where one standalone primary holds every key.
	Owners *snapshot.Owners

	// strays has a bit for each cluster that HoldsStrays.
	strays atomic.Uint64
	// numbers has, for each cluster, the engine's number for each of the tenant's databases. It is nil for a map with only database 0.
	numbers atomic.Pointer[[]map[int]int]
}

// SetDatabases sets the tenant's databases on each cluster, given in the order of Clusters.
func (m *Map) SetDatabases(databases []snapshot.Database) {
	numbers := make([]map[int]int, len(databases))
	for i, db := range databases {
		numbers[i] = db.Numbers()
	}
	m.numbers.Store(&numbers)
}

// Numbers returns the engine's number for each of the tenant's databases on a cluster, by index. It is read-only.
func (m *Map) Numbers(cluster int) map[int]int {
	if numbers := m.numbers.Load(); numbers != nil {
		return (*numbers)[cluster]
	}
	return map[int]int{0: 0}
}

// Databases returns the indexes of the tenant's databases, in order.
func (m *Map) Databases() []int { return slices.Sorted(maps.Keys(m.Numbers(0))) }

// HasDatabase reports whether the tenant has the database with an index.
func (m *Map) HasDatabase(index int) bool {
	_, has := m.Numbers(0)[index]
	return has
}

// NumberText returns the engine's number for one of the tenant's databases on a cluster, as an argument. For a database
// that the tenant does not have, it returns a word that every node refuses.
func (m *Map) NumberText(cluster, index int) string {
	if number, has := m.Numbers(cluster)[index]; has {
		return strconv.Itoa(number)
	}
	return "none"
}

// ReplicaCounts returns the fewest and the most replicas that any of the map's primaries has.
func (m *Map) ReplicaCounts() (fewest, most int) {
	fewest = math.MaxInt
	for _, cluster := range m.Clusters {
		view := cluster.Topology()
		for _, primary := range view.Primaries {
			replicas, _ := view.ReplicasOf(primary)
			fewest, most = min(fewest, len(replicas)), max(most, len(replicas))
		}
	}
	return min(fewest, most), most
}

// AnySharded returns a map that has no clusters, and gives keys the places that every sharded one does.
var AnySharded = sync.OnceValue(func() *Map { return &Map{Owners: new(snapshot.Owners)} })

// SetStrays names the clusters that hold copies of keys which belong on others.
func (m *Map) SetStrays(names []string) {
	var bits uint64
	for i, cluster := range m.Clusters {
		if slices.Contains(names, cluster.Config().Name) {
			bits |= 1 << i
		}
	}
	m.strays.Store(bits)
}

// HoldsStrays reports whether a cluster has strays: a migration's copies of keys that are served from another cluster.
// Nothing in the gateway may show, count or delete them.
func (m *Map) HoldsStrays(cluster int) bool { return m.strays.Load()>>cluster&1 == 1 }

// Owns reports whether commands on key go to a cluster. Beside strays, it can have
// keys of another hash tag that a script wrote under an earlier release.
func (m *Map) Owns(cluster int, key []byte) bool { return m.TargetOf(key).Cluster == cluster }

// External reports whether the keys are on a cluster that was adopted.
func (m *Map) External() bool { return m.Clusters[0].Config().Kind == snapshot.KindExternal }

// Place is the partition and slot of a hash tag. Keys with the same place are
// on the same node whatever moves, so they can be used together atomically.
type Place struct{ partition, slot uint16 }

// Target is where a call goes.
type Target struct {
	// Cluster is an index into Map.Clusters.
	Cluster int
	Slot    int
	// Database is the index of one of the tenant's databases. A router whose own Database is not 0 overrides it.
	Database int
	// Node, if not empty, is used instead of the owner of Slot.
	Node string
}

// in returns the address of the target's node by a view of its cluster, or "".
func (t Target) in(view *backend.Topology) string {
	if t.Node != "" {
		return t.Node
	}
	return view.Owner(t.Slot)
}

// Node returns the primary that serves a target now. Its address is empty if none is known.
func (m *Map) Node(to Target) backend.Node {
	cluster := m.Clusters[to.Cluster]
	return backend.Node{Cluster: cluster.Config().Name, Addr: to.in(cluster.Topology())}
}

// Recovered is backend.Cluster.Recovered for the node that a target now leads to.
func (m *Map) Recovered(to Target) time.Time {
	return m.Clusters[to.Cluster].Recovered(m.Node(to).Addr)
}

// Sharded reports whether keys can be in different places.
func (m *Map) Sharded() bool { return m.Owners != nil }

// Place returns the place of a key.
func (m *Map) Place(key []byte) Place {
	if !m.Sharded() {
		return Place{}
	}
	tag := keyhash.Tag(key)
	return Place{uint16(keyhash.Partition(tag)), uint16(keyhash.Slot(tag))}
}

// Locate returns the place of the first key, and whether the rest share it.
// There must be at least one.
func (m *Map) Locate(keys [][]byte) (place Place, together bool) {
	place = m.Place(keys[0])
	for _, key := range keys[1:] {
		if m.Place(key) != place {
			return place, false
		}
	}
	return place, true
}

// Target returns where the keys of a place are served.
func (m *Map) Target(place Place) Target {
	if !m.Sharded() {
		return Target{}
	}
	return Target{Cluster: int(m.Owners[place.partition]), Slot: int(place.slot)}
}

// TargetOf returns where a key is served.
func (m *Map) TargetOf(key []byte) Target {
	if m.Sharded() && len(m.Clusters) == 1 { // Its partition does not matter.
		return Target{Slot: keyhash.Slot(keyhash.Tag(key))}
	}
	return m.Target(m.Place(key))
}

// Anywhere returns the target for a command that has no keys.
func (m *Map) Anywhere() Target { return Target{Cluster: m.Home} }

// Near returns the target of the first key, or Anywhere without one.
func (m *Map) Near(keys [][]byte) Target {
	if len(keys) == 0 {
		return m.Anywhere()
	}
	return m.TargetOf(keys[0])
}

// MapOf returns a map in which one cluster has every key.
func MapOf(cluster *backend.Cluster) *Map {
	m := &Map{Clusters: []*backend.Cluster{cluster}}
	if cluster.Config().Slotted() {
		m.Owners = new(snapshot.Owners)
	}
	return m
}
