package memory

import (
	"cmp"
	"math"
	"slices"
	"time"

	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
)

const (
	// Up to maxBigKeys big keys are measured one by one. A key whose name is longer than maxNameBytes is only ever
	// sampled.
	maxBigKeys   = 1024
	maxNameBytes = 1 << 10

	// precision is the relative standard error that the size of the sample aims at. The sample has from minSamples
	// to maxSamples keys, and at least minNodeSamples from each database on each node.
	precision              = 0.03
	minSamples, maxSamples = 96, 2000
	minNodeSamples         = 16
	// callKeys is the most keys in one call of sample.lua. A call that runs out of time looks at fewer.
	callKeys = 128
	// MEMORY USAGE extrapolates from the first elements of a value. It is given shallowElements for a sampled key.
	// The listed keys of a database share deepElements.
	shallowElements, deepElements = 16, 8192
)

// bigBytes returns the size from which a key is big, and is measured by itself. A random sample would miss a few
// such keys among many small ones, or by chance count them far too often.
func bigBytes(quota int64) int64 { return max(1, min(quota/maxBigKeys, 256<<10)) }

// estimate sets the database's bytes: the sum of the listed keys, plus the number of other keys times the mean of
// the sample.
func (u *dbUsage) estimate() {
	rest := float64(max(0, u.Keys-int64(len(u.measured))))
	if u.straysSampled > 0 {
		u.strays = int64(rest) * u.straysSampled / (u.straysSampled + int64(len(u.sampled)))
		rest -= float64(u.strays)
	}
	var listed, unlisted float64
	for _, key := range u.measured {
		listed += float64(key.bytes)
	}
	live := u.liveShare()
	for i := range u.sampled {
		key := &u.sampled[i]
		key.weight = live * rest / float64(len(u.sampled))
		unlisted += key.weight * float64(key.bytes)
	}
	u.Bytes = int64(listed + unlisted)
	if live == 1 {
		return
	}
	// Expired keys hold memory until the node deletes them, but cannot be measured. To allow for them, the figure
	// falls no faster than the number of keys does. They never raise the figure, since live keys would then be
	// evicted for a guess.
	held := float64(u.before.Bytes) * min(1, float64(u.Keys)/float64(max(u.before.Keys, 1)))
	if live > 0 {
		held = min(held, listed+unlisted/live)
	}
	u.Bytes = max(u.Bytes, int64(held))
}

// liveShare returns the fraction of the keys that have not expired. It errs low, by about two standard errors.
func (u *dbUsage) liveShare() float64 {
	drawn := float64(int64(len(u.sampled)) + u.straysSampled)
	switch {
	case u.expired == 0 && (drawn > 0 || !u.unsampled):
		return 1
	case drawn == 0:
		return 0
	}
	return drawn / (drawn + float64(u.expired)*(1+2/math.Sqrt(drawn)))
}

// sizeVariance returns the variance of the sampled sizes, divided by the square of their mean.
func sizeVariance(usages []*dbUsage) float64 {
	var count, sum, squares float64
	for _, u := range usages {
		for _, key := range u.sampled {
			size := float64(key.bytes)
			count, sum, squares = count+key.weight, sum+key.weight*size, squares+key.weight*size*size
		}
	}
	if sum == 0 {
		return 0
	}
	return squares*count/(sum*sum) - 1
}

// bigScanEvery is the least time between two pages of the slow scan for big keys. The scan finds those that no
// gateway has seen being written.
const bigScanEvery = 200 * time.Millisecond

// measure estimates the use of each database on each node, and updates the notes. A node that does not answer
// keeps its last figures.
func (m *meter) measure(router *route.Router, config *snapshot.Tenant, candidates []string) []*dbUsage {
	usages, byDB := m.newUsages(config)
	big := bigBytes(config.Quota.MemoryBytes)
	m.listKeys(byDB, candidates)
	m.planCalls(usages, config.Policy.Eviction, big)
	runSampleCalls(router, usages)
	if config.Policy.Eviction == snapshot.EvictVolatileLRU && (mayBorrow(config) || m.notes.BorrowedUnder != "") {
		m.countUnevictableKeys(usages)
	}

	// Candidates and big keys stay in the notes if their node did not answer. The other big keys are noted afresh.
	m.notes.Candidates = slices.DeleteFunc(m.notes.Candidates, func(name []byte) bool {
		u := byDB[NodeDB{Node: nodeOf(m.keys, name)}]
		return u != nil && u.listed[string(name)] && !u.node.failed()
	})
	m.notes.Candidates = m.notes.Candidates[:min(len(m.notes.Candidates), ledger.MaxCandidates)]
	m.notes.Big = slices.DeleteFunc(m.notes.Big, func(key bigKey) bool { return byDB[key.DB] == nil || !byDB[key.DB].failed() })
	for _, u := range usages {
		if !u.failed() {
			u.estimate()
			u.estimateUnevictable(config.Policy.Eviction)
			m.noteBig(u, big)
		}
	}
	slices.SortFunc(m.notes.Big, func(a, b bigKey) int { return cmp.Compare(b.Bytes, a.Bytes) })
	m.notes.Big = m.notes.Big[:min(len(m.notes.Big), maxBigKeys)]
	variance := sizeVariance(usages)
	m.notes.SizeVariance = max(variance, 0.8*m.notes.SizeVariance+0.2*variance)
	return usages
}

