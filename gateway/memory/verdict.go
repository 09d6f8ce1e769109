package memory

import (
	"slices"
	"time"

	"example.com/leasehold/gateway/keyspace"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
)

// enforcement is the part of a reading that follows measuring: it evicts, and says what may be written.
type enforcement struct {
	*meter
	config *snapshot.Tenant
	usages []*dbUsage
	nodes  []*nodeUsage
	waiting   waitingWrite
	// othersCredit is the credit that other gateways hold.
	othersCredit int64
	borrowing borrowing

	meterResult
	// quota is the tenant's own, and freed the bytes that were evicted.
	quota, freed int64
}

// capOf returns the most that the tenant may keep on a node, which grows with what it borrows.
// capped is false where its limit over all nodes is what binds.
func (v *enforcement) capOf(n *nodeUsage) (bytes int64, capped bool) {
	if v.Limit == v.quota {
		return n.cap, n.cap < v.quota
	}
	return int64(float64(n.cap) * float64(v.Limit) / float64(v.quota)), n.cap < v.quota
}

// maxCredit returns the most that the reading gives out unasked.
func (v *enforcement) maxCredit() int64 { return max(usualMaxCredit(v.quota), v.use()/16) }

// evict brings the tenant down to its limit and its caps, as far as time and its policy allow.
func (v *enforcement) evict(router *route.Router) {
	config, need := v.config, v.waiting
	if v.quota, v.Limit = config.Quota.MemoryBytes, v.borrowing.limit; v.keys.External() {
		v.quota = max(v.quota, 2*v.use()) + need.bytes // Its own maxmemory is what binds.
		v.Limit = v.quota
	}
	e := eviction{router: router, volatile: config.Policy.Eviction == snapshot.EvictVolatileLRU, urgent: v.borrowing.urgent, until: time.Now().Add(evictFor)}
	e.relabel = keyspace.RelabelChannel(config)
	if follower := config.Placement.Follower; follower != nil && follower.Mirrored {
		e.dropped = v.dropped
	}
	evicts := config.Policy.Eviction != snapshot.EvictNone && !v.keys.External()
	if excess := v.use() - v.Limit; evicts && excess > 0 && v.notes.BorrowedUnder != "" {
		e.freeBigKeys(v.usages, excess, max(v.quota, v.Limit-v.quota))
	}
	for _, n := range v.nodes {
		limit, capped := v.capOf(n)
		target := limit
		if n.Node == need.node && need.bytes <= withSlack(limit) {
			target = min(target, withSlack(limit)-need.bytes)
		}
		if capped && n.bytes() > target && (!evicts || !e.free(n.dbs, n.bytes()-target) && !n.failed()) && n.bytes() > limit {
			v.FullNodes = append(v.FullNodes, n.Node)
			v.Overrun = v.Overrun || overrun(n.bytes(), limit)
		}
	}
	// More credit than a reading gives out is for a large write. Room was made for that when it was granted, and if it
	// has just landed it would count twice. A borrower's credit may date from when it had far more room.
	expected := v.othersCredit
	if (expected > v.maxCredit() || v.notes.BorrowedUnder != "") && !need.urgent {
		expected = 0
	}
	target := max(0, min(v.Limit, withSlack(v.Limit)-expected-max(need.bytes, v.Limit/40)))
	enough := evicts && e.free(v.usages, v.use()-target)
	// A node that did not answer may have plenty to evict, and one that is deleting expired
	// keys makes room by itself, so writes wait for those.
	promising := func(u *dbUsage) bool { return u.failed() || u.expiring() }
	v.CannotEvict = !v.keys.External() && (!evicts || !enough && !slices.ContainsFunc(v.usages, promising))
	v.Bytes, v.Unevictable, v.evicted, v.freed = v.use(), v.unevictable(), e.keys, e.bytes
	v.Overrun = v.Overrun || overrun(v.Bytes, v.Limit) || overrun(v.Unevictable, v.quota)
	v.Full, v.moreToEvict = v.CannotEvict && v.Bytes > v.quota, enough && (v.Bytes > target || v.borrowing.falling)
}

