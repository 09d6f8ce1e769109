package snapshot

import (
	"fmt"

	"example.com/leasehold/internal/keyhash"
)

// MaxClustersPerTenant is the most clusters that one tenant can span. A SCAN
// cursor has six bits for the cluster.
const MaxClustersPerTenant = 64

// Placement is where a tenant's keys live.
type Placement struct {
	// Epoch rises whenever anything else here changes.
	Epoch int64 `json:"epoch"`
	// Home names the cluster that holds the tenant's ledger.
	Home       string         `json:"home"`
	Databases  []Database     `json:"databases"`
	Partitions PartitionTable `json:"partitions"`
}

// Database is a tenant's numbered database on one cluster, with the users
// that are pinned to it.
type Database struct {
	Cluster      string `json:"cluster"`
	Number       int    `json:"number"`
	ReadWrite    User   `json:"read_write"`
	ReadOnly     User   `json:"read_only"`
	Housekeeping User   `json:"housekeeping"`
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
