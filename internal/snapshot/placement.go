package snapshot

import (
	"fmt"
	"maps"
	"slices"

	"example.com/leasehold/internal/keyhash"
)

// MaxClustersPerTenant is the most clusters that one tenant can span. A SCAN
// cursor has six bits for the cluster.
const MaxClustersPerTenant = 64

// Placement is where a tenant's keys live.
type Placement struct {
	// Epoch rises whenever Home, Partitions or the backend users change.
	Epoch int64 `json:"epoch"`
	// Home names the cluster that holds the tenant's ledger. It is one of those
	// that hold its keys, unless they are on an external cluster.
	Home       string         `json:"home"`
	Databases  []Database     `json:"databases"`
	Partitions PartitionTable `json:"partitions"`
	// Follower is the other side of a migration, or nil.
	Follower *Follower `json:"follower,omitempty"`
	// Strays names the clusters that, for a migration, hold keys of partitions
	// which are not theirs.
	Strays []string `json:"strays,omitempty"`
}

// Follower is where a migration keeps a second copy of the keys, and where they
// will be after its next switch.
type Follower struct {
	Mode       Mode           `json:"mode"`
	Databases  []Database     `json:"databases"`
	Partitions PartitionTable `json:"partitions"`
	// Mirrored says that gateways write to it. Otherwise tenantd does.
	Mirrored bool `json:"mirrored,omitempty"`
	// Switching says that a mirrored tenant is about to be fenced, and that a new epoch
	// will follow. Gateways hold its writes back until then.
	Switching bool `json:"switching,omitempty"`
}

// Database is a tenant's numbered databases on one cluster, with the users
// that are pinned to them.
type Database struct {
	Cluster string `json:"cluster"`
	// Number is the engine's for the tenant's database 0. Extra has it for each other that the tenant
	// has used, by its index, which is what the tenant gives to SELECT. All its clusters have the same indexes.
	Number       int         `json:"number"`
	Extra        map[int]int `json:"extra,omitempty"`
	ReadWrite    User        `json:"read_write"`
	ReadOnly     User        `json:"read_only"`
	Housekeeping User        `json:"housekeeping"`
	// Events may hear their keyspace events. It is zero unless the tenant has asked for some, and the same in every epoch.
	Events User `json:"events,omitzero"`
}

// Numbers returns the engine's number for each of the tenant's databases, by index.
func (d Database) Numbers() map[int]int {
	numbers := map[int]int{0: d.Number}
	maps.Copy(numbers, d.Extra)
	return numbers
}

// SameUsers reports whether two entries differ at most in Extra and Events, which change within an epoch.
func (d Database) SameUsers(other Database) bool {
	return d.Cluster == other.Cluster && d.Number == other.Number &&
		d.ReadWrite == other.ReadWrite && d.ReadOnly == other.ReadOnly && d.Housekeeping == other.Housekeeping
}

// PartitionTable maps every partition to a cluster, as consecutive runs that
// start at partition 0.
type PartitionTable []Run

// Run is a stretch of consecutive partitions on one cluster.
type Run struct {
	Cluster string `json:"cluster"`
	Count   int    `json:"count"`
}

// Owners holds, for each partition, an index into Placement.Databases.
type Owners [keyhash.Partitions]uint8

// Owners expands the partition table. It fails unless the table covers every
// partition once, with clusters on which the tenant has a database.
func (p Placement) Owners() (*Owners, error) {
	if len(p.Databases) > MaxClustersPerTenant {
		return nil, fmt.Errorf("placement spans %d clusters, more than %d", len(p.Databases), MaxClustersPerTenant)
	}
	var owners Owners
	next := 0
	for _, run := range p.Partitions {
		index := p.Index(run.Cluster)
		if index < 0 {
			return nil, fmt.Errorf("partition table names cluster %q, on which the tenant has no database", run.Cluster)
		}
		if run.Count < 1 || run.Count > len(owners)-next {
			return nil, fmt.Errorf("partition table has a run of %d at partition %d of %d", run.Count, next, len(owners))
		}
		for range run.Count {
			owners[next] = uint8(index)
			next++
		}
	}
	if next != len(owners) {
		return nil, fmt.Errorf("partition table covers %d of %d partitions", next, len(owners))
	}
	return &owners, nil
}

// Index returns the position in Databases of the database on cluster, or -1.
func (p Placement) Index(cluster string) int {
	for i, db := range p.Databases {
		if db.Cluster == cluster {
			return i
		}
	}
	return -1
}

// Expand returns the cluster of each partition.
func (t PartitionTable) Expand() []string {
	clusters := make([]string, 0, keyhash.Partitions)
	for _, run := range t {
		for range run.Count {
			clusters = append(clusters, run.Cluster)
		}
	}
	return clusters
}

// Count returns the number of partitions on a cluster.
func (t PartitionTable) Count(cluster string) (count int) {
	for _, run := range t {
		if run.Cluster == cluster {
			count += run.Count
		}
	}
	return count
}

// Clusters returns the clusters that have partitions, in order of name.
func (t PartitionTable) Clusters() []string {
	names := make([]string, len(t))
	for i, run := range t {
		names[i] = run.Cluster
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Moves returns the number of partitions that are on another cluster in next, and
// the clusters that lose and that gain any, in order of name.
func (t PartitionTable) Moves(next PartitionTable) (count int, losing, gaining []string) {
	var before, after Run // what is left of each table's present run
	for len(t)+before.Count > 0 && len(next)+after.Count > 0 {
		if before.Count == 0 {
			before, t = t[0], t[1:]
		}
		if after.Count == 0 {
			after, next = next[0], next[1:]
		}
		both := min(before.Count, after.Count)
		if before.Count, after.Count = before.Count-both, after.Count-both; before.Cluster != after.Cluster {
			count, losing, gaining = count+both, append(losing, before.Cluster), append(gaining, after.Cluster)
		}
	}
	slices.Sort(losing)
	slices.Sort(gaining)
	return count, slices.Compact(losing), slices.Compact(gaining)
}
