package memory

import (
	"log/slog"
	"slices"
	"time"

	"example.com/leasehold/gateway/lending"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

// Measurement is what gateways know of a tenant's memory, after the eviction that went with measuring it. The
// ledger stores it as JSON.
type Measurement struct {
	Bytes int64 `json:"bytes"`
	Keys  int64 `json:"keys"`
	// Limit is the quota plus what the tenant may borrow. Borrowed is the part of Bytes that is borrowed, and
	// Unevictable the part that the eviction policy protects from eviction.
	Limit       int64 `json:"limit,omitempty"`
	Borrowed    int64 `json:"borrowed,omitempty"`
	Unevictable int64 `json:"unevictable,omitempty"`
	// FullestBytes and FullestCap are the use and the cap on the node with the least room under its cap. If no
	// node's cap is below the quota, they are Bytes and the quota. The cap leaves out what the tenant may borrow.
	FullestBytes int64 `json:"fullest_bytes,omitempty"`
	FullestCap   int64 `json:"fullest_cap,omitempty"`
	// Returning is true while the tenant has more borrowed memory to give back than one measurement could evict.
	Returning bool `json:"returning,omitempty"`
	// Room is the credit, in bytes, that all gateways together may spend until the next measurement.
	Room int64 `json:"room"`
	// CannotEvict is true if eviction can make no more room. Full is true if use is also over the quota. FullNodes
	// are the nodes on which use is over the cap and cannot be evicted.
	CannotEvict bool   `json:"stuck,omitempty"`
	Full        bool   `json:"full,omitempty"`
	FullNodes   []Node `json:"full_nodes,omitempty"`
	// NearLimit is true if use is so near the quota, or the cap on a node that is not full, that writes may have
	// to wait for room.
	NearLimit bool `json:"tight,omitempty"`
	// Overrun is true if use is so far over the quota or a cap that even SpendOverQuota and running scripts may
	// add nothing.
	Overrun bool `json:"overrun,omitempty"`
	// SteadyMS is the time in milliseconds until the first of the sampled keys expires. Without writes, use should
	// not change before then.
	SteadyMS int64 `json:"steady_ms,omitempty"`
}

// hasAmpleRoom reports whether the tenant is far from its quota, and from the cap on every node.
func (r *Measurement) hasAmpleRoom(config *snapshot.Tenant) bool {
	quota := config.Quota.MemoryBytes
	return r.Bytes < quota/2 && r.Room >= usualMaxCredit(quota) && len(r.FullNodes) == 0
}

// waitingWrite is the first write in a gateway's queue, for which the meter makes room.
type waitingWrite struct {
	bytes int64
	// node is the primary of the write's keys, or zero unless they are all on one.
	node Node
	// inFlight is the credit that the same gateway has spent on writes that are not yet answered.
	inFlight int64
	// urgent is true if the write can no longer wait for other gateways to give back their credit. Eviction then
	// makes room for that credit as well.
	urgent bool
}

// meterResult is a measurement, and what the meter did while taking it.
type meterResult struct {
	Measurement
	// minCredit is credit that is given out even if there is no room, so that writes go on while eviction works
	// off a large excess.
	minCredit int64
	// evicted is a number of keys.
	evicted int64
	// moreToEvict is true if the next measurement should follow at once, to go on evicting.
	moreToEvict bool
}

// meter measures a tenant and evicts for it. One goroutine at a time uses it.
type meter struct {
	router, asGateway func() *route.Router
	lending           *lending.Nodes
	curve             func() *usage.Curve
	dropped           func(database int, keys [][]byte)
	// keys is where the tenant's keys were during the latest measurement.
	keys  *route.Map
	log   *slog.Logger
	notes notes
	// silent has the nodes that missed a deadline, and have not answered a measurement since.
	silent map[Node]*probe
}

// withMeterTimeout replaces the tenant's timeout on a router. The tenant's may be too short for the meter's
// scripts, or too long for the writes that wait for them.
func (m *meter) withMeterTimeout(router *route.Router) *route.Router {
	const timeout = time.Second
	router.Follow(&snapshot.Policy{TimeoutMS: timeout.Milliseconds()})
	return router
}

// run measures the tenant, evicts what is over its limits, and works out the credit until the next measurement. It
// also makes room for a waiting write, and for the credit that other gateways hold.
func (m *meter) run(config *snapshot.Tenant, candidates []string, waiting waitingWrite, othersCredit int64) meterResult {
	config, underFormerPolicy := m.effectiveConfig(config)
	var router *route.Router
	var usages []*dbUsage
	for router == nil || router.Replaced() { // If a migration switches meanwhile, the new nodes are measured.
		router = m.withMeterTimeout(m.router())
		m.keys = router.Map()
		usages = m.measure(router, config, candidates)
		if m.foundUnlistedBigKey(usages) {
			usages = m.measure(router, config, nil)
		}
	}
	defer m.watchSilent(usages)
	if !slices.ContainsFunc(usages, (*dbUsage).failed) {
		m.notes.Answered = time.Now()
	}

	e := enforcement{meter: m, config: config, usages: usages, nodes: nodesOf(usages), waiting: waiting, othersCredit: othersCredit}
	m.claimOverflow(config, e.nodes, waiting)
	e.borrowing = m.borrowingLimit(config, e.nodes)
	e.setLimit()
	e.evict(router)
	e.setCredit()
	e.summarize()
	e.Borrowed = m.postBids(config, e.nodes, e.borrowing)
	if underFormerPolicy { // Writes must wait, or the former policy could evict keys that the new one promises to keep.
		e.Room, e.minCredit, e.moreToEvict = 0, 0, true
	}
	e.Returning = underFormerPolicy || e.moreToEvict && m.notes.BorrowedUnder != ""
	return e.meterResult
}

// use returns the tenant's bytes on all nodes. It falls as keys are evicted.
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

// report describes a measurement for tenantd. If a node did not answer, the report is dated as that node's figures
// are. The use on each cluster's fullest node leaves out what is borrowed.
func (m *meter) report(measurement Measurement, began time.Time) *usage.Memory {
	report := &usage.Memory{Bytes: measurement.Bytes, Keys: measurement.Keys, MeasuredAt: began, BorrowedBytes: measurement.Borrowed, UnevictableBytes: measurement.Unevictable}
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
	if measurement.Borrowed > 0 {
		for i := range report.Fullest {
			fullest := &report.Fullest[i].Bytes
			*fullest = int64(float64(*fullest) * float64(measurement.Bytes-measurement.Borrowed) / float64(measurement.Bytes))
		}
	}
	for _, key := range m.notes.Big[:min(len(m.notes.Big), usage.MaxKeys)] {
		report.BigKeys = append(report.BigKeys, usage.BigKey{Key: usage.KeyOf(key.DB.Database, string(key.Name)), Bytes: key.Bytes})
	}
	return report
}
