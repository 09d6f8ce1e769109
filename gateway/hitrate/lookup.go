package hitrate

import (
	"math"
	"slices"
	"time"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
)

// lookupScript returns each key's size and time to live. Neither command counts as a use of the key.
const lookupScript = `#!lua flags=no-writes,allow-cross-slot-keys
local found = {}
for i, key in ipairs(ARGV) do
  local size = redis.pcall('memory', 'usage', key, 'samples', '8')
  local life = type(size) == 'number' and redis.pcall('pttl', key)
  if type(life) ~= 'number' or life == -2 then size, life = 0, -1 end
  found[2 * i - 1], found[2 * i] = size, life
end
return found`

const (
	lookupTimeout = time.Second
	// lookupKeys go in one call, which takes a node well under a millisecond.
	lookupKeys = 128
)

// lookUp fills in the size and time to live of the keys that were used, and reports whether all nodes answered.
// Asking the nodes, instead of reading the commands, gives the size that the quota counts, for any type and
// whatever wrote the key.
func (s *Sampler) lookUp(r recording) (complete bool) {
	router := s.Router()
	router.Follow(&snapshot.Policy{TimeoutMS: lookupTimeout.Milliseconds()})
	keys := router.Map()
	// first has the first use of each key, and byNode those of each database on each node.
	first, byNode := make(map[Hash]int, len(r.uses)), make(map[route.Target][]int)
	for i, u := range r.uses {
		if _, seen := first[u.hash]; !seen && u.use != flushed {
			to := keys.TargetOf(r.name(u))
			to = route.Target{Cluster: to.Cluster, Node: keys.Node(to).Addr, Database: u.hash.database()}
			first[u.hash], byNode[to] = i, append(byNode[to], i)
		}
	}
	var calls []route.Call
	var asked [][]int
	for to, all := range byNode {
		for some := range slices.Chunk(all, lookupKeys) {
			names := make([]string, len(some))
			for i, at := range some {
				names[i] = string(r.name(r.uses[at]))
			}
			calls, asked = append(calls, route.Eval(to, lookupScript, nil, names...)), append(asked, some)
		}
	}
	replies := router.Do(calls...)
	if route.FirstError(replies) != nil {
		return false
	}
	now := s.clock(time.Now())
	type facts struct{ size, expires int64 }
	found := make([]facts, len(r.uses))
	for i, reply := range replies {
		fields := resp.Walk(reply)
		for _, at := range asked[i] {
			found[at].size, _ = resp.Integer(fields.Next())
			if life, _ := resp.Integer(fields.Next()); life >= 0 {
				found[at].expires = now + max(life, 1)
			}
		}
	}
	for i := range r.uses {
		u := &r.uses[i]
		key := found[first[u.hash]]
		if u.use == flushed || u.use == Delete || key.size <= 0 {
			continue
		}
		u.size = uint32(min(key.size+snapshot.KeyOverhead, math.MaxUint32))
		if key.expires != 0 {
			u.ttl = uint32(min(key.expires-u.at, math.MaxInt32))
		}
	}
	dropMissingParts(r.uses)
	return true
}

// dropMissingParts turns a PartMiss into a Touch if its key exists and has not been written since. Only the field
// was missing then, and more memory would not have helped.
func dropMissingParts(uses []use) {
	for i := range uses {
		writes := func(later use) bool { return later.hash == uses[i].hash && later.use >= Store }
		if u := &uses[i]; u.use == PartMiss && u.size > 0 && !slices.ContainsFunc(uses[i:], writes) {
			u.use = Touch
		}
	}
}

// presumeEvicted is for a tenant that is evicting. A key that was stored but is already absent may have been
// evicted, and would have lasted in a larger cache. It gets the size and time to live of the last stored key that
// was found. A key that was deleted has a reference of its own for that.
func presumeEvicted(uses []use) {
	var like reference
	for i := range uses {
		switch u := &uses[i]; {
		case u.use != Store && u.use != Update:
		case u.size > 0:
			like = u.reference
		default:
			u.size, u.ttl = like.size, like.ttl
		}
	}
}
