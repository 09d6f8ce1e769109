package memory

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
)

const (
	// idlestShare is the fraction of the tenant's keys, the idlest, that eviction takes from first. Taking the
	// idlest of each page is not enough: a page can hold only one hash tag's keys, all of which are in use.
	idlestShare = 0.3
	// pageShare is the largest fraction of a page that is evicted. While other tenants wait for borrowed memory,
	// both fractions are urgentFactor times as large, which frees memory about twice as quickly.
	pageShare, urgentFactor = 0.2, 2.5
	// evictFor bounds the eviction of one measurement, so that waiting writes get the room that is made so far.
	evictFor = 100 * time.Millisecond
	// pageKeys is the number of keys in a page. A page is shorter if the script runs out of time.
	pageKeys = 160
	// maxFruitlessPages is the number of pages in a row without a key to evict, after which a database is given
	// up.
	maxFruitlessPages = 8
)

// eviction evicts keys for one measurement. It approximates LRU: it scans each database page by page, and deletes
// the idlest keys of each page.
type eviction struct {
	router *route.Router
	// volatile is true if only keys with an expiry may be evicted.
	volatile bool
	// urgent is true if other tenants wait for memory that this one has borrowed.
	urgent bool
	// until is when to stop, provided that something has been freed.
	until time.Time
	// dropped, if not nil, is called with the names of the evicted keys.
	dropped func(database int, keys [][]byte)
	// relabel is the channel on which the script announces its deletions as evictions, for keyspace events. See
	// keyspace.RelabelChannel.
	relabel string

	// keys and bytes count what has been evicted.
	keys, bytes int64
}

// evictSource is a database to evict from.
type evictSource struct {
	*dbUsage
	// keys and bytes estimate what it still has that is idle enough to evict.
	keys, bytes    float64
	fruitlessPages int
}

// anyIdleTime as the least idle time lets eviction take any key that the policy allows.
const anyIdleTime = -1

// free evicts excess bytes from some databases: first from among the tenant's idlest keys, and then from all. It
// returns false if it ran out of keys that the policy allows it to evict. If it runs out of time instead, it
// returns true, and the next measurement goes on.
func (e *eviction) free(usages []*dbUsage, excess int64) (foundEnough bool) {
	if excess <= 0 {
		return true
	}
	for _, minIdle := range []int64{idleThreshold(usages, e.scaled(idlestShare)), anyIdleTime} {
		sources := sourcesOf(usages, minIdle)
		for excess > 0 && len(sources) > 0 {
			if time.Now().After(e.until) && e.bytes > 0 {
				return true
			}
			excess -= e.evictPages(sources, excess, minIdle)
			sources = slices.DeleteFunc(sources, func(s *evictSource) bool { return s.failed() || s.bytes <= 0 || s.fruitlessPages >= maxFruitlessPages })
		}
	}
	return excess <= 0
}

// scaled returns idlestShare or pageShare as it applies to this eviction.
func (e *eviction) scaled(usual float64) float64 {
	if e.urgent {
		return usual * urgentFactor
	}
	return usual
}

// idleThreshold returns the idle time, in seconds, that the idlest fraction of the evictable keys have reached,
// going by the sample.
func idleThreshold(usages []*dbUsage, part float64) int64 {
	var keys []keyInfo
	var total float64
	for _, u := range usages {
		for _, key := range slices.Concat(u.measured, u.sampled) {
			if key.idle >= 0 {
				keys, total = append(keys, key), total+key.weight
			}
		}
	}
	slices.SortFunc(keys, func(a, b keyInfo) int { return cmp.Compare(b.idle, a.idle) })
	left := part * total
	for _, key := range keys {
		left -= key.weight
		if left <= 0 {
			return key.idle
		}
	}
	return 0
}

// sourcesOf returns the databases whose samples show keys that have been idle for minIdle seconds. With
// anyIdleTime it also counts the sampled keys that cannot be evicted, because a sample can miss the few that can.
func sourcesOf(usages []*dbUsage, minIdle int64) (sources []*evictSource) {
	for _, u := range usages {
		s := &evictSource{dbUsage: u}
		for _, key := range slices.Concat(u.measured, u.sampled) {
			if key.idle >= minIdle {
				s.keys, s.bytes = s.keys+key.weight, s.bytes+key.weight*float64(key.bytes)
			}
		}
		if s.bytes > 0 && !u.failed() {
			sources = append(sources, s)
		}
	}
	return sources
}

// evictPages evicts from one page on each of as many nodes as the excess needs, and returns the bytes freed. The
// nodes share the excess in proportion to their idle bytes. Each node that is asked frees at least one whole key,
// so where keys are large, asking them all would free far too much.
func (e *eviction) evictPages(sources []*evictSource, excess, minIdle int64) (freed int64) {
	chosen, onNode, total := chooseOnePerNode(sources)
	var calls []route.Call
	for left := float64(excess); left > 0 && len(calls) < len(chosen); {
		s := chosen[len(calls)]
		meanKeyBytes := s.bytes / max(s.keys, 1)
		share := min(left, max(float64(excess)*onNode[s.Node]/total, meanKeyBytes))
		left -= share
		page := evictPage{cursor: cmp.Or(s.EvictCursor, "0")}
		if s.isStray != nil {
			page = s.scanWithoutStrays(e.router, page.cursor)
		}
		calls = append(calls, e.evictCall(s.dbUsage, page, int64(share)+1, minIdle, e.scaled(pageShare)))
	}
	for i, reply := range e.router.Do(calls...) {
		s := chosen[i]
		cursor, keys, bytes := e.readReply(s.dbUsage, reply)
		s.fruitlessPages++
		if keys > 0 {
			s.fruitlessPages = 0
		}
		s.EvictCursor = cmp.Or(cursor, s.EvictCursor)
		s.keys, s.bytes = s.keys-float64(keys), s.bytes-float64(bytes)
		freed += bytes
	}
	return freed
}

