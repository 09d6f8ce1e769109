package memory

import (
	"slices"
	"time"

	"example.com/leasehold/gateway/lending"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
)

// borrowing is what one measurement lets a tenant hold.
type borrowing struct {
	// limit is the quota plus what may be borrowed, in bytes.
	limit int64
	// falling is true if the next measurement will lower the limit further.
	falling bool
	// urgent is true if other tenants' writes wait for the borrowed memory, or soon will.
	urgent bool
}

// mayBorrow reports whether a tenant's settings allow it to borrow. A migrating tenant may not, because only its
// quota is reserved on the other clusters.
func mayBorrow(config *snapshot.Tenant) bool {
	return config.Quota.MayBorrow() && config.Policy.Eviction != snapshot.EvictNone &&
		config.Placement.Follower == nil && len(config.Placement.Strays) == 0
}

// ExpiryMatters reports whether a key that loses its expiry must be paid for again. The key could be in borrowed
// memory, and volatile-lru could no longer evict it to give that memory back.
func (q *Quota) ExpiryMatters() bool {
	config := q.Config()
	return config.Policy.Eviction == snapshot.EvictVolatileLRU && (config.Quota.MayBorrow() || q.Latest().Borrowed > 0)
}

// effectiveConfig returns the settings to measure and evict by. If a borrower has changed to a policy that evicts
// fewer keys, it first gives back all that it borrowed under the former policy. Until then the settings have the
// former policy and no borrowing, and underFormerPolicy is true.
func (m *meter) effectiveConfig(config *snapshot.Tenant) (_ *snapshot.Tenant, underFormerPolicy bool) {
	former, present := m.notes.BorrowedUnder, config.Policy.Eviction
	if former == "" || former == present || present == snapshot.EvictLRU {
		return config, false
	}
	changed := *config
	changed.Policy.Eviction, changed.Quota.BurstMemoryBytes = former, 0
	return &changed, true
}

// borrowingLimit returns what the tenant may hold, given what has just been measured. It may borrow only while its
// unevictable keys fit in its own quota and caps.
func (m *meter) borrowingLimit(config *snapshot.Tenant, nodes []*nodeUsage) borrowing {
	quota, use := config.Quota.MemoryBytes, m.use()
	l := borrowing{limit: quota}
	overCap := func(n *nodeUsage) bool { return n.unevictable() > n.cap }
	if mayBorrow(config) && !m.keys.External() && m.unevictable() <= quota && !slices.ContainsFunc(nodes, overCap) {
		l.limit += m.lendable(config, nodes)
	}
	if m.notes.BorrowedUnder == "" {
		return l
	}
	// A large loan goes back in steps, with a measurement before each. Otherwise a small relative error in the
	// first estimate could take the tenant below its quota.
	if step := use - max((use-quota)/2, quota/4); step > l.limit {
		l.limit, l.falling = step, true
	}
	l.urgent = slices.ContainsFunc(nodes, func(n *nodeUsage) bool { return n.lender != nil && n.lender.Urgent() })
	return l
}

// lendable returns the bytes that the tenant's nodes will lend it. Its keys keep their distribution over the nodes
// as it grows and shrinks, so the node with the least to spare decides.
func (m *meter) lendable(config *snapshot.Tenant, nodes []*nodeUsage) int64 {
	if latest := m.curve(); latest != nil && (m.notes.Curve == nil || latest.MeasuredAt.After(m.notes.Curve.MeasuredAt)) {
		m.notes.Curve = latest
	}
	use := m.use()
	bid := lending.NewBid(config.Quota, use, m.notes.Curve, time.Now())
	most := float64(config.Quota.MemoryCeiling() - config.Quota.MemoryBytes)
	for _, n := range nodes {
		part := 1 / float64(len(nodes))
		if use > 0 {
			part = float64(n.bytes()) / float64(use)
		}
		allowed, known := int64(0), false
		if n.lender != nil && !n.failed() {
			allowed, known = n.lender.Allowance(config.ID, bid.Part(part))
		}
		if !known { // The tenant keeps what it had, and does not grow.
			most = min(most, float64(m.notes.Borrowed))
		} else if part > 0 {
			most = min(most, float64(allowed)/part)
		}
	}
	return int64(most)
}

