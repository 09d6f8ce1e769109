package ledger

import (
	"strconv"
	"time"

	"example.com/leasehold/gateway/resp"
)

// SlowLogLength is the number of slow commands that are kept.
const SlowLogLength = 128

// writerTTL is how long the log remembers how many entries a writer has sent.
const writerTTL = time.Hour

// The log is a hash. "next" is the next entry's ID and "first" the lowest that counts, and the entries are under their IDs.
// "writer NAME" is the number of entries that a writer has sent.
const (
	addSlowScript = `#!lua flags=allow-oom
local length, ttl, writer, before = ARGV[1], ARGV[2], 'writer ' .. ARGV[3], tonumber(ARGV[4])
local seen, sent = tonumber(redis.call('hget', KEYS[1], writer) or 0), before + #ARGV - 4
for i = 5 + math.max(seen - before, 0), #ARGV do
  local id = redis.call('hincrby', KEYS[1], 'next', 1) - 1
  redis.call('hset', KEYS[1], id, ARGV[i])
  redis.call('hdel', KEYS[1], id - length)
end
return {redis.call('hsetex', KEYS[1], 'px', ttl, 'fields', 1, writer, math.max(seen, sent))}`
	readSlowScript = `#!lua flags=no-writes
local bounds = redis.call('hmget', KEYS[1], 'first', 'next')
local after, found = tonumber(bounds[2] or 0), {}
local length = math.min(after - (bounds[1] or 0), tonumber(ARGV[1]))
for i = 1, math.min(length, tonumber(ARGV[2])) do found[i] = redis.call('hget', KEYS[1], after - i) end
return {after - 1, length, found}`
	resetSlowScript = `#!lua flags=allow-oom
local after = redis.call('hget', KEYS[1], 'next') or 0
for i = 1, tonumber(ARGV[1]) do redis.call('hdel', KEYS[1], after - i) end
return {redis.call('hset', KEYS[1], 'first', after, 'next', after)}`
)

// SlowLog is the latest of a tenant's slow commands.
type SlowLog struct {
	// Entries has the newest first. The first entry's ID is LastID, and the IDs count down from there.
	Entries [][]byte
	LastID  int64
	// Length is the number of entries in the whole log.
	Length int64
}

// SlowBatch holds entries for the log. Each is added once, so a batch that may have arrived can be sent again, alone or with later entries.
type SlowBatch struct {
	// Writer names the sender. Before is the number of entries that it logged before these.
	Writer  string
	Before  int64
	Entries []string
}

// End returns the number of the writer's entries up to and including these.
func (b SlowBatch) End() int64 { return b.Before + int64(len(b.Entries)) }

// AddSlow appends entries to the log, and returns false if the ledger has not answered by the tenant's deadline.
func (l *Ledger) AddSlow(b SlowBatch) bool {
	args := append([]string{strconv.Itoa(SlowLogLength), millis(writerTTL), b.Writer, decimal(b.Before)}, b.Entries...)
	return len(l.evalForClient(0, addSlowScript, []string{"slowlog"}, args...)) == 1
}

// SlowLog returns up to most entries, or false as AddSlow does. late is the part of the deadline that is already used.
func (l *Ledger) SlowLog(most int64, late time.Duration) (SlowLog, bool) {
	fields := l.evalForClient(late, readSlowScript, []string{"slowlog"}, strconv.Itoa(SlowLogLength), decimal(most))
	if len(fields) != 3 {
		return SlowLog{}, false
	}
	return SlowLog{Entries: resp.Texts(fields[2]), LastID: integer(fields[0]), Length: integer(fields[1])}, true
}

// ResetSlow empties the log, and waits as SlowLog does.
func (l *Ledger) ResetSlow(late time.Duration) bool {
	return len(l.evalForClient(late, resetSlowScript, []string{"slowlog"}, strconv.Itoa(SlowLogLength))) == 1
}
