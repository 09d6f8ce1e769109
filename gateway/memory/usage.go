package memory

import (
	"slices"

	"example.com/leasehold/gateway/lending"
	"example.com/leasehold/internal/engine"
)

// keyInfo is a key as sample.lua described it.
type keyInfo struct {
	name  string
	named bool // false if the name is longer than maxNameBytes, and so was left out
	bytes int64
	// idle is in seconds, and -1 for a key that the policy does not evict.
	idle int64
	// entries is the number of entries in the key's hash table. It is known only for a large listed key.
	entries int64
	// weight is the number of keys that this one stands for in the estimate.
	weight float64
}

// dbUsage is one database on one node during a measurement.
type dbUsage struct {
	// dbNotes has the figures, which measuring and evicting update. before is how the last measurement left them.
	*dbNotes
	before dbNotes
	node   *nodeUsage

	// listed has the keys to measure one by one, and calls the calls of sample.lua that are still to be made.
	listed map[string]bool
	calls  []sampleCall
	// These are the keys that the calls described: the listed ones, the random sample, and the big keys in a page
	// of the scan.
	measured, sampled, scanned []keyInfo
	// failure is the error reply that ended the calls, or nil. skipped is true if the node was silent already, and
	// so was not asked.
	failure []byte
	skipped bool

	// drawn is the number of random keys that were looked at, and expired the number of expired keys that the node
	// deleted while drawing them.
	drawn, expired int64
	// unsampled is true if so few keys are live that none could be drawn.
	unsampled bool
	// isStray is nil unless the node holds strays, which are a migration's copies of keys that belong on another
	// cluster. They are neither counted nor evicted. straysSampled is how many were drawn, and strays is the
	// estimate of their number.
	isStray               func(key []byte) bool
	strays, straysSampled int64
	// unlistedBigBytes is the most bytes that one big key stands for, among those that were found but not listed.
	unlistedBigBytes float64
	// steadyMS is the least time to live among the described keys, in milliseconds.
	steadyMS int64
	// unevictableKeys is the exact number of keys without an expiry, or nil if the node was not asked for it.
	unevictableKeys *int64
}

// nodeUsage is the tenant's use of one node during a measurement, over all its databases.
type nodeUsage struct {
	Node
	// cap is the most bytes that the tenant may keep on the node, without borrowing.
	cap int64
	dbs []*dbUsage
	// lender is nil unless the node lends memory.
	lender *lending.Node
}

// tableGrowth returns the most bytes that one of the listed keys would add by doubling its hash table.
func (n *nodeUsage) tableGrowth() (bytes int64) {
	for _, u := range n.dbs {
		for _, key := range u.measured {
			bytes = max(bytes, key.entries*engine.GrowthPerEntry)
		}
	}
	return bytes
}

func (n *nodeUsage) unevictable() (total int64) {
	for _, u := range n.dbs {
		total += u.Unevictable
	}
	return total
}

func (n *nodeUsage) bytes() (total int64) {
	for _, u := range n.dbs {
		total += u.Bytes
	}
	return total
}

func (n *nodeUsage) failed() bool { return slices.ContainsFunc(n.dbs, (*dbUsage).failed) }

// nodesOf returns the nodes of some databases, each once.
func nodesOf(usages []*dbUsage) (nodes []*nodeUsage) {
	for _, u := range usages {
		nodes = append(nodes, u.node)
	}
	return slices.Compact(nodes)
}

func (u *dbUsage) failed() bool { return u.failure != nil }

// expiring reports whether most of the database's keys have expired, and wait to be deleted.
func (u *dbUsage) expiring() bool { return u.unsampled || u.expired > int64(len(u.sampled)) }
