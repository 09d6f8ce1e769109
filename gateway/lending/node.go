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
	// A node is looked at every lookEvery while anything is lent, and every idleLook otherwise. A cluster of many
	// nodes, or a node with many bids, gets lookRest for each of them if that is longer.
	pollEvery, idlePoll, pollRest = 100 * time.Millisecond, time.Second, 3 * time.Millisecond
	// urgentPoll takes their place while borrowers must hurry, and is how soon a bid is posted.
	urgentPoll  = 10 * time.Millisecond
	pollTimeout = time.Second
	maxReply    = 16 << 20

	// RenewEvery is how often a tenant that has borrowed is read, and posts its bid, even if it is idle.
	RenewEvery = 5 * time.Second
	// riseHalfLife is about how long a rise in the node's use is taken for one that eviction will soon undo.
	riseHalfLife = 2 * time.Second
	// missingBidWait is how long writes wait at a full node for memory that is not known to be lent.
	missingBidWait = 5 * time.Second
)

// Node is one primary that lends. It is safe for concurrent use.
type Node struct {
	// Fixed.
	Options
	address
	newRouter func() *route.Router
	polls     *periodic.Job
	gate

	// The looks' own. posted is the node's hash as it was at read. claimed is when this gateway last wrote to
	// it, asked when borrowers were last asked for missing bids, and hadRoom when no write last had to wait.
	posted                                            postings
	postingsRead, claimPosted, bidsRequested, hadRoom time.Time
	// bidsIncomplete says that memory may come back which no bid shows: a borrower has no bid, or one that was deleted is being wiped.
	bidsIncomplete bool
	// failing says that the last look got no answer.
	failing bool

	mu sync.Mutex
	// bids are those of the tenants that the gateway has, as of the last look, and nil if that failed. unposted are this gateway's newer ones.
	bids, unposted map[snapshot.TenantID]Bid
	// lent is the sum that they have borrowed, and idle what more may be lent, which is below 0 if some must come back.
	lent, idle int64
	// urgent says that owners wait for memory, or soon will.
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

// Allowance returns how much a tenant may borrow here, given its present bid. It is not known while the node
// does not answer, and the tenant should then keep what it has.
func (n *Node) Allowance(tenant snapshot.TenantID, bid Bid) (bytes int64, known bool) {
	n.mu.Lock()
	bids, lendable := maps.Clone(n.bids), n.lent+n.idle
	n.mu.Unlock()
	if bids == nil {
		return 0, false
	}
	// Writes bring looks on, so the last one has seen nearly all that the tenant has grown by since its posted bid.
	lendable += bid.Borrowed - bids[tenant].Borrowed
	bids[tenant] = bid
	parts, left := divide(lendable, bids)
	// What is left is for whoever grows first. Others may be told the same before the next look.
	return parts[tenant] + left/2, true
}

// Post makes a tenant's bid known to all gateways. An empty one is posted only to replace another, or for a borrower that has none.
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

// poll reads the node's memory, and lets through the writes that fit. Writes bring looks on often, so
// only some looks also exchange bids.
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
	if n.failing = false; exchanging {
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
	switch waiting := n.admit(memory, completed, n.posted, n.lent > 0 || n.bidsIncomplete && now.Sub(n.hadRoom) < missingBidWait); {
	case waiting:
		return pollRest
	case n.urgent || len(n.unposted) > 0:
		return urgentPoll
	case n.lent == 0 && n.posted.ownClaim == 0:
		return max(idlePoll, pollRest*time.Duration(nodes))
	}
	return max(pollEvery, pollRest*time.Duration(max(len(n.bids), nodes)))
}

// fail lets writes go to a node that does not answer, where they meet their own deadlines.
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

// recallExcess follows a read of the node's hash. It recalls memory from the tenants that have more than their part.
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
	// Use rises and falls between tenants' readings. Recalling at each peak would leave that much unused.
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
