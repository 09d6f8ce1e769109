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
	// idlestShare is the part of the tenant's keys from which eviction takes first. A
	// page of a scan can be all one hash tag's, so its own idlest may be in use.
	idlestShare = 0.3
	// pageShare is how much of a page eviction takes at most. When owners wait for borrowed memory, both
	// parts are urgentFactor times as large, which frees memory about twice as quickly.
	pageShare, urgentFactor = 0.2, 2.5
	// evictFor bounds one reading's eviction, so that writers hear of its progress.
	evictFor = 100 * time.Millisecond
	// pageKeys is the size of a page, unless the node is too slow over them.
	pageKeys = 160
	// maxFruitlessPages without a key to evict make a node be passed over.
	maxFruitlessPages = 8
)

// eviction is one reading's. It sweeps each node by SCAN, and takes the idlest
// fifth of each page.
type eviction struct {
	router   *route.Router
	volatile bool
	urgent   bool
	until    time.Time
	// dropped, if not nil, is told the names of the keys.
	dropped func(database int, keys [][]byte)
	// relabel is as keyspace.RelabelChannel gives it.
	relabel string

	keys, bytes int64
}

// evictSource is a part, with what it is thought to have that can be evicted.
type evictSource struct {
	*dbUsage
	keys, bytes float64
	fruitlessPages      int
}

// free evicts excess bytes from the nodes. It reports false where it found too
// little that the policy lets it take.
func (e *eviction) free(usages []*dbUsage, excess int64) bool {
	if excess <= 0 {
		return true
	}
	for _, floor := range []int64{idleThreshold(usages, e.scaled(idlestShare)), -1} {
		sources := sourcesOf(usages, floor)
		for excess > 0 && len(sources) > 0 {
			if time.Now().After(e.until) && e.bytes > 0 {
				return true
			}
			excess -= e.evictPages(sources, excess, floor)
			sources = slices.DeleteFunc(sources, func(s *evictSource) bool { return s.failed() || s.bytes <= 0 || s.fruitlessPages >= maxFruitlessPages })
		}
	}
	return excess <= 0
}

func (e *eviction) scaled(usual float64) float64 {
	if e.urgent {
		return usual * urgentFactor
	}
	return usual
}

// idleThreshold returns the idle time from which a key is in the idlest part of all.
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
		if left -= key.weight; left <= 0 {
			return key.idle
		}
	}
	return 0
}

// sourcesOf returns the nodes that have keys idle from floor on. With -1 that is
// any key, since the samples can miss the few that are to be had.
func sourcesOf(usages []*dbUsage, floor int64) (sources []*evictSource) {
	for _, u := range usages {
		s := &evictSource{dbUsage: u}
		for _, key := range slices.Concat(u.measured, u.sampled) {
			if key.idle >= floor {
				s.keys, s.bytes = s.keys+key.weight, s.bytes+key.weight*float64(key.bytes)
			}
		}
		if s.bytes > 0 && !u.failed() {
			sources = append(sources, s)
		}
	}
	return sources
}

// evictPages takes one page on as many nodes as excess needs, and returns the bytes
// freed. Each node that is asked frees a whole key, so where keys are large,
// asking them all would free far too much.
func (e *eviction) evictPages(sources []*evictSource, excess, floor int64) (freed int64) {
	slices.SortFunc(sources, func(a, b *evictSource) int { return cmp.Compare(b.bytes, a.bytes) })
	// A node takes one step at a time. Its parts have their turns by chance, in proportion to their bytes.
	var chosen []*evictSource
	onNode := make(map[Node]float64)
	var total float64
	for _, s := range sources {
		total, onNode[s.Node] = total+s.bytes, onNode[s.Node]+s.bytes
		if i := slices.IndexFunc(chosen, func(other *evictSource) bool { return other.Node == s.Node }); i < 0 {
			chosen = append(chosen, s)
		} else if rand.Float64()*onNode[s.Node] < s.bytes {
			chosen[i] = s
		}
	}
	sources = chosen
	var calls []route.Call
	for left := float64(excess); left > 0 && len(calls) < len(sources); {
		s := sources[len(calls)]
		part := min(left, max(float64(excess)*onNode[s.Node]/total, s.bytes/max(s.keys, 1)))
		left -= part
		cursor, page := cmp.Or(s.EvictCursor, "0"), []string(nil)
		if s.isStray != nil {
			cursor, page = s.scanWithoutStrays(e.router)
		}
		calls = append(calls, e.evictCall(s.dbUsage, cursor, int64(part)+1, floor, e.scaled(pageShare), page, s.isStray != nil))
	}
	for i, reply := range e.router.Do(calls...) {
		s := sources[i]
		cursor, keys, bytes := e.readReply(s.dbUsage, reply)
		if s.fruitlessPages++; keys > 0 {
			s.fruitlessPages = 0
		}
		s.EvictCursor, s.keys, s.bytes, freed = cmp.Or(cursor, s.EvictCursor), s.keys-float64(keys), s.bytes-float64(bytes), freed+bytes
	}
	return freed
}

// evictCall evicts up to a part of a page: the given one, or else the one at the cursor.
func (e *eviction) evictCall(u *dbUsage, cursor string, bytes, floor int64, part float64, page []string, given bool) route.Call {
	return u.eval(e.router, evictScript, slices.Concat([]string{
		cursor, decimal(bytes), decimal(floor), strconv.FormatBool(e.volatile), decimal(snapshot.KeyOverhead), strconv.FormatBool(given),
		strconv.FormatBool(e.dropped != nil), decimal(pageKeys), e.relabel, strconv.FormatFloat(part, 'f', -1, 64),
	}, page)...)
}

// readReply counts what a call has evicted. The cursor is empty if it failed.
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

// freeBigKeys evicts big keys by name, for a borrower that must give back excess bytes. A key of over hugeBytes goes first: if
// a sweep came to it last, the tenant would be left with less than its quota. Where big keys are most of what can be
// evicted, the idlest of the others follow, since a sweep could take long to find them among keys that cannot be.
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
		if excess <= 0 || key.bytes <= hugeBytes && 2*bytes < evictable || e.bytes > 0 && time.Now().After(e.until) {
			return
		}
		before := key.in.Bytes
		if _, gone, _ := e.readReply(key.in, e.router.Do(e.evictCall(key.in, "0", 1, -1, 1, []string{key.name}, true))[0]); gone > 0 {
			key.in.Bytes = max(0, before-key.bytes) // The reading has the better measure of it.
			key.idle, key.weight, key.entries = -1, 0, 0
			excess, bytes, evictable = excess-key.bytes, bytes-key.bytes, evictable-key.bytes
		}
	}
}

// scanWithoutStrays scans the next page for the script, which cannot tell strays from the
// tenant's keys. It returns the cursor that follows.
func (s *evictSource) scanWithoutStrays(router *route.Router) (cursor string, keys []string) {
	cursor = cmp.Or(s.EvictCursor, "0")
	reply := router.Do(s.eval(router, pageScript, cursor, decimal(pageKeys)))[0]
	page := resp.Elements(reply)
	if len(page) != 2 {
		s.failure = reply
		return cursor, nil
	}
	for _, key := range resp.Texts(page[1]) {
		if !s.isStray(key) {
			keys = append(keys, string(key))
		}
	}
	return string(resp.Text(page[0])), keys
}