// listKeys lists the known big keys and the candidates, which are measured one by one.
func (m *meter) listKeys(byDB map[NodeDB]*dbUsage, candidates []string) {
	list := func(db NodeDB, name []byte) {
		if u := byDB[db]; u != nil && (u.isStray == nil || !u.isStray(name)) {
			u.listed[string(name)] = true
		}
	}
	var moved []string // These are on another node now, after a failover or a move of their slot.
	for _, key := range m.notes.Big {
		list(key.DB, key.Name)
		if nodeOf(m.keys, key.Name) != key.DB.Node {
			moved = append(moved, string(key.Name))
		}
	}
	m.notes.addCandidates(slices.Concat(moved, candidates))
	databases := m.keys.Databases()
	for _, name := range m.notes.Candidates { // A candidate is only a name, and can be in any database.
		for _, database := range databases {
			list(NodeDB{nodeOf(m.keys, name), database}, name)
		}
	}
}

// planCalls plans the calls for each database. It chooses the size of the sample from how much the sizes of keys
// vary, and divides the sample among the databases by their numbers of keys.
func (m *meter) planCalls(usages []*dbUsage, policy snapshot.Eviction, big int64) {
	var scanFrom int64
	if time.Since(m.notes.BigScanAt).Abs() >= bigScanEvery {
		scanFrom, m.notes.BigScanAt = big, time.Now()
	}
	var keys int64
	for _, u := range usages {
		keys += u.Keys
	}
	samples := min(max(m.notes.SizeVariance/(precision*precision), minSamples), maxSamples)
	for _, u := range usages {
		share := maxSamples / 2 / len(usages)
		if keys > 0 {
			share = int(samples * float64(u.Keys) / float64(keys))
		}
		u.plan(max(share, minNodeSamples), policy == snapshot.EvictVolatileLRU, scanFrom)
	}
}

// foundUnlistedBigKey reports whether the measurement came upon a big key that could change the estimate by more
// than precision. The estimate is then poor: it leaves the key out if the scan found it, and counts it many times
// if the sample did. Measuring again lists the key. That is not done while a node fails to answer.
func (m *meter) foundUnlistedBigKey(usages []*dbUsage) bool {
	tolerable := precision * float64(m.use())
	return slices.ContainsFunc(usages, func(u *dbUsage) bool { return u.unlistedBigBytes > tolerable }) &&
		!slices.ContainsFunc(usages, (*dbUsage).failed)
}

// newUsages returns an empty dbUsage for each database on each node. The databases of a node are next to each
// other.
func (m *meter) newUsages(config *snapshot.Tenant) (all []*dbUsage, byDB map[NodeDB]*dbUsage) {
	m.notes.follow(nodeDBsOf(m.keys))
	byDB = make(map[NodeDB]*dbUsage)
	var onNode *nodeUsage
	for _, noted := range m.notes.DBs {
		node := noted.Node
		if onNode == nil || onNode.Node != node {
			onNode = &nodeUsage{Node: node, cap: nodeCap(config, m.keys, node.Cluster), lender: m.lending.Find(m.keys.Clusters[node.Cluster], node.Addr)}
		}
		u := &dbUsage{dbNotes: noted, before: *noted, node: onNode, listed: make(map[string]bool), steadyMS: math.MaxInt64}
		if m.keys.External() {
			onNode.cap = math.MaxInt64 / 2
		} else if m.keys.HoldsStrays(node.Cluster) {
			u.isStray = func(key []byte) bool { return !m.keys.Owns(node.Cluster, key) }
		}
		if p := m.silent[node]; p != nil && !p.answered.Load() {
			u.failure, u.skipped = p.failure, true
		}
		all, onNode.dbs, byDB[noted.NodeDB] = append(all, u), append(onNode.dbs, u), u
	}
	return all, byDB
}

// noteBig adds a database's keys of at least big bytes to the notes.
func (m *meter) noteBig(u *dbUsage, big int64) {
	seen := make(map[string]bool)
	for _, key := range slices.Concat(u.measured, u.sampled, u.scanned) {
		if !key.named || key.bytes < big || seen[key.name] {
			continue
		}
		seen[key.name] = true
		if !u.listed[key.name] {
			u.unlistedBigBytes = max(u.unlistedBigBytes, key.weight*float64(key.bytes))
		}
		m.notes.Big = append(m.notes.Big, bigKey{u.NodeDB, []byte(key.name), key.bytes})
	}
}
