package memory

import (
	"cmp"
	"log/slog"
	"math"
	"slices"
	"time"

	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/lending"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

// bigScanEvery is the least time between two pages of the scan that finds big
// keys which no gateway has seen being written.
const bigScanEvery = 200 * time.Millisecond

// Reading is what gateways know of a tenant's memory. The ledger holds it as JSON.
type Reading struct {
	Bytes int64 `json:"bytes"`
	Keys  int64 `json:"keys"`
	// Limit is the quota and what the tenant may borrow. Borrowed is the part of Bytes that it
	// has, and Unevictable the part that its policy would not evict.
	Limit       int64 `json:"limit,omitempty"`
	Borrowed    int64 `json:"borrowed,omitempty"`
	Unevictable int64 `json:"unevictable,omitempty"`
	// FullestBytes and FullestCap are of the node with the least room under its cap, or Bytes and
	// the quota where no node has a lower cap. They leave out what the tenant may borrow.
	FullestBytes int64 `json:"fullest_bytes,omitempty"`
	FullestCap   int64 `json:"fullest_cap,omitempty"`
	// Returning says that it has more to give back than one reading could evict.
	Returning bool `json:"returning,omitempty"`
	// Room is the credit that the reading allows.
	Room int64 `json:"room"`
	// CannotEvict says that eviction can make no more room, and Full that use is then
	// over the quota. FullNodes are likewise over their cap.
	CannotEvict     bool   `json:"stuck,omitempty"`
	Full      bool   `json:"full,omitempty"`
	FullNodes []Node `json:"full_nodes,omitempty"`
	// Tight says that use is near enough to the quota, or to the cap of a node that is
	// not full, for writes to wait for room.
	Tight bool `json:"tight,omitempty"`
	// Overrun says that use is so far over the quota, or a cap, that nothing more
	// can be let through.
	Overrun bool `json:"overrun,omitempty"`
	// SteadyMS is how long use should stay as it is without writes, going by the
	// expiry of the keys that were looked at.
	SteadyMS int64 `json:"steady_ms,omitempty"`
}

// hasAmpleRoom reports whether the tenant is far from its quota, and from the cap of every node.
func (r *Reading) hasAmpleRoom(config *snapshot.Tenant) bool {
	quota := config.Quota.MemoryBytes
	return r.Bytes < quota/2 && r.Room >= usualMaxCredit(quota) && len(r.FullNodes) == 0
}

// waitingWrite is a write that waits for room.
type waitingWrite struct {
	bytes int64
	node  Node
	// inFlight is what the same gateway has spent on writes that are not yet answered.
	inFlight int64
	// urgent says that it cannot wait for other gateways to give back their credit.
	urgent bool
}

// meterResult is a reading, and what else came of taking it.
type meterResult struct {
	Reading
	// minCredit is credit to give in any case, while eviction works off a large excess.
	minCredit   int64
	evicted int64
	moreToEvict  bool
}

// meter measures a tenant and evicts for it. One goroutine at a time uses it.
type meter struct {
	router, asGateway func() *route.Router
	lending           *lending.Nodes
	curve             func() *usage.Curve
	dropped           func(database int, keys [][]byte)
	// keys is the map of the latest reading.
	keys  *route.Map
	log   *slog.Logger
	notes notes
	// silent are the nodes that have not answered since they missed a deadline.
	silent map[Node]*probe
}

// withMeterTimeout takes a router off the tenant's own deadline, which may be too short for this
// work, or too long for writers.
func (m *meter) withMeterTimeout(router *route.Router) *route.Router {
	const nodePatience = time.Second
	router.Follow(&snapshot.Policy{TimeoutMS: nodePatience.Milliseconds()})
	return router
}

// run takes a reading, and makes room for a need beside the credit held elsewhere.
func (m *meter) run(config *snapshot.Tenant, candidates []string, need waitingWrite, elsewhere int64) meterResult {
	config, returning := m.effectiveConfig(config)
	var router *route.Router
	var usages []*dbUsage
	for router == nil || router.Replaced() {
		router = m.withMeterTimeout(m.router())
		m.keys = router.Map()
		if usages = m.measure(router, config, candidates); m.foundUnlistedBigKey(usages) {
			usages = m.measure(router, config, nil)
		}
	}
	defer m.watchSilent(usages)
	if !slices.ContainsFunc(usages, (*dbUsage).failed) {
		m.notes.Answered = time.Now()
	}
	v := enforcement{meter: m, config: config, usages: usages, nodes: nodesOf(usages), waiting: need, othersCredit: elsewhere}
	m.claimOverflow(config, v.nodes, need)
	v.borrowing = m.borrowingLimit(config, v.nodes)
	v.evict(router)
	v.setCredit()
	if v.Borrowed = m.postBids(config, v.nodes, v.borrowing); returning { // What is written now must not be evicted under the former policy.
		v.Room, v.minCredit, v.moreToEvict = 0, 0, true
	}
	v.Returning = returning || v.moreToEvict && m.notes.BorrowedUnder != ""
	return v.meterResult
}

func (m *meter) use() (bytes int64) {
	for _, node := range m.notes.DBs {
		bytes += node.Bytes
	}
	return bytes
}

func (m *meter) unevictable() (bytes int64) {
	for _, node := range m.notes.DBs {
		bytes += min(node.Unevictable, node.Bytes)
	}
	return bytes
}

// measure brings the notes up to date for every node that answers.
func (m *meter) measure(router *route.Router, config *snapshot.Tenant, candidates []string) []*dbUsage {
	usages, byPart := m.newUsages(config)
	list := func(part NodeDB, name []byte) {
		if u := byPart[part]; u != nil && (u.isStray == nil || !u.isStray(name)) {
			u.listed[string(name)] = true
		}
	}
	var moved []string // in a failover, or with their slot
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

	big, scanFrom := bigBytes(config.Quota.MemoryBytes), int64(0)
	if time.Since(m.notes.BigScanAt).Abs() >= bigScanEvery {
		scanFrom, m.notes.BigScanAt = big, time.Now()
	}
	var keys int64
	for _, u := range usages {
		keys += u.Keys
	}
	samples := min(max(m.notes.SizeVariance/(precision*precision), minSamples), maxSamples)
	for _, u := range usages {
		part := maxSamples / 2 / len(usages)
		if keys > 0 {
			part = int(samples * float64(u.Keys) / float64(keys))
		}
		u.plan(max(part, minNodeSamples), config.Policy.Eviction == snapshot.EvictVolatileLRU, scanFrom)
	}
	runSampleCalls(router, usages)
	if config.Policy.Eviction == snapshot.EvictVolatileLRU && (mayBorrow(config) || m.notes.BorrowedUnder != "") {
		m.countUnevictableKeys(usages)
	}

	m.notes.Candidates = slices.DeleteFunc(m.notes.Candidates, func(name []byte) bool {
		u := byPart[NodeDB{Node: nodeOf(m.keys, name)}]
		return u != nil && u.listed[string(name)] && !u.node.failed()
	})
	m.notes.Candidates = m.notes.Candidates[:min(len(m.notes.Candidates), ledger.MaxCandidates)]
	m.notes.Big = slices.DeleteFunc(m.notes.Big, func(key bigKey) bool { return byPart[key.DB] == nil || !byPart[key.DB].failed() })
	for _, u := range usages {
		if !u.failed() {
			u.estimate()
			u.estimateUnevictable(config.Policy.Eviction)
			m.noteBig(u, big)
		}
	}
	slices.SortFunc(m.notes.Big, func(a, b bigKey) int { return cmp.Compare(b.Bytes, a.Bytes) })
	m.notes.Big = m.notes.Big[:min(len(m.notes.Big), maxBigKeys)]
	latest := sizeVariance(usages)
	m.notes.SizeVariance = max(latest, 0.8*m.notes.SizeVariance+0.2*latest)
	return usages
}

// foundUnlistedBigKey reports whether measuring again would do much better. A big key that was
// not listed counts for nothing if the scan found it, and for many if a sample did.
func (m *meter) foundUnlistedBigKey(usages []*dbUsage) bool {
	tolerable := precision * float64(m.use())
	return slices.ContainsFunc(usages, func(u *dbUsage) bool { return u.unlistedBigBytes > tolerable }) &&
		!slices.ContainsFunc(usages, (*dbUsage).failed)
}

// newUsages returns an entry for each part, and keeps notes on those alone.
func (m *meter) newUsages(config *snapshot.Tenant) (all []*dbUsage, byPart map[NodeDB]*dbUsage) {
	m.notes.follow(nodeDBsOf(m.keys))
	byPart = make(map[NodeDB]*dbUsage)
	var total *nodeUsage
	for _, noted := range m.notes.DBs {
		node := noted.Node
		if total == nil || total.Node != node {
			total = &nodeUsage{Node: node, cap: nodeCap(config, m.keys, node.Cluster), lender: m.lending.Find(m.keys.Clusters[node.Cluster], node.Addr)}
		}
		u := &dbUsage{dbNotes: noted, before: *noted, node: total, listed: make(map[string]bool), steadyMS: math.MaxInt64}
		if m.keys.External() {
			total.cap = math.MaxInt64 / 2
		} else if m.keys.HoldsStrays(node.Cluster) {
			u.isStray = func(key []byte) bool { return !m.keys.Owns(node.Cluster, key) }
		}
		if k := m.silent[node]; k != nil && !k.answered.Load() {
			u.failure, u.skipped = k.failure, true
		}
		all, total.dbs, byPart[noted.NodeDB] = append(all, u), append(total.dbs, u), u
	}
	return all, byPart
}

func (m *meter) noteBig(u *dbUsage, big int64) {
	seen := make(map[string]bool)
	for _, key := range slices.Concat(u.measured, u.sampled, u.scanned) {
		if key.named && key.bytes >= big && !seen[key.name] {
			if seen[key.name] = true; !u.listed[key.name] {
				u.unlistedBigBytes = max(u.unlistedBigBytes, key.weight*float64(key.bytes))
			}
			m.notes.Big = append(m.notes.Big, bigKey{u.NodeDB, []byte(key.name), key.bytes})
		}
	}
}

// report describes the last reading for tenantd.
func (m *meter) report(reading Reading, began time.Time) *usage.Memory {
	report := &usage.Memory{Bytes: reading.Bytes, Keys: reading.Keys, MeasuredAt: began, BorrowedBytes: reading.Borrowed, UnevictableBytes: reading.Unevictable}
	if answered := m.notes.Answered; !answered.IsZero() && answered.Before(began) {
		report.MeasuredAt = answered
	}
	for _, cluster := range m.keys.Clusters {
		report.Fullest = append(report.Fullest, usage.NodeUse{Cluster: cluster.Config().Name})
	}
	onNode := make(map[Node]int64)
	for _, part := range m.notes.DBs {
		onNode[part.Node] += part.Bytes
		fullest := &report.Fullest[part.Cluster]
		fullest.Bytes = max(fullest.Bytes, onNode[part.Node])
	}
	if reading.Borrowed > 0 {
		for i := range report.Fullest {
			fullest := &report.Fullest[i].Bytes
			*fullest = int64(float64(*fullest) * float64(reading.Bytes-reading.Borrowed) / float64(reading.Bytes))
		}
	}
	for _, key := range m.notes.Big[:min(len(m.notes.Big), usage.MaxKeys)] {
		report.BigKeys = append(report.BigKeys, usage.BigKey{Key: usage.KeyOf(key.DB.Database, string(key.Name)), Bytes: key.Bytes})
	}
	return report
}