// chooseOnePerNode picks one database on each node, so that a node runs one script at a time. It picks at random,
// in proportion to the databases' idle bytes. The node with the largest database comes first. It also returns the
// idle bytes on each node, and in all.
func chooseOnePerNode(sources []*evictSource) (chosen []*evictSource, onNode map[Node]float64, total float64) {
	slices.SortFunc(sources, func(a, b *evictSource) int { return cmp.Compare(b.bytes, a.bytes) })
	onNode = make(map[Node]float64)
	for _, s := range sources {
		total, onNode[s.Node] = total+s.bytes, onNode[s.Node]+s.bytes
		if i := slices.IndexFunc(chosen, func(other *evictSource) bool { return other.Node == s.Node }); i < 0 {
			chosen = append(chosen, s)
		} else if rand.Float64()*onNode[s.Node] < s.bytes {
			chosen[i] = s
		}
	}
	return chosen, onNode, total
}

// evictPage says which keys a call of evict.lua chooses from. The script scans a page from cursor, unless the keys
// are given. It then returns cursor unchanged.
type evictPage struct {
	cursor string
	given  bool
	keys   []string
}

// evictCall returns the call of evict.lua that frees some bytes from a page. It takes at most the fraction share
// of the page's keys, and only those that have been idle for minIdle seconds.
func (e *eviction) evictCall(u *dbUsage, page evictPage, bytes, minIdle int64, share float64) route.Call {
	return u.eval(e.router, evictScript, slices.Concat([]string{
		page.cursor, decimal(bytes), decimal(minIdle), strconv.FormatBool(e.volatile), decimal(snapshot.KeyOverhead), strconv.FormatBool(page.given),
		strconv.FormatBool(e.dropped != nil), decimal(pageKeys), e.relabel, strconv.FormatFloat(share, 'f', -1, 64),
	}, page.keys)...)
}

// readReply subtracts what a call of evict.lua has evicted from the database's figures. The cursor is empty if the
// call failed.
func (e *eviction) readReply(u *dbUsage, reply []byte) (cursor string, keys, bytes int64) {
	fields := resp.Elements(reply)
	if len(fields) != 4 {
		u.failure = reply
		return "", 0, 0
	}
	if e.dropped != nil {
		e.dropped(u.Database, resp.Texts(fields[3]))
	}
	keys, _ = resp.Integer(fields[1])
	bytes, _ = resp.Integer(fields[2])
	u.Keys, u.Bytes = u.Keys-keys, max(0, u.Bytes-bytes)
	e.keys, e.bytes = e.keys+keys, e.bytes+bytes
	return string(resp.Text(fields[0])), keys, bytes
}

// freeBigKeys evicts listed keys by name, for a borrower that must give back excess bytes. Keys of over hugeBytes
// go first, the largest first: if the scan came to such a key last, the tenant would be left with far less than
// its quota. The other listed keys follow, the idlest first, but only while they are at least half of the
// evictable bytes. The scan could then take long to find them among unevictable keys.
func (e *eviction) freeBigKeys(usages []*dbUsage, excess, hugeBytes int64) {
	type listed struct {
		*keyInfo
		in *dbUsage
	}
	var keys []listed
	var bytes, evictable int64
	for _, u := range usages {
		evictable += u.Bytes - u.Unevictable
		for i := range u.measured {
			if key := &u.measured[i]; key.idle >= 0 && key.named && !u.failed() {
				keys, bytes = append(keys, listed{key, u}), bytes+key.bytes
			}
		}
	}
	rank := func(key listed) int64 { return max(key.bytes, hugeBytes) }
	slices.SortFunc(keys, func(a, b listed) int { return cmp.Or(cmp.Compare(rank(b), rank(a)), cmp.Compare(b.idle, a.idle)) })
	for _, key := range keys {
		worthEvicting := key.bytes > hugeBytes || 2*bytes >= evictable
		outOfTime := e.bytes > 0 && time.Now().After(e.until)
		if excess <= 0 || !worthEvicting || outOfTime {
			return
		}
		before := key.in.Bytes
		call := e.evictCall(key.in, evictPage{cursor: "0", given: true, keys: []string{key.name}}, 1, anyIdleTime, 1)
		_, evicted, _ := e.readReply(key.in, e.router.Do(call)[0])
		if evicted > 0 {
			key.in.Bytes = max(0, before-key.bytes) // The measurement looked at more of the key's elements than the script did.
			key.idle, key.weight, key.entries = -1, 0, 0
			excess, bytes, evictable = excess-key.bytes, bytes-key.bytes, evictable-key.bytes
		}
	}
}

// scanWithoutStrays scans a page and leaves out the strays, which evict.lua cannot tell from the tenant's keys.
func (s *evictSource) scanWithoutStrays(router *route.Router, cursor string) evictPage {
	reply := router.Do(s.eval(router, pageScript, cursor, decimal(pageKeys)))[0]
	fields := resp.Elements(reply)
	if len(fields) != 2 {
		s.failure = reply
		return evictPage{cursor: cursor, given: true}
	}
	page := evictPage{cursor: string(resp.Text(fields[0])), given: true}
	for _, key := range resp.Texts(fields[1]) {
		if !s.isStray(key) {
			page.keys = append(page.keys, string(key))
		}
	}
	return page
}
