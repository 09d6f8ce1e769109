package memory

import (
	"slices"
	"time"

	"example.com/leasehold/gateway/keyspace"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
)

// enforcement is the part of meter.run that follows measuring. It holds the tenant to its limits by evicting, and
// works out how much may be written until the next measurement.
type enforcement struct {
	*meter
	config  *snapshot.Tenant
	usages  []*dbUsage
	nodes   []*nodeUsage
	waiting waitingWrite
	// othersCredit is the credit that other gateways hold, and may spend at any moment.
	othersCredit int64
	borrowing    borrowing

	// The methods fill in the rest.
	meterResult
	// quota is the tenant's limit without borrowing, and freed is the bytes that were evicted.
	quota, freed int64
}

// setLimit sets the quota and the limit to enforce. An adopted server is bound by its own maxmemory, so its quota
// is put out of reach.
func (e *enforcement) setLimit() {
	e.quota, e.Limit = e.config.Quota.MemoryBytes, e.borrowing.limit
	if e.keys.External() {
		e.quota = max(e.quota, 2*e.use()) + e.waiting.bytes
		e.Limit = e.quota
	}
}

// capOf returns the most bytes that the tenant may keep on a node, which grows in proportion to what it may
// borrow. capped is false if the cap is no lower than the limit over all nodes.
func (e *enforcement) capOf(n *nodeUsage) (bytes int64, capped bool) {
	if e.Limit == e.quota {
		return n.cap, n.cap < e.quota
	}
	return int64(float64(n.cap) * float64(e.Limit) / float64(e.quota)), n.cap < e.quota
}

// maxCredit returns the most credit that a measurement gives out, unless a waiting write needs more. It exceeds
// usualMaxCredit only for a tenant that has borrowed several times its quota.
func (e *enforcement) maxCredit() int64 { return max(usualMaxCredit(e.quota), e.use()/16) }

// evict brings the tenant down to its limit and its caps, as far as evictFor and the eviction policy allow.
func (e *enforcement) evict(router *route.Router) {
	ev := e.newEviction(router)
	mayEvict := e.config.Policy.Eviction != snapshot.EvictNone && !e.keys.External()
	if excess := e.use() - e.Limit; mayEvict && excess > 0 && e.notes.BorrowedUnder != "" {
		ev.freeBigKeys(e.usages, excess, max(e.quota, e.Limit-e.quota))
	}
	for _, n := range e.nodes {
		e.enforceCap(ev, n, mayEvict)
	}
	target := e.target()
	foundEnough := mayEvict && ev.free(e.usages, e.use()-target)

	// A node that did not answer may have plenty to evict, and one that is deleting expired keys makes room by
	// itself. In both cases writes wait instead of being refused.
	roomMayCome := foundEnough || slices.ContainsFunc(e.usages, func(u *dbUsage) bool { return u.failed() || u.expiring() })
	e.CannotEvict = !e.keys.External() && (!mayEvict || !roomMayCome)
	e.Bytes, e.Unevictable, e.evicted, e.freed = e.use(), e.unevictable(), ev.keys, ev.bytes
	e.Overrun = e.Overrun || overrun(e.Bytes, e.Limit) || overrun(e.Unevictable, e.quota)
	e.Full = e.CannotEvict && e.Bytes > e.quota
	e.moreToEvict = foundEnough && (e.Bytes > target || e.borrowing.falling)
}

func (e *enforcement) newEviction(router *route.Router) *eviction {
	ev := &eviction{
		router: router, volatile: e.config.Policy.Eviction == snapshot.EvictVolatileLRU, urgent: e.borrowing.urgent,
		until: time.Now().Add(evictFor), relabel: keyspace.RelabelChannel(e.config),
	}
	if follower := e.config.Placement.Follower; follower != nil && follower.Mirrored {
		ev.dropped = e.dropped
	}
	return ev
}

// enforceCap evicts from one node until the tenant is within its cap there, and a write that waits for that node
// fits. If the tenant stays over the cap for want of keys to evict, the node is full.
func (e *enforcement) enforceCap(ev *eviction, n *nodeUsage, mayEvict bool) {
	limit, capped := e.capOf(n)
	target := limit
	if n.Node == e.waiting.node && e.waiting.bytes <= withSlack(limit) {
		target = min(target, withSlack(limit)-e.waiting.bytes)
	}
	if !capped || n.bytes() <= target {
		return
	}
	if mayEvict {
		foundEnough := ev.free(n.dbs, n.bytes()-target)
		if foundEnough || n.failed() {
			return
		}
	}
	if n.bytes() > limit {
		e.FullNodes = append(e.FullNodes, n.Node)
		e.Overrun = e.Overrun || overrun(n.bytes(), limit)
	}
}

