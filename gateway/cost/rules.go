package cost

import (
	"slices"
	"strings"
	"sync"

	"example.com/leasehold/gateway/dump"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/command"
)

// rule describes a command whose time grows with what is stored.
type rule struct {
	// nanos is the time for one element, or for one byte of a string. The figures are
	// at the low end of those measured on Valkey 9.1 with 200,000 short elements, so
	// that a command which would have ended in time is seldom refused.
	nanos float64
	// most returns the most elements that the arguments allow, or unlimited. It is nil if the arguments never set
	// a bound.
	most func(*command.Spec, [][]byte) int64
	// visits is the Lua expression that counts the elements, with the functions of predict.lua. It is empty if the
	// command is only measured. uncapped, if not nil, gives Work.Uncapped.
	visits   string
	uncapped func(args [][]byte) bool
	// remedy is the advice in the error for a command that would take too long.
	remedy string
	frees  bool
	// certain is true if the command always goes through all the elements that most returns. It then takes at
	// least an eighth of nanos for each.
	certain bool
	// These are as in Work.
	searches, bySmallest bool
}

// unlimited is what most returns where the arguments set no bound.
const unlimited = -1

const (
	inApplication = "read the keys with SSCAN or ZSCAN, and combine them in the application"
	smallerCount  = "ask for fewer at a time with COUNT"
)

// bySpec has the rule of each command by its index, or nil.
var bySpec = sync.OnceValue(func() []*rule {
	table := command.Commands()
	all := make([]*rule, len(table.All()))
	for names, r := range rules() {
		for name := range strings.FieldsSeq(names) {
			all[table.Named(name).Index] = &r
		}
	}
	return all
})

// argumentRule describes what a command does with each of its arguments.
type argumentRule struct {
	nanos int
	// adds is true if the arguments become elements of the command's first key.
	adds bool
}

// arguments has the argumentRule of each command by its index.
var arguments = sync.OnceValue(func() []argumentRule {
	table := command.Commands()
	all := slices.Repeat([]argumentRule{{nanos: 80}}, len(table.All()))
	for names, r := range map[string]argumentRule{
		"zadd zincrby geoadd": {300, true},
		"sadd hset hmset hsetnx hsetex hincrby hincrbyfloat xadd": {150, true},
		"lpush rpush lpushx rpushx":                               {40, true},
	} {
		for name := range strings.FieldsSeq(names) {
			all[table.Named(name).Index] = r
		}
	}
	return all
})

