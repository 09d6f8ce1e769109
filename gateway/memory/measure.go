package memory

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"example.com/leasehold/gateway/lending"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
)

const (
	// maxBigKeys are measured one by one, if their names are within maxNameBytes.
	maxBigKeys   = 1024
	maxNameBytes = 1 << 10

	// A reading takes as many samples as a standard error of precision needs.
	precision              = 0.03
	minSamples, maxSamples = 96, 2000
	minNodeSamples         = 16
	// callKeys are asked for in one call, which looks at fewer if it runs out of time.
	callKeys = 128
	// MEMORY USAGE extrapolates from the first elements of a value. It looks at
	// shallow of them, and at deep for all the big keys of a node together.
	shallowElements, deepElements = 16, 8192
)

// bigBytes returns the size from which a key is measured by itself. Sampling
// would see a few such keys too seldom, or by luck too often.
func bigBytes(quota int64) int64 { return max(1, min(quota/maxBigKeys, 256<<10)) }

// keyInfo is a key as a node described it.
type keyInfo struct {
	name  string
	named bool // false where the name is too long to keep
	bytes int64
	// idle is in seconds, and -1 for a key that the policy does not evict.
	idle int64
	// entries are those of its hash table, if it has one and is measured by itself.
	entries int64
	// weight is the number of keys that it stands for.
	weight float64
}

// dbUsage is one Part during a reading.
type dbUsage struct {
	*dbNotes
	// node is all the parts of its node.
	node *nodeUsage
	// isStray is nil unless the node holds a migration's copies of keys that belong
	// elsewhere. strays is about how many, and straysSampled how many came up.
	isStray                 func(key []byte) bool
	strays, straysSampled int64
	// before is the node as the last reading left it.
	before dbNotes
	// expired is how many expired keys came up in sampling. unsampled says that a call
	// found too few live keys to draw any.
	expired   int64
	unsampled bool
	// drawn is how many keys the sampling calls have looked at.
	drawn int64
	// listed are the keys to measure one by one, and calls what is left to ask.
	listed map[string]bool
	calls  []sampleCall
	// failure is the reply with which the node failed this reading, or nil.
	failure []byte
	// skipped says that it was not even asked.
	skipped bool
	// unlistedBigBytes is the most bytes that one big key, which was not listed, stands for.
	unlistedBigBytes float64
	// steadyMS is the least time to live among the keys that it described.
	steadyMS int64
	// unevictableKeys is the number of its keys that have no expiry, or nil if the node was not asked.
	unevictableKeys *int64

	measured, sampled, scanned []keyInfo
}

// nodeUsage is the tenant's use of one node during a reading, over all its databases.
type nodeUsage struct {
	Node
	cap int64
	dbs []*dbUsage
	// lender is nil unless the node lends.
	lender *lending.Node
}

// tableGrowth returns the most that one of its big keys would add by doubling its hash table.
func (n *nodeUsage) tableGrowth() (bytes int64) {
	for _, u := range n.dbs {
		for _, key := range u.measured {
			bytes = max(bytes, key.entries*engine.GrowthPerEntry)
		}
	}
	return bytes
}

func (n *nodeUsage) unevictable() (total int64) {
	for _, u := range n.dbs {
		total += u.Unevictable
	}
	return total
}

func (n *nodeUsage) bytes() (total int64) {
	for _, u := range n.dbs {
		total += u.Bytes
	}
	return total
}

func (n *nodeUsage) failed() bool { return slices.ContainsFunc(n.dbs, (*dbUsage).failed) }

// nodesOf returns the node of each of some usages, once.
func nodesOf(usages []*dbUsage) (nodes []*nodeUsage) {
	for _, u := range usages {
		nodes = append(nodes, u.node)
	}
	return slices.Compact(nodes)
}

type sampleCall struct {
	// args are the script's first arguments, and more those that depend on the kind of call.
	args, more []string
	into       *[]keyInfo
}

// plan prepares the calls that measure a node.
func (u *dbUsage) plan(samples int, volatile bool, scanFrom int64) {
	add := func(into *[]keyInfo, how string, count, depth int, more ...string) {
		args := []string{how, decimal(count), decimal(depth), strconv.FormatBool(volatile), decimal(maxNameBytes)}
		u.calls = append(u.calls, sampleCall{args, more, into})
	}
	var names []string
	for name := range u.listed {
		names = append(names, name)
	}
	for chunk := range slices.Chunk(names, callKeys) {
		add(&u.measured, "named", 0, max(shallowElements, deepElements/len(names)), chunk...)
	}
	// Where few keys are not listed, random ones would miss them, so the node gives all.
	for ; samples > 0; samples -= callKeys {
		add(&u.sampled, "random", min(samples, callKeys), shallowElements, decimal(min(len(names), callKeys)))
	}
	if scanFrom > 0 {
		add(&u.scanned, "scan", callKeys, shallowElements, cmp.Or(u.BigScanCursor, "0"), decimal(scanFrom))
	}
}