// target returns the use to evict down to. That is the limit, or less if the slack above the limit could not hold
// both the other gateways' credit and the waiting write. Room for a fortieth of the limit is made even if no write
// waits.
func (e *enforcement) target() int64 {
	// Unless the waiting write is urgent, two kinds of credit are left out. More than maxCredit is for one large
	// write: room was made for it when it was granted, and it would count twice if it has just been applied. A
	// borrower's credit may date from when the tenant had far more room.
	expected := e.othersCredit
	if (expected > e.maxCredit() || e.notes.BorrowedUnder != "") && !e.waiting.urgent {
		expected = 0
	}
	return max(0, min(e.Limit, withSlack(e.Limit)-expected-max(e.waiting.bytes, e.Limit/40)))
}

// bound is one limit on what may be written, and the use that counts against it, in bytes.
type bound struct {
	use, limit int64
	// needed is true if the waiting write would count against the limit too.
	needed bool
}

// bounds returns the limits on all keys, and the limits on unevictable keys. Each list has one for the whole
// tenant, and one for each node with a cap. It also sets moreToEvict if a node is still over its cap.
func (e *enforcement) bounds() (all, unevictable []bound) {
	all, unevictable = []bound{{e.Bytes, e.Limit, true}}, []bound{{e.Unevictable, e.quota, true}}
	for _, n := range e.nodes {
		if limit, capped := e.capOf(n); capped && !n.failed() && !slices.Contains(e.FullNodes, n.Node) {
			needed := n.Node == e.waiting.node
			all, unevictable = append(all, bound{n.bytes(), limit, needed}), append(unevictable, bound{n.unevictable(), n.cap, needed})
			e.moreToEvict = e.moreToEvict || n.bytes() > limit
		}
	}
	return all, unevictable
}

// borrowerCredit returns the most credit that a borrower gets. Any write could be of an unevictable key, and those
// must fit in the tenant's own quota. Eviction cannot undo an overshoot of them, and two gateways without the
// ledger can give out the same room, so the credit is half of the room for such keys. It is far less while a
// node's figures are old, since each measurement would give out that room again.
func (e *enforcement) borrowerCredit(unevictable []bound) int64 {
	most := e.quota
	if e.config.Policy.Eviction != snapshot.EvictLRU && slices.ContainsFunc(e.usages, func(u *dbUsage) bool { return u.failed() || u.unevictableKeys == nil }) {
		most /= 40
	}
	for _, b := range unevictable {
		most = min(most, (withSlack(b.limit)-b.use)/2)
	}
	return most
}

// setCredit sets the Room, which is the credit until the next measurement: the least slack that is left under any
// bound, up to maxCredit.
func (e *enforcement) setCredit() {
	all, unevictable := e.bounds()
	outstanding, waitingFits := e.othersCredit+e.waiting.inFlight, e.waiting.bytes > 0
	e.Room, e.NearLimit = e.maxCredit(), e.evicted > 0
	for _, b := range slices.Concat(all, unevictable) {
		var wanted int64
		if b.needed {
			wanted = e.waiting.bytes
			// Idle gateways keep a little credit. A twentieth of the limit is overlooked, so that this credit
			// cannot keep a write waiting for ever.
			waitingFits = waitingFits && b.use+wanted+max(0, outstanding-b.limit/20) <= withSlack(b.limit)
		}
		e.Room, e.NearLimit = min(e.Room, withSlack(b.limit)-b.use), e.NearLimit || near(b.use, wanted, b.limit)
	}
	if e.borrowing.falling {
		e.Room = min(e.Room, 0)
	}
	if e.moreToEvict { // Writes may refill half of what was freed, so use still falls.
		e.minCredit = e.freed / 2
	}
	if e.Limit > e.quota || e.notes.BorrowedUnder != "" {
		most := e.borrowerCredit(unevictable)
		e.Room, e.minCredit = min(e.Room, most), max(0, min(e.minCredit, most-outstanding))
	}
	if waitingFits {
		e.Room = max(e.Room, e.waiting.bytes+outstanding)
	}
}

// summarize sets the rest of the Measurement, and logs the nodes that did not answer.
func (e *enforcement) summarize() {
	e.FullestBytes, e.FullestCap = e.Bytes, e.quota
	for _, n := range e.nodes {
		if n.cap < e.quota && (e.FullestCap == e.quota || n.cap-n.bytes() < e.FullestCap-e.FullestBytes) {
			e.FullestBytes, e.FullestCap = n.bytes(), n.cap
		}
	}

	e.SteadyMS = longestIdle.Milliseconds()
	for _, u := range e.usages {
		e.SteadyMS = min(e.SteadyMS, u.steadyMS)
		if u.failed() {
			e.SteadyMS = 0
			e.log.Warn("cannot meter a node, so its last figure stands", "tenant", e.config.Name, "node", u.Addr, "error", string(resp.Text(u.failure)))
		}
		e.Keys += u.Keys - u.strays
	}
}
