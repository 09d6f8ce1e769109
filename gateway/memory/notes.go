package memory

import (
	"slices"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

// notes are what one measurement leaves for the next. The ledger stores them as JSON, so that another gateway can
// take the next one.
type notes struct {
	DBs []*dbNotes `json:"nodes"`
	// Big has the known big keys, the largest first.
	Big []bigKey `json:"big"`
	// Candidates are those that have yet to be measured because their node did not answer, the oldest first.
	Candidates [][]byte `json:"unread,omitempty"`
	// SizeVariance decides the size of the next sample. It rises at once and falls slowly, so that the sample
	// stays large enough for a rare size that has not come up lately.
	SizeVariance float64 `json:"spread"`
	// BigScanAt is when the scan for big keys last took a page.
	BigScanAt time.Time `json:"census"`
	// Answered is the time of the last measurement that every node answered.
	Answered time.Time `json:"answered,omitzero"`
	// Borrowed is as in Measurement. BorrowedUnder is the eviction policy under which the tenant borrowed. It is
	// empty unless the tenant has borrowed, or was allowed to.
	Borrowed      int64             `json:"borrowed,omitempty"`
	BorrowedUnder snapshot.Eviction `json:"borrowed_under,omitempty"`
	// Curve is a borrower's latest hit-rate curve. A gateway that serves none of the tenant's reads knows it only
	// from here.
	Curve *usage.Curve `json:"curve,omitempty"`
}

func (n *notes) addCandidates(names []string) {
	known := make(map[string]bool, len(n.Candidates)+len(names))
	for _, name := range n.Candidates {
		known[string(name)] = true
	}
	for _, name := range names {
		if !known[name] {
			known[name], n.Candidates = true, append(n.Candidates, []byte(name))
		}
	}
}

// names returns the keys to measure one by one: the candidates, then the big ones by size.
func (n *notes) names() (names []string) {
	for _, name := range n.Candidates {
		names = append(names, string(name))
	}
	for _, key := range n.Big {
		names = append(names, string(key.Name))
	}
	return names
}

// follow keeps notes on the given databases and no others. After a failover, the new primary starts with the
// figures of the one that left its cluster, in case it misses its first measurement.
func (n *notes) follow(dbs []NodeDB) {
	unmatched := make(map[NodeDB]*dbNotes, len(n.DBs))
	for _, noted := range n.DBs {
		unmatched[noted.NodeDB] = noted
	}
	former := n.DBs
	n.DBs = make([]*dbNotes, len(dbs))
	for i, db := range dbs {
		n.DBs[i] = unmatched[db]
		delete(unmatched, db)
	}
	former = slices.DeleteFunc(former, func(old *dbNotes) bool { return unmatched[old.NodeDB] == nil })
	for i, db := range dbs {
		if n.DBs[i] != nil {
			continue
		}
		n.DBs[i] = &dbNotes{NodeDB: db}
		if at := slices.IndexFunc(former, func(old *dbNotes) bool { return old.Cluster == db.Cluster && old.Database == db.Database }); at >= 0 {
			n.DBs[i].Keys, n.DBs[i].Bytes, n.DBs[i].Unevictable = former[at].Keys, former[at].Bytes, former[at].Unevictable
			former = slices.Delete(former, at, at+1)
		}
	}
}

// dbNotes are the last figures for one database on one node. They stand while the node does not answer.
type dbNotes struct {
	NodeDB
	Keys  int64 `json:"keys"`
	Bytes int64 `json:"bytes"`
	// Unevictable is the part of Bytes that the policy would not evict.
	Unevictable int64 `json:"unevictable,omitempty"`
	// Overflow is the bytes that the node has granted above the tenant's cap. Only the node's first database has
	// it.
	Overflow int64 `json:"overflow,omitempty"`
	// EvictCursor and BigScanCursor are where eviction and the scan for big keys go on from.
	EvictCursor   string `json:"sweep,omitempty"`
	BigScanCursor string `json:"census,omitempty"`
}

type bigKey struct {
	DB    NodeDB `json:"node"`
	Name  []byte `json:"name"`
	Bytes int64  `json:"bytes"`
}

// slowToRead returns the big keys that could hold enough elements to make a command slow. Package nodetime reads
// their hashes from the ledger.
func (n *notes) slowToRead() (names [][]byte) {
	const leastBytes = 16 << 10
	for _, key := range n.Big {
		if key.Bytes >= leastBytes {
			names = append(names, key.Name)
		}
	}
	return names
}