// bound is one limit on what may be written, and what counts against it.
type bound struct {
	use, limit int64
	// needed says that the write which waits would count against it too.
	needed bool
}

// bounds returns the limits that eviction can make room under, and those on keys that cannot be evicted.
func (v *enforcement) bounds() (all, lasting []bound) {
	all, lasting = []bound{{v.Bytes, v.Limit, true}}, []bound{{v.Unevictable, v.quota, true}}
	for _, n := range v.nodes {
		if limit, capped := v.capOf(n); capped && !n.failed() && !slices.Contains(v.FullNodes, n.Node) {
			needed := n.Node == v.waiting.node
			all, lasting = append(all, bound{n.bytes(), limit, needed}), append(lasting, bound{n.unevictable(), n.cap, needed})
			v.moreToEvict = v.moreToEvict || n.bytes() > limit
		}
	}
	return all, lasting
}

// borrowerCredit returns the most credit that a borrower gets. Eviction cannot undo an overshoot of keys that are never evicted,
// and gateways that do without the ledger can give the same room out twice, so it is half of the room for those. It is
// small while a node's figure is an old one, since each reading would give that room out again.
func (v *enforcement) borrowerCredit(lasting []bound) int64 {
	most := v.quota
	if v.config.Policy.Eviction != snapshot.EvictLRU && slices.ContainsFunc(v.usages, func(u *dbUsage) bool { return u.failed() || u.unevictableKeys == nil }) {
		most /= 40
	}
	for _, b := range lasting {
		most = min(most, (withSlack(b.limit)-b.use)/2)
	}
	return most
}

// setCredit sets the credit. Any write could be of a key that is never evicted, so a borrower's credit
// is also held to the room that its own quota has for those.
func (v *enforcement) setCredit() {
	all, lasting := v.bounds()
	out, fits := v.othersCredit+v.waiting.inFlight, v.waiting.bytes > 0
	v.Room, v.Tight = v.maxCredit(), v.evicted > 0
	for _, b := range slices.Concat(all, lasting) {
		var wanted int64
		if b.needed {
			// Idle gateways keep a little credit, which must not keep a write waiting for ever.
			wanted = v.waiting.bytes
			fits = fits && b.use+wanted+max(0, out-b.limit/20) <= withSlack(b.limit)
		}
		v.Room, v.Tight = min(v.Room, withSlack(b.limit)-b.use), v.Tight || near(b.use, wanted, b.limit)
	}
	if v.borrowing.falling {
		v.Room = min(v.Room, 0)
	}
	if v.moreToEvict {
		v.minCredit = v.freed / 2
	}
	if v.Limit > v.quota || v.notes.BorrowedUnder != "" {
		most := v.borrowerCredit(lasting)
		v.Room, v.minCredit = min(v.Room, most), max(0, min(v.minCredit, most-out))
	}
	if fits {
		v.Room = max(v.Room, v.waiting.bytes+out)
	}

	v.FullestBytes, v.FullestCap = v.Bytes, v.quota
	for _, n := range v.nodes {
		if n.cap < v.quota && (v.FullestCap == v.quota || n.cap-n.bytes() < v.FullestCap-v.FullestBytes) {
			v.FullestBytes, v.FullestCap = n.bytes(), n.cap
		}
	}

	v.SteadyMS = longestIdle.Milliseconds()
	for _, u := range v.usages {
		if v.SteadyMS = min(v.SteadyMS, u.steadyMS); u.failed() {
			v.SteadyMS = 0
			v.log.Warn("cannot meter a node, so its last figure stands", "tenant", v.config.Name, "node", u.Addr, "error", string(resp.Text(u.failure)))
		}
		v.Keys += u.Keys - u.strays
	}
}
