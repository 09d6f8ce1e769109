package ledger

import (
	"strconv"

	"example.com/leasehold/gateway/resp"
)

// SlowLogLength is the number of slow commands that are kept.
const SlowLogLength = 128

// The log is a hash. "next" is the next entry's ID and "first" the lowest that counts, and the entries are under their IDs.
const (
	addSlowScript = `#!lua flags=allow-oom
for i = 2, #ARGV do
  local id = redis.call('hincrby', KEYS[1], 'next', 1) - 1
  redis.call('hset', KEYS[1], id, ARGV[i])
  redis.call('hdel', KEYS[1], id - ARGV[1])
end
return {1}`
	readSlowScript = `#!lua flags=no-writes
local bounds = redis.call('hmget', KEYS[1], 'first', 'next')
local after, found = tonumber(bounds[2] or 0), {}
local length = math.min(after - (bounds[1] or 0), tonumber(ARGV[1]))
for i = 1, math.min(length, tonumber(ARGV[2])) do found[i] = redis.call('hget', KEYS[1], after - i) end
return {after - 1, length, found}`
	resetSlowScript = `#!lua flags=allow-oom
local after = redis.call('hget', KEYS[1], 'next') or 0
redis.call('del', KEYS[1])
return {redis.call('hset', KEYS[1], 'first', after, 'next', after)}`
)

// SlowLog is the latest of a tenant's slow commands.
type SlowLog struct {
	// Entries has the newest first. Its ID is LastID, and each one after has one less.
	Entries [][]byte
	LastID  int64
	// Length counts all that are kept.
	Length int64
}

// AddSlow appends entries to the log, and returns false where the ledger is away.
func (l *Ledger) AddSlow(entries []string) bool {
	return len(l.report(addSlowScript, []string{"slowlog"}, append([]string{strconv.Itoa(SlowLogLength)}, entries...)...)) == 1
}

// SlowLog returns up to most entries, and false where the ledger is away.
func (l *Ledger) SlowLog(most int64) (SlowLog, bool) {
	fields := l.report(readSlowScript, []string{"slowlog"}, strconv.Itoa(SlowLogLength), decimal(most))
	if len(fields) != 3 {
		return SlowLog{}, false
	}
	return SlowLog{Entries: resp.Texts(fields[2]), LastID: integer(fields[0]), Length: integer(fields[1])}, true
}

// ResetSlow empties the log, and returns false where the ledger is away.
func (l *Ledger) ResetSlow() bool { return len(l.report(resetSlowScript, []string{"slowlog"})) == 1 }
