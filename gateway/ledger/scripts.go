package ledger

import (
	"crypto/sha1"
	"strconv"
	"time"

	"example.com/leasehold/gateway/resp"
)

// ScriptLimits bound a tenant's scripts together.
type ScriptLimits struct{ Count, Bytes int }

// putScript makes room by dropping the oldest scripts that only EVAL added, as
// Valkey does. The hash's length counts the field "bytes" too.
const putScript = `
local scripts, evictable = KEYS[1], KEYS[2]
local sha, source, keep = ARGV[1], ARGV[2], ARGV[3] == 'true'
if redis.call('hexists', scripts, sha) == 1 then
  if keep then redis.call('zrem', evictable, sha) end
  return 1
end
while redis.call('hlen', scripts) > tonumber(ARGV[4])
    or (redis.call('hget', scripts, 'bytes') or 0) + #source > tonumber(ARGV[5]) do
  local oldest = redis.call('zpopmin', evictable)[1]
  if not oldest then return 0 end
  redis.call('hincrby', scripts, 'bytes', 0 - redis.call('hstrlen', scripts, oldest))
  redis.call('hdel', scripts, oldest)
end
redis.call('hset', scripts, sha, source)
redis.call('hincrby', scripts, 'bytes', #source)
if not keep then
  local now = redis.call('time')
  redis.call('zadd', evictable, now[1] * 1000000 + now[2], sha)
end
return 1`

const hasScripts = `
local found = {}
for i, sha in ipairs(ARGV) do
  found[i] = #sha == 40 and redis.call('hexists', KEYS[1], sha) or 0
end
return found`

// PutScript stores a script, and reports whether there was room. With keep, the script is never dropped to make
// room for another.
func (l *Ledger) PutScript(sha string, source []byte, keep bool, limits ScriptLimits) (stored bool, failed []byte) {
	reply := l.do("EVAL", putScript, "2", l.prefix+"scripts", l.prefix+"evictable",
		sha, string(source), strconv.FormatBool(keep), strconv.Itoa(limits.Count), strconv.Itoa(limits.Bytes))
	n, _ := resp.Integer(reply)
	return n == 1, failure(reply)
}

// Script returns the source of a script, and whether the ledger gave it. late is as in route.Router.
func (l *Ledger) Script(sha string, late time.Duration) (source []byte, found bool) {
	if len(sha) != 2*sha1.Size {
		return nil, false
	}
	reply := l.doLate(late, "HGET", l.prefix+"scripts", sha)
	return resp.Text(reply), !resp.IsError(reply) && !resp.IsNull(reply)
}

// HasScripts returns the reply to SCRIPT EXISTS.
func (l *Ledger) HasScripts(shas []string) []byte {
	return l.do(append([]string{"EVAL", hasScripts, "1", l.prefix + "scripts"}, shas...)...)
}

// DropScripts removes every script.
func (l *Ledger) DropScripts() (failed []byte) {
	return failure(l.do("DEL", l.prefix+"scripts", l.prefix+"evictable"))
}

// Ban records that a script is refused for a while.
func (l *Ledger) Ban(sha string, length time.Duration) (failed []byte) {
	return failure(l.do("HSETEX", l.prefix+"banned", "PX", millis(length), "FIELDS", "1", sha, ""))
}

const listBans = `#!lua flags=no-writes
local bans = {}
for _, sha in ipairs(redis.call('hkeys', KEYS[1])) do
  bans[#bans + 1] = {sha, redis.call('hpttl', KEYS[1], 'fields', 1, sha)[1]}
end
return {bans}`

// Bans returns how much longer each banned script stays banned, by its SHA-1.
func (l *Ledger) Bans() (bans map[string]time.Duration, answered bool) {
	reply := l.evalForQuota(listBans, []string{"banned"})
	if len(reply) != 1 {
		return nil, false
	}
	bans = make(map[string]time.Duration)
	for _, ban := range resp.Elements(reply[0]) {
		if fields := resp.Elements(ban); len(fields) == 2 {
			bans[string(resp.Text(fields[0]))] = time.Duration(integer(fields[1])) * time.Millisecond
		}
	}
	return bans, true
}