// postBids runs after eviction. It notes and returns what the tenant has borrowed, and posts a bid on each of its
// nodes that lends.
func (m *meter) postBids(config *snapshot.Tenant, nodes []*nodeUsage, l borrowing) (borrowed int64) {
	quota, use := config.Quota.MemoryBytes, m.use()
	if l.limit > quota || m.notes.BorrowedUnder != "" {
		borrowed = max(0, use-max(quota, m.unevictable()))
	}
	m.notes.Borrowed, m.notes.BorrowedUnder = borrowed, ""
	if l.limit > quota || borrowed > 0 {
		m.notes.BorrowedUnder = config.Policy.Eviction
	}
	var bid lending.Bid
	if mayBorrow(config) {
		bid = lending.NewBid(config.Quota, use, m.notes.Curve, time.Now())
	} else {
		m.notes.Curve = nil
	}
	bid.Borrowed = borrowed
	for _, n := range nodes {
		if n.lender != nil && !n.failed() {
			here := bid.Part(float64(n.bytes()) / float64(max(use, 1)))
			here.Growth = n.tableGrowth()
			n.lender.Post(config.ID, here, config.Quota.MayBorrow())
		}
	}
	return borrowed
}

// countUnevictableKeys asks the nodes how many of the tenant's keys have no expiry. A sample cannot tell that well
// enough if they are a small fraction of all keys.
func (m *meter) countUnevictableKeys(usages []*dbUsage) {
	router := m.withMeterTimeout(m.asGateway())
	if router.Map() != m.keys {
		return
	}
	nodes := slices.DeleteFunc(nodesOf(usages), (*nodeUsage).failed)
	calls := make([]route.Call, len(nodes))
	for i, n := range nodes {
		calls[i] = route.Call{Wire: resp.AppendCommand(nil, "INFO", "keyspace"), To: NodeDB{Node: n.Node}.target()}
	}
	for i, reply := range router.Do(calls...) {
		if resp.IsError(reply) {
			continue
		}
		counts, numbers := engine.ParseMemory(string(resp.Text(reply))).Keys, m.keys.Numbers(nodes[i].Cluster)
		for _, u := range nodes[i].dbs {
			keys := counts[numbers[u.Database]]
			u.unevictableKeys = new(keys.All - keys.Expiring)
		}
	}
}

// estimateUnevictable sets the bytes of a database that the policy protects from eviction.
func (u *dbUsage) estimateUnevictable(policy snapshot.Eviction) {
	var listedKeys, listedBytes, drawn, drawnBytes, keys, bytes float64
	for _, key := range u.measured {
		if key.idle < 0 {
			listedKeys, listedBytes = listedKeys+1, listedBytes+float64(key.bytes)
		}
	}
	for _, key := range u.sampled {
		drawn, drawnBytes = drawn+1, drawnBytes+float64(key.bytes)
		if key.idle < 0 {
			keys, bytes = keys+key.weight, bytes+key.weight*float64(key.bytes)
		}
	}
	if u.unevictableKeys != nil {
		mean := drawnBytes / max(drawn, 1)
		if keys > 0 {
			mean = bytes / keys
		}
		bytes = mean * max(0, float64(*u.unevictableKeys)-listedKeys)
	}
	switch policy {
	case snapshot.EvictNone:
		u.Unevictable = u.Bytes
	case snapshot.EvictVolatileLRU:
		u.Unevictable = min(u.Bytes, int64(listedBytes+bytes))
	case snapshot.EvictLRU:
		u.Unevictable = 0
	}
}
