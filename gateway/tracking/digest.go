package tracking

import (
	"strconv"
	"time"

	"example.com/leasehold/gateway/resp"
)

// A key's weight measures the work of its digest, and is about its size in bytes. The digests of one call to a node may
// weigh maxWeight, plus weightPerKey for each key. All the calls of one command or transaction share maxRequestWeight.
// One that names more than maxRequestKeys gets no digests at all.
const (
	maxWeight        = 256 << 10
	weightPerKey     = 4 << 10
	maxRequestWeight = 4 << 20
	maxRequestKeys   = 4096
)

// callWeight returns the most that the digests of one call may weigh, when it has keys of its request's requestKeys.
func callWeight(keys, requestKeys int) int {
	return min(maxWeight+weightPerKey*keys, maxRequestWeight/max(keys, requestKeys)*keys)
}

// digestScript returns a digest and a weight for each key, with an empty digest once the
// weights would pass ARGV[1]. Every tracked call carries it whole, so that none depends on what a
// neighbour has left in the node's script cache.
//
// The script estimates a collection's size from a sample first, so that it measures exactly only what is small. It
// does not DUMP a hash table, because the dump changes while the table is resized, and even reads advance a resize.
// It sorts the elements instead, which adds to the weight of each. A hash's length is part of its digest, because HLEN
// counts expired fields until the node removes them.
//
// A stream has no digest. Its groups and its last ID change without a hint, so such a change would be found only when
// another tenant wrote a key of the same name, and the invalidation would reveal that write.
const digestScript = `local call, left, out = redis.call, tonumber(ARGV[1]), {}
for i, key in ipairs(KEYS) do
local kind, weight, unordered = call('type', key).ok, 0
if kind == 'string' then weight = call('strlen', key)
elseif kind == 'stream' then weight = left + 1
elseif kind ~= 'none' then
weight = call('memory', 'usage', key)
unordered = call('object', 'encoding', key) == 'hashtable'
local sorting = unordered and 256 * call(kind == 'set' and 'scard' or 'hlen', key) or 0
weight = weight + sorting
if weight <= left then
local sampled = weight
weight = call('memory', 'usage', key, 'samples', 0) + sorting
if weight > left then left = left - sampled end
end
end
out[2*i-1], out[2*i] = '', weight
if weight <= left then
left = left - weight
local value
if unordered then
local items = call(kind == 'set' and 'smembers' or 'hkeys', key)
table.sort(items)
value = cmsgpack.pack(items)
if kind == 'hash' then
value = value .. cmsgpack.pack(call('hlen', key), call('hmget', key, unpack(items)), redis.pcall('hpexpiretime', key, 'fields', #items, unpack(items)))
end
else value = call(kind == 'string' and 'get' or 'dump', key) or '' end
out[2*i-1] = redis.sha1hex(kind .. call('pexpiretime', key) .. ' ' .. value):sub(1, 16)
end
end
return out`

// keyState is what the digest script returned for one key.
type keyState struct {
	// known is false for a key that is too large to compare, or that the node does not track.
	known  bool
	digest uint64
	weight int
}

// same reports whether the key is sure to be unchanged.
func (s keyState) same(other keyState) bool {
	return s.known && other.known && s.digest == other.digest
}

// digestTime estimates how long a node takes to digest a key of some weight.
func digestTime(weight int) time.Duration {
	return 25*time.Microsecond + time.Duration(weight)*8*time.Nanosecond
}

// LongestDigest estimates the longest that a node takes to digest so many keys of one request.
func LongestDigest(keys int) time.Duration {
	return 2 * digestTime(min(maxWeight*keys, maxRequestWeight))
}

func digestCommand(keys []string, weight int) []byte {
	wire := resp.AppendBulks(resp.AppendArray(nil, len(keys)+4), "EVAL_RO", digestScript, strconv.Itoa(len(keys)))
	return resp.AppendBulk(resp.AppendBulks(wire, keys...), strconv.Itoa(weight))
}

// parseStates reads the script's reply for so many keys. For any other reply, no key's state is known.
func parseStates(reply []byte, keys int) []keyState {
	states, fields := make([]keyState, keys), resp.Elements(reply)
	if len(fields) != 2*keys {
		return states
	}
	for i := range states {
		digest, err := strconv.ParseUint(string(resp.Text(fields[2*i])), 16, 64)
		weight, _ := resp.Integer(fields[2*i+1])
		states[i] = keyState{known: err == nil, digest: digest, weight: int(weight)}
	}
	return states
}
