package lending

import (
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/leasehold/gateway/periodic"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
)

const (
	// A node is polled every pollEvery while anything is lent, and otherwise every idlePoll. The interval is at
	// least pollRest for each node of the cluster, and while anything is lent for each bid. While writes wait, it
	// is just pollRest.
	pollEvery, idlePoll, pollRest = 100 * time.Millisecond, time.Second, 3 * time.Millisecond
	// urgentPoll is the interval while borrowers must hurry, and is also how soon a new bid is posted.
	urgentPoll  = 10 * time.Millisecond
	pollTimeout = time.Second
	maxReply    = 16 << 20

	// RenewEvery is how often a tenant that has borrowed is measured, and posts its bids, even if it is idle.
	RenewEvery = 5 * time.Second
	// riseHalfLife is how quickly a small rise in the node's use comes to count. At first it is assumed that some
	// tenant's own eviction will undo the rise.
	riseHalfLife = 2 * time.Second
	// missingBidWait is how long writes wait at a full node while no bid shows borrowed memory, but bids are
	// incomplete.
	missingBidWait = 5 * time.Second
)

// Node is one primary that lends. It is safe for concurrent use.
type Node struct {
	// These never change.
	Options
	address
	newRouter func() *route.Router
	polls     *periodic.Job
	gate

	// Only the running poll uses these. posted is the node's hash as it was at postingsRead.
	posted       postings
	postingsRead time.Time
	// claimPosted is when this gateway last posted its claim, bidsRequested when it last had borrowers without a
	// bid measured, and hadRoom when the node last had room or borrowed memory to take back.
	claimPosted, bidsRequested, hadRoom time.Time
	// bidsIncomplete is true if memory may come back that no bid shows: a borrower has no bid, or a deleted
	// borrower's keys are being wiped.
	bidsIncomplete bool
	// failing is true if the last poll got no answer.
	failing bool

	mu sync.Mutex
	// bids are those of the tenants that this gateway has, as of the last poll, or nil if that poll failed.
	// unposted are newer bids that the next poll will post.
	bids, unposted map[snapshot.TenantID]Bid
	// lent is the bytes that those tenants have borrowed. idle is the bytes that may still be lent, and is
	// negative if some must come back.
	lent, idle int64
	// urgent is true if writes wait for borrowed memory, or soon will.
	urgent bool
}

func newNode(options Options, at address, newRouter func() *route.Router) *Node {
	n := &Node{Options: options, address: at, newRouter: newRouter, hadRoom: time.Now(), unposted: make(map[snapshot.TenantID]Bid)}
	n.polls = periodic.New(n.poll)
	n.pollNow, n.onlyThis = func() { n.polls.Within(0) }, []*Node{n}
	n.polls.Within(0)
	return n
}

func (n *Node) close() {
	n.polls.Close()
	n.open(math.MaxInt64 / 2)
}

// Allowance returns the bytes that a tenant may borrow on the node, given its present bid. known is false while
// the node does not answer, and the tenant should then keep what it has.
func (n *Node) Allowance(tenant snapshot.TenantID, bid Bid) (bytes int64, known bool) {
	n.mu.Lock()
	bids, lendable := maps.Clone(n.bids), n.lent+n.idle
	n.mu.Unlock()
	if bids == nil {
		return 0, false
	}
	// Writes bring on polls, so the node's use in the last poll includes nearly all that the tenant has grown by
	// since it posted its bid. That growth is borrowed, so it can be lent again.
	lendable += bid.Borrowed - bids[tenant].Borrowed
	bids[tenant] = bid
	parts, left := divide(lendable, bids)
	// Memory that nobody asked for goes to whoever grows first. Only half is offered, since other tenants may be
	// offered it too before the next poll.
	return parts[tenant] + left/2, true
}

// Post makes a tenant's bid known to all gateways. An empty bid is posted only to replace another, or for a
// borrower that has none on the node.
func (n *Node) Post(tenant snapshot.TenantID, bid Bid, borrower bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	before, listed := n.bids[tenant]
	if _, waiting := n.unposted[tenant]; waiting || !bid.Empty() || !before.Empty() || borrower && !listed {
		n.unposted[tenant] = bid
		n.polls.Within(urgentPoll)
	}
}

// Urgent reports whether borrowers should evict quickly rather than well.
func (n *Node) Urgent() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.urgent
}

