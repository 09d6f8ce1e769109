package keyspace

import (
	"bytes"
	"math"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/command"
)

// copyScript stands in for COPY, which tenants' users are denied because its DB
// option gets past their database rule in Valkey 9.1.0.
const copyScript = `#!lua
local value = redis.call('dump', KEYS[1])
if not value or ARGV[1] == 'keep' and redis.call('exists', KEYS[2]) == 1 then return 0 end
redis.call('restore', KEYS[2], math.max(redis.call('pexpiretime', KEYS[1]), 0), value, 'replace', 'absttl')
return 1`

// flushScript empties a database on one node, atomically.
const flushScript = `#!lua flags=allow-oom
local cursor = '0'
repeat
  local page = redis.call('scan', cursor, 'count', 1000)
  cursor = page[1]
  for _, key in ipairs(page[2]) do redis.call('unlink', key) end
until cursor == '0'
return redis.status_reply('OK')`

// AtomicFlush returns what stands for FLUSHDB in a transaction on one node.
func AtomicFlush() []byte { return resp.AppendCommand(nil, "EVAL", flushScript, "0") }

// Copy returns what stands for a COPY, or an error reply.
func Copy(args [][]byte) (wire, failed []byte) {
	existing := "keep"
	for i := 3; i < len(args); i++ {
		switch {
		case command.Is(args[i], "replace"):
			existing = "replace"
		case command.Is(args[i], "db") && i+1 < len(args):
			i++
			if failed := CheckDatabase(args[i]); failed != nil {
				return nil, failed
			}
		default:
			return nil, resp.SyntaxError()
		}
	}
	if bytes.Equal(args[1], args[2]) {
		return nil, resp.Errorf("ERR source and destination objects are the same")
	}
	return resp.AppendCommand(nil, "EVAL", copyScript, "2", string(args[1]), string(args[2]), existing), nil
}

// CheckDatabase returns nil for the number of the tenant's one database, and an
// error reply for anything else.
func CheckDatabase(number []byte) (failed []byte) {
	switch n, ok := resp.ParseInt(number); {
	case !ok:
		return resp.NotAnInteger()
	case n < math.MinInt32 || n > math.MaxInt32:
		return resp.Errorf("ERR value is out of range, value must between %d and %d", math.MinInt32, math.MaxInt32)
	case n != 0:
		return resp.Errorf("ERR DB index is out of range")
	}
	return nil
}
