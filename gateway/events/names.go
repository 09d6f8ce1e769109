package events

import (
	"iter"
	"strings"

	"example.com/leasehold/internal/engine"
)

// namesByClass has every keyspace event of Valkey 9.1, by its letter in notify-keyspace-events.
var namesByClass = map[engine.Events]string{
	"g": "del expire persist rename_from rename_to move_from move_to copy_to restore",
	"$": "set setrange setbit incrby incrbyfloat append pfadd",
	"l": "lpush rpush lpop rpop linsert lset lrem ltrim sortstore",
	"s": "sadd srem spop sinterstore sunionstore sdiffstore",
	"h": "hset hincrby hincrbyfloat hdel hexpire hpersist",
	"z": "zadd zincr zrem zremrangebyscore zremrangebyrank zremrangebylex zpopmin zpopmax " +
		"zinterstore zunionstore zdiffstore zrangestore georadiusstore geosearchstore",
	"t": "xadd xtrim xdel xsetid xgroup-create xgroup-createconsumer xgroup-delconsumer xgroup-destroy xgroup-setid",
	"x": "expired hexpired",
	"e": "evicted",
	"n": "new",
	"m": "keymiss",
}

// namesOf yields the events of some classes.
func namesOf(classes engine.Events) iter.Seq[string] {
	return func(yield func(string) bool) {
		for class, names := range namesByClass {
			for name := range strings.FieldsSeq(names) {
				if classes.Has(class) && !yield(name) {
					return
				}
			}
		}
	}
}
