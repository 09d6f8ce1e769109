package lending

import (
	"bytes"
	"encoding/json"
	"strconv"
	"time"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
)

const (
	// bidTTL is longer than the time between two measurements of an idle tenant.
	bidTTL = 15 * time.Minute
	// A gateway posts its claim when that changes, and every claimEvery.
	claimEvery, claimTTL = time.Second, 5 * time.Second
	claimPrefix          = "gateway "
)

// postScript is HSETEX that works on a full node too.
const postScript = "#!lua flags=allow-oom\nreturn redis.call('hsetex', KEYS[1], 'px', ARGV[1], 'fields', 1, ARGV[2], ARGV[3])"

// postings is a node's hash, in which each tenant has a bid and each gateway a claim. A claim is the bytes of that
// gateway's writes that are in flight or waiting, which other gateways leave room for.
type postings struct {
	bids map[snapshot.TenantID]Bid
	// gateways is the number of gateways that poll the node. ownClaim is this gateway's claim, and otherClaims the
	// sum of the others.
	gateways, ownClaim, otherClaims int64
	// growth is the largest Bid.Growth.
	growth int64
}

func parsePostings(hash [][]byte, gateway string) postings {
	p := postings{bids: make(map[snapshot.TenantID]Bid)}
	for ; len(hash) >= 2; hash = hash[2:] {
		var bid Bid
		if name, isClaim := bytes.CutPrefix(hash[0], []byte(claimPrefix)); isClaim {
			claim, _ := resp.ParseInt(hash[1])
			p.gateways++
			if string(name) == gateway {
				p.ownClaim = claim
			} else {
				p.otherClaims += claim
			}
		} else if id, isTenant := resp.ParseInt(hash[0]); isTenant && json.Unmarshal(hash[1], &bid) == nil {
			p.bids[snapshot.TenantID(id)], p.growth = bid, max(p.growth, bid.Growth)
		}
	}
	return p
}

// exchange returns the calls that post this gateway's bids and claim, and then read the whole hash.
func (n *Node) exchange(now time.Time) (calls []route.Call) {
	key, to := nodeKey(n.cluster, n.addr, "bids")
	call := func(words ...string) {
		calls = append(calls, route.Call{Wire: resp.AppendCommand(nil, words...), To: to})
	}
	post := func(field, text string, life time.Duration) {
		call("EVAL", postScript, "1", key, decimal(life.Milliseconds()), field, text)
	}
	if claim := n.claim.Load(); claim != n.posted.ownClaim || now.Sub(n.claimPosted) >= claimEvery {
		post(claimPrefix+n.Gateway, decimal(claim), claimTTL)
		n.claimPosted = now
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for tenant, bid := range n.unposted {
		text, _ := json.Marshal(bid) // It holds nothing that cannot be encoded.
		post(decimal(int64(tenant)), string(text), bidTTL)
	}
	clear(n.unposted)
	call("HGETALL", key)
	return calls
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }
