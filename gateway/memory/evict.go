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
	// idlest is the part of the tenant's keys from which eviction takes first. A
	// page of a scan can be all one hash tag's, so its own idlest may be in use.
	idlest = 0.3
	// pagePart is how much of a page eviction takes at most. When owners wait for borrowed memory, both
	// parts are urgentFactor times as large, which frees memory about twice as quickly.
	pagePart, urgentFactor = 0.2, 2.5
	// evictFor bounds one reading's eviction, so that writers hear of its progress.
	evictFor = 100 * time.Millisecond
	// pageKeys is the size of a page, unless the node is too slow over them.
	pageKeys = 160
	// barrenPages without a key to evict make a node be passed over.
	barrenPages = 8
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

// source is a part, with what it is thought to have that can be evicted.
type source struct {
	*nodeUsage
	keys, bytes float64
	barren      int
}

// free evicts excess bytes from the nodes. It reports false where it found too
// little that the policy lets it take.
func (e *eviction) free(usages []*nodeUsage, excess int64) bool {
	if excess <= 0 {
		return true
	}
	for _, floor := range []int64{idleFloor(usages, e.part(idlest)), -1} {
		sources := sourcesOf(usages, floor)
		for excess > 0 && len(sources) > 0 {
			if time.Now().After(e.until) && e.bytes > 0 {
				return true
			}
			excess -= e.sweep(sources, excess, floor)
			sources = slices.DeleteFunc(sources, func(s *source) bool { return s.failed() || s.bytes <= 0 || s.barren >= barrenPages })
		}
	}
	return excess <= 0
}

func (e *eviction) part(usual float64) float64 {
	if e.urgent {
		return usual * urgentFactor
	}
	return usual
}

// idleFloor returns the idle time from which a key is in the idlest part of all.
func idleFloor(usages []*nodeUsage, part float64) int64 {
	var keys []sized
	var total float64
	for _, u := range usages {
		for _, key := range slices.Concat(u.measured, u.sampled) {
			if key.idle >= 0 {
				keys, total = append(keys, key), total+key.weight
			}
		}
	}
	slices.SortFunc(keys, func(a, b sized) int { return cmp.Compare(b.idle, a.idle) })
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
func sourcesOf(usages []*nodeUsage, floor int64) (sources []*source) {
	for _, u := range usages {
		s := &source{nodeUsage: u}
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

// sweep takes one page on as many nodes as excess needs, and returns the bytes
// freed. Each node that is asked frees a whole key, so where keys are large,
// asking them all would free far too much.
func (e *eviction) sweep(sources []*source, excess, floor int64) (freed int64) {
	slices.SortFunc(sources, func(a, b *source) int { return cmp.Compare(b.bytes, a.bytes) })
	// A node takes one step at a time. Its parts have their turns by chance, in proportion to their bytes.
	var chosen []*source
	onNode := make(map[Node]float64)
	var total float64
	for _, s := range sources {
		total, onNode[s.Node] = total+s.bytes, onNode[s.Node]+s.bytes
		if i := slices.IndexFunc(chosen, func(other *source) bool { return other.Node == s.Node }); i < 0 {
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
		cursor, page := cmp.Or(s.Sweep, "0"), []string(nil)
		if s.stray != nil {
			cursor, page = s.ownPage(e.router)
		}
		calls = append(calls, s.eval(e.router, evictScript, slices.Concat([]string{
			cursor, decimal(int64(part) + 1), decimal(floor), strconv.FormatBool(e.volatile), decimal(snapshot.KeyOverhead),
			strconv.FormatBool(s.stray != nil), strconv.FormatBool(e.dropped != nil), decimal(pageKeys), e.relabel, strconv.FormatFloat(e.part(pagePart), 'f', -1, 64),
		}, page)...))
	}
	for i, reply := range e.router.Do(calls...) {
		s, fields := sources[i], resp.Elements(reply)
		if len(fields) != 4 {
			s.failure = reply
			continue
		}
		if e.dropped != nil {
			e.dropped(s.Database, resp.Texts(fields[3]))
		}
		keys, _ := resp.Integer(fields[1])
		bytes, _ := resp.Integer(fields[2])
		if s.barren++; keys > 0 {
			s.barren = 0
		}
		s.Sweep, s.Keys, s.Bytes = string(resp.Text(fields[0])), s.Keys-keys, max(0, s.Bytes-bytes)
		s.keys, s.bytes = s.keys-float64(keys), s.bytes-float64(bytes)
		e.keys, e.bytes, freed = e.keys+keys, e.bytes+bytes, freed+bytes
	}
	return freed
}

// ownPage scans the next page for the script, which cannot tell strays from the
// tenant's keys. It returns the cursor that follows.
func (s *source) ownPage(router *route.Router) (cursor string, keys []string) {
	cursor = cmp.Or(s.Sweep, "0")
	reply := router.Do(s.eval(router, pageScript, cursor, decimal(pageKeys)))[0]
	page := resp.Elements(reply)
	if len(page) != 2 {
		s.failure = reply
		return cursor, nil
	}
	for _, key := range resp.Texts(page[1]) {
		if !s.stray(key) {
			keys = append(keys, string(key))
		}
	}
	return string(resp.Text(page[0])), keys
}