// runSampleCalls makes the planned calls, one at a time on each node and on all at once.
func runSampleCalls(router *route.Router, usages []*dbUsage) {
	for {
		var calls []route.Call
		var asked []*dbUsage
		for _, u := range usages {
			// A node's parts are next to each other.
			if len(u.calls) > 0 && !u.failed() && (len(asked) == 0 || asked[len(asked)-1].Node != u.Node) {
				args := slices.Concat(u.calls[0].args, u.calls[0].more)
				calls, asked = append(calls, u.eval(router, sampleScript, args...)), append(asked, u)
			}
		}
		if len(calls) == 0 {
			return
		}
		for i, reply := range router.Do(calls...) {
			asked[i].readSampleReply(reply)
			asked[i].shareFailure()
		}
	}
}

// shareFailure spares a node's other parts the wait, if it has not answered for this one.
func (u *dbUsage) shareFailure() {
	if !u.failed() || !route.Unanswered(u.failure) {
		return
	}
	for _, other := range u.node.dbs {
		if !other.failed() && len(other.calls) > 0 {
			other.failure = u.failure
		}
	}
}

func (u *dbUsage) failed() bool { return u.failure != nil }

// expiring reports whether most of the node's keys have expired, and wait to be deleted.
func (u *dbUsage) expiring() bool { return u.unsampled || u.expired > int64(len(u.sampled)) }

func (u *dbUsage) readSampleReply(reply []byte) {
	fields := resp.Elements(reply)
	if len(fields) < 5 {
		u.failure = reply
		return
	}
	call := &u.calls[0]
	into := call.into
	looked, _ := resp.Integer(fields[3])
	if u.Keys, _ = resp.Integer(fields[0]); into == &u.sampled {
		u.drawn += looked
	}
	if u.Keys == 0 { // Most of a tenant's databases are empty on most nodes.
		u.calls, u.BigScanCursor = nil, ""
		return
	}
	// A call that runs out of time can give a single key, which must not stand for all the others.
	tooFew := into == &u.sampled && u.drawn < min(minNodeSamples, u.Keys)
	if into == &u.measured && looked < int64(len(call.more)) {
		call.more = call.more[looked:] // every listed key must be measured, while samples can be fewer
	} else if !tooFew {
		u.calls = u.calls[1:]
	}
	if into == &u.scanned {
		u.BigScanCursor = string(resp.Text(fields[1]))
	}
	if into == &u.sampled {
		expired, _ := resp.Integer(fields[4])
		u.expired += expired
		if u.unsampled = looked == 0 && u.Keys > 0; u.unsampled {
			u.calls, u.steadyMS = nil, 0
		} else if u.Keys <= minNodeSamples && !tooFew {
			u.calls = nil // it has given all that there is
		}
	}
	if ttl, _ := resp.Integer(fields[2]); ttl >= 0 {
		u.steadyMS = min(u.steadyMS, ttl)
	}
	for rest := fields[5:]; len(rest) >= 4; rest = rest[4:] {
		key := keyInfo{name: string(resp.Text(rest[0])), named: !resp.IsNull(rest[0]), weight: 1}
		key.bytes, _ = resp.Integer(rest[1])
		key.idle, _ = resp.Integer(rest[2])
		key.entries, _ = resp.Integer(rest[3])
		if key.bytes += snapshot.KeyOverhead; u.isStray != nil && key.named && u.isStray([]byte(key.name)) {
			if into == &u.sampled {
				u.straysSampled++
			}
		} else if into == &u.measured || !key.named || !u.listed[key.name] {
			*into = append(*into, key)
		}
	}
}

// estimate sets the node's use: the listed keys as measured, and the rest by their samples.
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
	// Expired keys hold memory until the node deletes them, but cannot be measured. They keep
	// the figure from falling faster than the number of keys. They never raise it, since
	// live keys would be evicted for a guess.
	held := float64(u.before.Bytes) * min(1, float64(u.Keys)/float64(max(u.before.Keys, 1)))
	if live > 0 {
		held = min(held, listed+unlisted/live)
	}
	u.Bytes = max(u.Bytes, int64(held))
}

// liveShare returns the part of the keys that has not expired. It errs low, by about two
// standard errors.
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

// sizeVariance returns the variance of the sampled sizes over the square of their mean.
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