// poll reads the node's memory use, admits the writes that fit, and returns the wait for the next poll. Writes can
// bring on polls very often, so bids are exchanged at most every urgentPoll.
func (n *Node) poll() time.Duration {
	router, now, completed := n.newRouter(), time.Now(), n.completed.Load()
	calls := []route.Call{{Wire: resp.AppendCommand(nil, strings.Fields("INFO "+engine.MemorySections)...), To: route.Target{Node: n.addr}}}
	exchanging := now.Sub(n.postingsRead) >= urgentPoll
	if exchanging {
		calls = append(n.exchange(now), calls...)
	}
	replies := router.Do(calls...)
	memory := engine.ParseMemory(string(resp.Text(replies[len(replies)-1])))
	if failure := route.FirstError(replies); failure != nil || memory.Max == 0 {
		n.fail(failure)
		return pollEvery
	}
	n.failing = false
	if exchanging {
		n.posted = parsePostings(resp.Texts(replies[len(replies)-2]), n.Gateway)
	}
	memory.TableGrowth = max(memory.TableGrowth, n.posted.growth)
	memory.Used += n.posted.otherClaims
	if exchanging {
		n.recallExcess(memory, now)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if memory.Used+n.largestWaiting() < memory.WriteLimit() || n.lent > 0 {
		n.hadRoom = now
	}
	nodes := len(n.cluster.Topology().Primaries)
	roomMayCome := n.lent > 0 || n.bidsIncomplete && now.Sub(n.hadRoom) < missingBidWait
	writesWait := n.admit(memory, completed, n.posted, roomMayCome)
	switch {
	case writesWait:
		return pollRest
	case n.urgent || len(n.unposted) > 0:
		return urgentPoll
	case n.lent == 0 && n.posted.ownClaim == 0:
		return max(idlePoll, pollRest*time.Duration(nodes))
	}
	return max(pollEvery, pollRest*time.Duration(max(len(n.bids), nodes)))
}

// fail handles a poll that got no answer. It lets writes go to the node, where their own deadlines apply.
func (n *Node) fail(reply []byte) {
	const blindBytes = 1 << 20
	if !n.failing {
		n.Log.Warn("cannot read a node's free memory, so its borrowers keep what they have", "node", n.addr, "error", string(resp.Text(reply)))
	}
	n.mu.Lock()
	n.failing, n.bids, n.urgent, n.hadRoom = true, nil, false, time.Now()
	n.mu.Unlock()
	n.open(blindBytes)
}

// recallExcess divides the lendable memory among the posted bids, and has the tenants that are over their part
// measured, which makes them evict. A small excess is left alone unless memory is urgently needed.
func (n *Node) recallExcess(memory engine.Memory, now time.Time) {
	memory.Used += n.posted.ownClaim
	bids, lent := make(map[snapshot.TenantID]Bid), int64(0)
	withoutBid := slices.DeleteFunc(slices.Clone(n.Borrowers(n.cluster.Config().Name)), func(tenant snapshot.TenantID) bool {
		_, listed := n.posted.bids[tenant]
		return listed
	})
	n.bidsIncomplete = len(withoutBid) > 0
	for tenant, bid := range n.posted.bids {
		if n.Recall(tenant) != nil {
			bids[tenant], lent = bid, lent+bid.Borrowed
		} else if bid.Borrowed > 0 {
			n.bidsIncomplete = true
		}
	}
	idle, urgent := memory.LendingLimit()-memory.Used, lent > 0 && memory.Short()
	var recalled []snapshot.TenantID
	if idle < 0 && now.Sub(n.bidsRequested) >= time.Second { // Bids are lost when a node fails over, or its first slot moves.
		recalled, n.bidsRequested = withoutBid, now
	}
	n.mu.Lock()
	// Use rises and falls between the tenants' measurements. Recalling at each peak would leave that much memory
	// unused.
	if rise := min(n.idle-idle, memory.Percent(1)); rise > 0 && !urgent {
		idle += int64(float64(rise) * math.Exp2(-now.Sub(n.postingsRead).Seconds()/riseHalfLife.Seconds()))
	}
	n.bids, n.lent, n.idle, n.urgent, n.postingsRead = bids, lent, idle, urgent, now
	n.mu.Unlock()

	parts, _ := divide(lent+idle, bids)
	for tenant, bid := range bids {
		if over := bid.Borrowed - parts[tenant]; over > min(bid.Borrowed/16, memory.Percent(1)) || over > 0 && urgent {
			recalled = append(recalled, tenant)
		}
	}
	for _, tenant := range recalled {
		if recall := n.Recall(tenant); recall != nil {
			recall()
		}
	}
}
