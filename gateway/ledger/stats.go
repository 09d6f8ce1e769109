package ledger

import (
	"strconv"
	"time"

	"example.com/leasehold/gateway/resp"
)

// statsScript adds a gateway's counts, unless their serial shows that it has done so already. It also replaces the
// gateway's gauges, and can return all counts and gauges. A report that timed out can still arrive after later
// ones. A serial far below the last is not such a report: the gateway has begun to count afresh, from a clock that
// was set back.
const statsScript = `#!lua flags=allow-oom
local gateway, serial, ttl, gauges = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local last = redis.call('hget', KEYS[2], 'serial ' .. gateway)
if last and last - serial >= 0 and last - serial < 1000 then
  serial = last
else
  for i = 6, #ARGV, 2 do redis.call('hincrby', KEYS[1], ARGV[i], ARGV[i + 1]) end
end
if redis.call('hexists', KEYS[1], '` + StatsSince + `') == 0 then redis.call('hset', KEYS[1], '` + StatsSince + `', redis.call('time')[1]) end
redis.call('hsetex', KEYS[2], 'px', ttl, 'fields', 2, 'serial ' .. gateway, serial, 'gauges ' .. gateway, gauges)
if ARGV[5] ~= 'true' then return {{}, {}} end
local others, fields = {}, redis.call('hgetall', KEYS[2])
for i = 1, #fields, 2 do
  if fields[i]:sub(1, 7) == 'gauges ' and fields[i]:sub(8) ~= gateway then others[#others + 1] = fields[i + 1] end
end
return {redis.call('hgetall', KEYS[1]), others}`

// StatsSince names the entry in Stats.Counts that holds when counting began, in seconds since 1970.
const StatsSince = "since"

// StatsReport is one gateway's part of what INFO shows.
type StatsReport struct {
	// Added is counted once for each Serial, so a report that may have arrived can be sent again.
	Serial int64
	Added  map[string]int64
	// Gauges replace the gateway's last ones, and expire after TTL.
	Gauges []byte
	TTL    time.Duration
}

// Stats are the counts of all gateways, and the gauges of the others.
type Stats struct {
	Counts map[string]int64
	Gauges [][]byte
}

// ReportStats stores a report, and returns the Stats if read is true. It returns false if the ledger is away.
func (l *Ledger) ReportStats(gateway string, r StatsReport, read bool) (Stats, bool) {
	args := []string{gateway, decimal(r.Serial), millis(r.TTL), string(r.Gauges), strconv.FormatBool(read)}
	for name, n := range r.Added {
		args = append(args, name, decimal(n))
	}
	fields := l.evalForReport(statsScript, []string{"stats", "gauges"}, args...)
	if len(fields) != 2 {
		return Stats{}, false
	}
	stats := Stats{Counts: make(map[string]int64), Gauges: resp.Texts(fields[1])}
	for pairs := resp.Texts(fields[0]); len(pairs) >= 2; pairs = pairs[2:] {
		stats.Counts[string(pairs[0])], _ = resp.ParseInt(pairs[1])
	}
	return stats, true
}