// rules has each rule under the names of its commands. Positions count from 0 in Go
// and from 1 in Lua.
func rules() map[string]rule {
	always := func([][]byte) bool { return true }
	return map[string]rule{
		"hgetall":  {nanos: 200, visits: "copied(whole('hlen'))", remedy: "use HSCAN"},
		"hvals":    {nanos: 120, visits: "copied(whole('hlen'))", remedy: "use HSCAN"},
		"hkeys":    {nanos: 120, visits: "whole('hlen')", remedy: "use HSCAN"},
		"smembers": {nanos: 90, visits: "copied(whole('scard'))", remedy: "use SSCAN"},

		"lrange":  {nanos: 80, most: ranks(2), visits: "copied(ranks('llen', 2))", remedy: "ask for a shorter range at a time"},
		"lrem":    {nanos: 25, searches: true, visits: "search(tonumber(a[3]) == 0)", remedy: "give a count other than 0, or keep such items in a set"},
		"lpos":    {nanos: 25, searches: true, most: option("maxlen", 3, unlimited), visits: "search(option('count', 4) == '0' and not option('maxlen', 4))", remedy: "bound it with MAXLEN"},
		"linsert": {nanos: 25, searches: true, visits: "search(false)", remedy: "keep such items in a sorted set"},
		"sort sort_ro": {nanos: 200, visits: "sort()", uncapped: func(args [][]byte) bool { return len(args) > 16 },
			remedy: "keep the order in a sorted set and use ZRANGE, or read the key with SSCAN or LRANGE and sort in the application"},

		"sinter":      {nanos: 150, bySmallest: true, visits: "smallest(2, #a)", remedy: inApplication},
		"sinterstore": {nanos: 200, visits: "smallest(3, #a)", remedy: inApplication},
		"sintercard":  {nanos: 80, bySmallest: true, visits: "smallest(counted(2))", remedy: inApplication},
		"sunion":      {nanos: 180, visits: "total(2, #a)", remedy: inApplication},
		"sunionstore": {nanos: 150, visits: "total(3, #a)", remedy: inApplication},
		"sdiff":       {nanos: 100, visits: "first(2, #a)", remedy: inApplication},
		"sdiffstore":  {nanos: 100, visits: "first(3, #a)", remedy: inApplication},
		"zinter":      {nanos: 700, bySmallest: true, visits: "smallest(counted(2))", remedy: inApplication},
		"zintercard":  {nanos: 300, bySmallest: true, visits: "smallest(counted(2))", remedy: inApplication},
		"zinterstore": {nanos: 700, visits: "smallest(counted(3))", remedy: inApplication},
		"zunion":      {nanos: 400, visits: "total(counted(2))", remedy: inApplication},
		"zunionstore": {nanos: 400, visits: "total(counted(3))", remedy: inApplication},
		"zdiff":       {nanos: 400, visits: "first(counted(2))", remedy: inApplication},
		"zdiffstore":  {nanos: 400, visits: "first(counted(3))", remedy: inApplication},

		"zrange zrevrange":               {nanos: 150, most: zrange(2), visits: "copied(zrange(2))", remedy: "use ZSCAN, or ask for a shorter range at a time"},
		"zrangestore":                    {nanos: 400, most: zrange(3), visits: "zrange(3)", remedy: "store a shorter range"},
		"zrangebyscore zrevrangebyscore": {nanos: 150, most: limit(4), visits: "copied(between('zcount', 2))", remedy: "use ZSCAN, or add LIMIT"},
		"zrangebylex zrevrangebylex":     {nanos: 150, most: limit(4), visits: "copied(between('zlexcount', 2))", remedy: "use ZSCAN, or add LIMIT"},
		"srandmember hrandfield zrandmember": {nanos: 800, most: count, visits: "random()", uncapped: repeats,
			remedy: "ask for fewer at a time"},
		"georadius georadius_ro":                 {nanos: 300, visits: "near(2, a[3], a[4], 5)", remedy: smallerArea},
		"georadiusbymember georadiusbymember_ro": {nanos: 300, visits: "near(2, a[3], nil, 4)", remedy: smallerArea},
		"geosearch":                              {nanos: 300, visits: "geosearch(2)", remedy: smallerArea},
		"geosearchstore":                         {nanos: 300, visits: "geosearch(3)", remedy: smallerArea},

		"xrange":       {nanos: 300, most: option("count", 4, unlimited), visits: "copied(entries(a[2], a[3], a[4], option('count', 5)))", remedy: smallerCount},
		"xrevrange":    {nanos: 300, most: option("count", 4, unlimited), visits: "copied(entries(a[2], a[4], a[3], option('count', 5)))", remedy: smallerCount},
		"xread":        {nanos: 300, most: streams, visits: "streams()", remedy: smallerCount},
		"xreadgroup":   {nanos: 600, most: streams, visits: "streams()", remedy: smallerCount},
		"xpending":     {nanos: 250, most: pending, visits: "pending(#a < 8 and a[6])", remedy: "give a smaller count"},
		"xautoclaim":   {nanos: 1000, most: option("count", 6, 100), visits: "pending(a[5] == '0' and option('count', 7))", remedy: smallerCount},
		"xinfo|stream": {nanos: 600, most: option("count", 3, 100), visits: "sampled('count')", remedy: smallerCount},
		"memory|usage": {nanos: 20, most: option("samples", 3, 5), visits: "sampled('samples')", remedy: "give fewer SAMPLES"},

		"hscan sscan zscan": {nanos: 200, most: scanned, visits: "scan()", uncapped: matchesSlowly, remedy: "give a smaller COUNT, or a simpler MATCH"},
		"scan":              {nanos: 120, most: scanned, visits: "scan()", uncapped: matchesSlowly, remedy: "give a smaller COUNT, or a simpler MATCH"},
		"keys":              {nanos: 60, visits: "keys()", uncapped: always, remedy: "use SCAN, or send KEYS outside any transaction or script"},
		"randomkey":         {nanos: 1000, visits: "expired()", uncapped: always, remedy: "nearly all keys have just expired, so try again, or send it outside any transaction or script"},
		"flushdb flushall":  {nanos: 1000, visits: "keys()", uncapped: always, remedy: "send it outside the transaction"},

		"dump":  {nanos: 1.5, visits: "bytes()", remedy: "read the key in parts, with HSCAN, SSCAN, ZSCAN, LRANGE, XRANGE or GETRANGE"},
		"copy":  {nanos: 5, visits: "bytes()", remedy: "copy the key in parts, with HSCAN, SSCAN, ZSCAN, LRANGE, XRANGE or GETRANGE"},
		"bitop": {nanos: 0.4, visits: "total(4, #a)", remedy: "combine fewer or shorter strings"},
		"lcs":   {nanos: 4, visits: "product()", uncapped: always, remedy: "compare the strings in the application"},

		// These are measured, and not predicted.
		"bitcount bitpos xinfo|groups xinfo|consumers": {},
		"restore":                  {nanos: 20, most: unpacked, certain: true, remedy: "write the key in parts"},
		"xadd":                     {most: delivered},
		"publish spublish":         {most: published},
		"setrange setbit bitfield": {nanos: 0.005, most: (*command.Spec).Extent}, // The padding is seldom new, so a byte counts for little.

		"lindex lset":     {nanos: 0.2, most: count},
		"pfcount pfmerge": {nanos: 25_000, most: func(_ *command.Spec, args [][]byte) int64 { return int64(len(args) - 2) }},

		"lpop rpop spop zpopmin zpopmax": {nanos: 150, most: count, frees: true},
		"lmpop blmpop zmpop bzmpop":      {nanos: 150, most: option("count", 3, 1), frees: true},
		"ltrim xtrim zremrangebyrank zremrangebyscore zremrangebylex xgroup|destroy xgroup|delconsumer": {frees: true},
	}
}

