package lending

import (
	"encoding/json"
	"maps"
	"math"
	"strconv"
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
	// A node is looked at every lookEvery while it has bids, and every idleLook otherwise. A cluster of many
	// nodes, or a node with many bids, gets lookRest for each of them if that is longer.
	lookEvery, idleLook, lookRest = 100 * time.Millisecond, time.Second, 3 * time.Millisecond
	// urgentLook takes their place while borrowers must hurry, and is how soon a bid is posted.
	urgentLook   = 10 * time.Millisecond
	lookPatience = time.Second
	maxReply     = 16 << 20

	// RenewEvery is how often a tenant that has borrowed must post its bid, which lasts for bidLife.
	RenewEvery = 5 * time.Second
	bidLife    = time.Minute
	needLife   = time.Second
	// riseHalfLife is about how long a rise in the node's use is taken for one that eviction will soon undo.
	riseHalfLife = 2 * time.Second
)

// Node is one primary that lends. It is safe for concurrent use.
type Node struct {
	// Fixed.
	Options
	address
	newRouter func() *route.Router
	looks     *periodic.Job
	gate

	// The looks' own. failing says that the last one got no answer.
	bidsRead time.Time
	failing  bool

	mu sync.Mutex
	// bids are as of the last look, and nil if that failed. unposted are this gateway's newer ones.
	bids, unposted map[snapshot.TenantID]Bid
	// lent is the sum that they have borrowed, and idle what more may be lent, which is below 0 if some must come back.
	lent, idle int64
	// urgent says that owners wait for memory, or soon will.
	urgent bool
}

func newNode(options Options, at address, newRouter func() *route.Router) *Node {
	n := &Node{Options: options, address: at, newRouter: newRouter, unposted: make(map[snapshot.TenantID]Bid)}
	n.looks = periodic.New(n.look)
	n.gate.refresh, n.gate.alone = func() { n.looks.Within(0) }, []*Node{n}
	n.looks.Within(0)
	return n
}

func (n *Node) close() {
	n.looks.Close()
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
	if _, listed := bids[tenant]; !listed {
		lendable += bid.Borrowed
	}
	bids[tenant] = bid
	parts, left := divide(lendable, bids)
	// What is left is for whoever grows first. Others may be told the same before the next look.
	return parts[tenant] + left/2, true
}

// Post makes a tenant's bid known to all gateways.
func (n *Node) Post(tenant snapshot.TenantID, bid Bid) {
	n.mu.Lock()
	defer n.mu.Unlock()
	_, listed := n.bids[tenant]
	if _, waiting := n.unposted[tenant]; listed || waiting || !bid.empty() {
		n.unposted[tenant] = bid
		n.looks.Within(urgentLook)
	}
}

// Urgent reports whether borrowers should evict quickly rather than well.
func (n *Node) Urgent() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.urgent
}

// look reads the node's memory, and lets through the writes that fit. Writes bring looks on often, so
// only some looks also exchange bids.
func (n *Node) look() time.Duration {
	router, now, landed := n.newRouter(), time.Now(), n.landed.Load()
	calls := []route.Call{{Wire: resp.AppendCommand(nil, strings.Fields("INFO "+engine.MemorySections)...), To: route.Target{Node: n.addr}}}
	exchanging := now.Sub(n.bidsRead) >= urgentLook
	if exchanging {
		calls = append(n.exchange(), calls...)
	}
	replies := router.Do(calls...)
	memory := engine.ParseMemory(string(resp.Text(replies[len(replies)-1])))
	if failure := route.FirstError(replies); failure != nil || memory.Max == 0 {
		if !n.failing {
			n.Log.Warn("cannot read a node's free memory, so its borrowers keep what they have", "node", n.addr, "error", string(resp.Text(failure)))
		}
		n.fail()
		return lookEvery
	}
	if n.failing = false; exchanging {
		n.settle(memory, resp.Texts(replies[len(replies)-2]), now)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	waiting := n.admit(memory, landed, n.lent > 0)
	switch {
	case waiting:
		return lookRest
	case n.urgent || len(n.unposted) > 0:
		return urgentLook
	case len(n.bids) == 0:
		return max(idleLook, lookRest*time.Duration(len(n.cluster.Topology().Primaries)))
	}
	return max(lookEvery, lookRest*time.Duration(max(len(n.bids), len(n.cluster.Topology().Primaries))))
}

// fail lets writes go to a node that does not answer, where they meet their own deadlines.
func (n *Node) fail() {
	const blindBytes = 1 << 20
	n.mu.Lock()
	n.failing, n.bids, n.urgent = true, nil, false
	n.mu.Unlock()
	n.open(blindBytes)
}

// exchange returns the calls that post this gateway's bids, and then read all.
func (n *Node) exchange() (calls []route.Call) {
	key, to := nodeKey(n.cluster, n.addr, "bids")
	call := func(words ...string) {
		calls = append(calls, route.Call{Wire: resp.AppendCommand(nil, words...), To: to})
	}
	post := func(field string, bid Bid, life time.Duration) {
		text, _ := json.Marshal(bid) // It holds nothing that cannot be encoded.
		call("EVAL", postScript, "1", key, strconv.FormatInt(life.Milliseconds(), 10), field, string(text))
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for tenant, bid := range n.unposted {
		if field := strconv.FormatInt(int64(tenant), 10); bid.empty() {
			call("HDEL", key, field)
		} else {
			post(field, bid, bidLife)
		}
	}
	clear(n.unposted)
	if needed := n.needed.Load(); needed > 0 {
		post("gateway "+n.Gateway, Bid{Needed: needed}, needLife)
	}
	call("HGETALL", key)
	return calls
}

// postScript is HSETEX that works on a full node too.
const postScript = "#!lua flags=allow-oom\nreturn redis.call('hsetex', KEYS[1], 'px', ARGV[1], 'fields', 1, ARGV[2], ARGV[3])"

// settle takes the node's hash, and recalls memory from the tenants that have more than their part.
func (n *Node) settle(memory engine.Memory, hash [][]byte, now time.Time) {
	bids, lent, needed := make(map[snapshot.TenantID]Bid), int64(0), int64(0)
	for ; len(hash) >= 2; hash = hash[2:] {
		var bid Bid
		if json.Unmarshal(hash[1], &bid) != nil {
			continue
		}
		needed += bid.Needed
		if id, isTenant := resp.ParseInt(hash[0]); isTenant && n.Recall(snapshot.TenantID(id)) != nil {
			bids[snapshot.TenantID(id)], lent = bid, lent+bid.Borrowed
		}
	}
	idle := memory.LendingLimit() - memory.Used - needed
	urgent := lent > 0 && (memory.Short() || needed > 0)
	n.mu.Lock()
	// Use rises and falls between tenants' readings. Recalling at each peak would leave that much unused.
	if rise := min(n.idle-idle, memory.Percent(1)); rise > 0 && !urgent {
		idle += int64(float64(rise) * math.Exp2(-now.Sub(n.bidsRead).Seconds()/riseHalfLife.Seconds()))
	}
	n.bids, n.lent, n.idle, n.urgent, n.bidsRead = bids, lent, idle, urgent, now
	n.mu.Unlock()

	parts, _ := divide(lent+idle, bids)
	for tenant, bid := range bids {
		over := bid.Borrowed - parts[tenant]
		if recall := n.Recall(tenant); recall != nil && (over > min(bid.Borrowed/16, memory.Percent(1)) || over > 0 && urgent) {
			recall()
		}
	}
}
