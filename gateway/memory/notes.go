package memory

import (
	"slices"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

// notes are what one reading leaves for the next, on whichever gateway.
type notes struct {
	DBs []*dbNotes `json:"nodes"`
	Big   []bigKey     `json:"big"`
	// Candidates are candidates whose node has yet to answer, the oldest first.
	Candidates [][]byte `json:"unread,omitempty"`
	// SizeVariance follows the spread of sizes, upwards at once and downwards slowly,
	// so that a rare size is still sampled for when it has not come up lately.
	SizeVariance float64   `json:"spread"`
	BigScanAt time.Time `json:"census"`
	// Answered is the time of the last reading that every node answered. The figures of one that does not are that old.
	Answered time.Time `json:"answered,omitzero"`
	// Borrowed is as in the Reading. BorrowedUnder is the tenant's policy at the time, or empty if it could borrow nothing.
	Borrowed      int64             `json:"borrowed,omitempty"`
	BorrowedUnder snapshot.Eviction `json:"borrowed_under,omitempty"`
	// Curve is a borrower's latest. A gateway that carries none of its reads knows it only from here.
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

// follow keeps notes on the given parts alone. One on a new primary starts with the figures from
// a primary that has left its cluster, as in a failover, in case it misses its first reading.
func (n *notes) follow(parts []NodeDB) {
	left := make(map[NodeDB]*dbNotes, len(n.DBs))
	for _, node := range n.DBs {
		left[node.NodeDB] = node
	}
	before := n.DBs
	n.DBs = make([]*dbNotes, len(parts))
	for i, node := range parts {
		n.DBs[i] = left[node]
		delete(left, node)
	}
	before = slices.DeleteFunc(before, func(old *dbNotes) bool { return left[old.NodeDB] == nil })
	for i, node := range parts {
		if n.DBs[i] != nil {
			continue
		}
		n.DBs[i] = &dbNotes{NodeDB: node}
		if at := slices.IndexFunc(before, func(old *dbNotes) bool { return old.Cluster == node.Cluster && old.Database == node.Database }); at >= 0 {
			n.DBs[i].Keys, n.DBs[i].Bytes, n.DBs[i].Unevictable = before[at].Keys, before[at].Bytes, before[at].Unevictable
			before = slices.Delete(before, at, at+1)
		}
	}
}

// dbNotes stand for a part while its node does not answer.
type dbNotes struct {
	NodeDB
	Keys  int64 `json:"keys"`
	Bytes int64 `json:"bytes"`
	// Unevictable is the part of Bytes that the policy would not evict.
	Unevictable int64 `json:"unevictable,omitempty"`
	// Overflow is what the node has granted above the tenant's cap. It is noted with the node's first part.
	Overflow int64 `json:"overflow,omitempty"`
	// EvictCursor and Census are the cursors of eviction and of the search for big keys.
	EvictCursor  string `json:"sweep,omitempty"`
	BigScanCursor string `json:"census,omitempty"`
}

type bigKey struct {
	DB  NodeDB   `json:"node"`
	Name  []byte `json:"name"`
	Bytes int64  `json:"bytes"`
}

// slowToRead returns the big keys that have room for enough elements to make a command slow.
func (n *notes) slowToRead() (names [][]byte) {
	const leastBytes = 16 << 10
	for _, key := range n.Big {
		if key.Bytes >= leastBytes {
			names = append(names, key.Name)
		}
	}
	return names
}