const smallerArea = "search a smaller area, or add ANY to COUNT"

// unpacked returns the bytes that RESTORE goes through.
func unpacked(_ *command.Spec, args [][]byte) int64 {
	return int64(len(args[3])) + dump.UnpackedBytes(args[3])
}

// delivered is for a command whose arguments go to every client that waits for them. Only long ones can be slow.
func delivered(_ *command.Spec, args [][]byte) int64 {
	const longMessage = 16 << 10
	bytes := 0
	for _, arg := range args {
		bytes += len(arg)
	}
	if bytes > longMessage {
		return unlimited
	}
	return 0
}

// published is delivered, where the channel's name is also matched against every pattern.
func published(spec *command.Spec, args [][]byte) int64 {
	const longName = 128
	if len(args[1]) > longName {
		return unlimited
	}
	return delivered(spec, args)
}

func integer(arg []byte) int64 {
	n, _ := resp.ParseInt(arg)
	return max(min(n, 1<<40), -1<<40)
}

// after returns the arguments that follow the last use of a keyword from a position on.
func after(args [][]byte, keyword string, from int) [][]byte {
	for i := len(args) - 2; i >= from; i-- {
		if command.Is(args[i], keyword) {
			return args[i+1:]
		}
	}
	return nil
}

// option bounds a command by the number after a keyword, where 0 means no bound.
func option(keyword string, from int, absent int64) func(*command.Spec, [][]byte) int64 {
	return func(_ *command.Spec, args [][]byte) int64 {
		value := after(args, keyword, from)
		if value == nil {
			return absent
		}
		if n := integer(value[0]); n > 0 {
			return n
		}
		return unlimited
	}
}

// count bounds a command by the number that may follow its key.
func count(_ *command.Spec, args [][]byte) int64 {
	if len(args) < 3 {
		return 1
	}
	n := integer(args[2])
	return max(n, -n)
}

// repeats reports whether random members may be drawn more than once each.
func repeats(args [][]byte) bool { return len(args) > 2 && integer(args[2]) < 0 }

// ranks bounds a command by two ranks that count from the same end.
func ranks(at int) func(*command.Spec, [][]byte) int64 {
	return func(_ *command.Spec, args [][]byte) int64 {
		start, stop := integer(args[at]), integer(args[at+1])
		switch {
		case start < 0:
			return max(min(stop, -1)-start+1, 0)
		case stop < 0:
			return unlimited
		}
		return max(stop-start+1, 0)
	}
}

func limit(from int) func(*command.Spec, [][]byte) int64 {
	return func(_ *command.Spec, args [][]byte) int64 {
		if values := after(args, "limit", from); len(values) > 1 {
			return max(integer(values[1]), unlimited)
		}
		return unlimited
	}
}

func zrange(at int) func(*command.Spec, [][]byte) int64 {
	byRank, byValue := ranks(at), limit(at+2)
	return func(spec *command.Spec, args [][]byte) int64 {
		if slices.ContainsFunc(args[at+2:], func(arg []byte) bool { return command.Is(arg, "byscore") || command.Is(arg, "bylex") }) {
			return byValue(spec, args)
		}
		return byRank(spec, args)
	}
}

func streams(_ *command.Spec, args [][]byte) int64 {
	_, named := command.StreamOptions(args)
	if value := after(args[:len(args)-len(named)], "count", 1); value != nil && integer(value[0]) > 0 {
		return integer(value[0]) * int64(len(named)/2)
	}
	return unlimited
}

// pending bounds XPENDING. Its summary has an entry for each consumer, and IDLE may
// pass over any number of entries.
func pending(_ *command.Spec, args [][]byte) int64 {
	if len(args) == 6 || len(args) == 7 {
		return max(integer(args[5]), 0)
	}
	return unlimited
}
