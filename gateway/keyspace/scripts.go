package keyspace

import (
	"crypto/rand"
	"strconv"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/keyhash"
)

// copyScript stands in for COPY, which tenants' users are denied because its DB
// option gets past their database rule in Valkey 9.1.0. A SELECT does not outlast its script.
const copyScript = "#!lua\n" + RelabelFunction + `local value, expiry = redis.call('dump', KEYS[1]), redis.call('pexpiretime', KEYS[1])
redis.call('select', ARGV[2])
if not value or ARGV[1] == 'keep' and redis.call('exists', KEYS[2]) == 1 then return 0 end
relabel(ARGV[3], 'restore', 'copy_to', 1, KEYS[2])
redis.call('restore', KEYS[2], math.max(expiry, 0), value, 'replace', 'absttl')
return 1`

// flushFunction removes those of some keys that it can reach, and returns the rest, whose slots are moving.
const flushFunction = RelabelFunction + `local function flush(channel, keys, from)
  local present, seen, left = {}, {}, {}
  for i = from, #keys do
    local key = keys[i]
    local found = not seen[key] and redis.pcall('exists', key)
    if found == 1 then present[#present + 1] = key elseif type(found) == 'table' then left[#left + 1] = key end
    seen[key] = true
  end
  relabel(channel, 'del', '` + Flushed + `', #present, present[1])
  for _, key in ipairs(present) do redis.call('unlink', key) end
  return left
end
`

// flushPageScript is one step of a flush for a tenant that hears of events.
const flushPageScript = "#!lua flags=allow-oom,allow-cross-slot-keys\n" + flushFunction + `return flush(ARGV[1], ARGV, 2)`

// flushScript empties some databases on one node, atomically.
const flushScript = "#!lua flags=allow-oom\n" + flushFunction + `for i = 2, #ARGV do
  redis.call('select', ARGV[i])
  local cursor = '0'
  repeat
    local page = redis.call('scan', cursor, 'count', 1000)
    cursor = page[1]
    flush(ARGV[1], page[2], 1)
  until cursor == '0'
end
return redis.status_reply('OK')`

// markScript writes to the node's replicas, and leaves nothing behind.
const markScript = `#!lua flags=allow-oom
redis.call('set', KEYS[1], '')
return redis.call('del', KEYS[1])`

// AtomicFlush returns the script that replaces a flush of some databases, in a transaction on one node. relabel is
// from RelabelChannel.
func AtomicFlush(databases []int, relabel string) route.Rewire {
	return func(m *route.Map, cluster int) []byte {
		words := []string{"EVAL", flushScript, "0", relabel}
		for _, index := range databases {
			words = append(words, m.NumberText(cluster, index))
		}
		return resp.AppendCommand(nil, words...)
	}
}

// Copy returns the script that replaces a COPY into a database.
func Copy(source, destination string, database int, replace bool, relabel string) route.Rewire {
	existing := "keep"
	if replace {
		existing = "replace"
	}
	return func(m *route.Map, cluster int) []byte {
		return resp.AppendCommand(nil, "EVAL", copyScript, "2", source, destination, existing, m.NumberText(cluster, database), relabel)
	}
}

// Mark returns a write in a slot that changes nothing, to send before WAIT. WAIT covers only the writes of its own
// connection, but a replica that has this write also has all that came before it.
func Mark(slot int) []byte {
	return resp.AppendCommand(nil, "EVAL", markScript, "1", "{"+strconv.Itoa(keyhash.NumberInSlot(slot))+MarkerName+rand.Text())
}
