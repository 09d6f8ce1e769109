package command

import "strings"

// rule is what Leasehold adds to the engine's facts about a command.
type rule struct {
	Handling Handling
	Merge    Merge
	// Note is the reason for a refusal, or how the command differs from a
	// standalone Valkey's.
	Note string
	// granted lets tenants' backend users run a Handled command, because the
	// gateway sends it or because scripts need it.
	granted bool
}

const (
	administers  = "it administers a server that other tenants share"
	showsOthers  = "it would show other tenants' activity"
	noFunctions  = "function libraries are shared by all tenants of a server; use EVAL or SCRIPT LOAD"
	notACluster  = "a tenant's keys are not in nodes or slots that it can manage"
	clusterNote  = "it needs the policy `cluster_api`, and describes the tenant as [one node](moving-in.md#cluster-clients) at its pool's address"
	sentinelNote = "it gives the tenant's pool as [the primary](moving-in.md#sentinel-clients), with no replicas and no other Sentinels"
	reportNote   = "it takes pairs of a field and a count, and adds [what an application saw](go-client.md#reports) to the tenant's usage"
	splitNote    = "on a sharded tenant it is atomic for each hash tag, not as a whole"
	scriptNote   = "on a sharded tenant every key that the script touches must share one hash tag, and the flag `no-cluster` is refused; " +
		"a script stops at the tenant's limits, and has [a few other differences](scripts.md#differences-from-valkey)"
)

func refuse(reason string) rule { return rule{Note: reason} }
func handle(note string) rule   { return rule{Handling: Handled, Note: note} }
func grant(note string) rule    { return rule{Handling: Handled, Note: note, granted: true} }
func split(merge Merge) rule    { return rule{Handling: Split, Merge: merge, Note: splitNote} }

// overrides says how to serve the engine's commands for which classify cannot tell that from their facts. The name
// "parent|*" stands for the subcommands that have no rule of their own.
func overrides() map[string]rule {
	rules := make(map[string]rule)
	set := func(names string, r rule) {
		for name := range strings.FieldsSeq(names) {
			rules[name] = r
		}
	}

	set("acl client cluster commandlog config function latency memory module object pubsub script slowlog xgroup xinfo",
		rule{Handling: Container})
	set("restore time object|help xgroup|help xinfo|help command|help command|getkeys command|getkeysandflags",
		rule{Handling: Forwarded})
	set("command|docs", rule{Handling: Forwarded, Note: "it also describes commands that are refused"})

	set("mget", split(MergeValues))
	set("mset", split(MergeOK))
	set("del unlink exists touch", split(MergeSum))

	set("auth", handle("before it, an unknown command or a wrong number of arguments gets its own error, not `NOAUTH`; "+
		"inside a transaction it cannot change to another tenant or kind of credential"))
	set("quit reset client|id client|getname client|setname client|setinfo client|reply", handle(""))
	set("ping echo", grant(""))
	set("hello", handle("it reports no modules, and `server` as `redis`, version 7.4.0, which clients check before they use RESP3 features; inside a transaction it cannot change the protocol"))
	set("select", handle("The first use of [a database](clients.md#databases) needs tenantd, and a client that cannot have one of 0 to 15 is disconnected"))
	set("move", grant(""))
	set("swapdb", refuse("it would exchange the engine's databases under a migration, and on each node at another time; use MOVE, or RENAME within one database"))
	set("wait", grant("it counts the replicas of each node that the client has written to, and gives the fewest"))
	set("cluster|slots cluster|shards cluster|nodes cluster|info cluster|myid cluster|myshardid cluster|keyslot cluster|help asking", handle(clusterNote))
	set("slowlog|get slowlog|len slowlog|reset", handle("it has [the tenant's own](clients.md#info-and-slowlog) commands that took a node 10 ms or more"))
	set("latency|latest latency|history latency|histogram latency|reset", handle("it answers as a server that does not monitor latency"))
	set("config|set", handle("it changes only [`notify-keyspace-events`](notifications.md)"))
	set("readonly readwrite client|capa", handle("it is accepted and changes nothing"))
	set("role", handle("it always reports a primary without replicas"))
	set("acl|whoami", handle("it answers with the tenant's name"))
	set("info config|get", handle("it describes [the tenant](clients.md#info-and-slowlog), not a server"))
	set("client|info", handle("it leaves out the fields about a server's buffers"))
	set("client|list", handle("it lists the tenant's connections, those on other gateways up to a second late and their activity up to ten; the filters are TYPE, ID, NAME and SKIPME"))
	set("command command|count command|info command|list", handle("it lists only the commands that tenants can run"))
	set("acl|help client|help config|help latency|help memory|help pubsub|help script|help slowlog|help", handle("it lists the subcommands that tenants can run"))

	set("multi discard unwatch", grant(""))
	set("exec", grant("on a sharded tenant the keys must share one hash tag, and commands on the whole keyspace are refused, unless the policy `split_transactions` is on; what the gateway answers itself, such as INFO or SCRIPT LOAD, runs after the rest"))
	set("watch", grant("on a sharded tenant the keys must share one hash tag"))

	set("eval evalsha eval_ro evalsha_ro", grant(scriptNote))
	set("script|load", handle("a tenant's scripts are limited in number and size; on a sharded tenant the flag `no-cluster` is refused"))
	set("script|exists script|flush script|show", handle(""))

	set("subscribe unsubscribe psubscribe punsubscribe ssubscribe sunsubscribe spublish", handle(""))
	set("pubsub|channels pubsub|numpat pubsub|numsub pubsub|shardchannels pubsub|shardnumsub", handle(""))
	set("publish", grant(""))

	set("client|tracking", handle("BCAST and REDIRECT have [conditions](clients.md#client-side-caching); of a script's keys only the declared ones are tracked"))
	set("client|caching client|trackinginfo client|getredir", handle(""))

	set("dbsize randomkey", grant(""))
	set("scan", grant("cursors have other values, and a call may return more or fewer keys"))
	set("keys", grant("it is served by SCAN, so it is not atomic outside a transaction"))
	set("flushdb flushall", handle("it is served by SCAN and UNLINK, so it is not atomic outside a transaction; scripts cannot call it"))
	set("sort sort_ro", grant("on a sharded tenant, BY and GET patterns must hold the key's hash tag"))
	set("copy", handle("it is served by DUMP and RESTORE; the copy may have another encoding; scripts cannot call it"))

	set("migrate restore-asking", refuse("it moves keys between servers; use DUMP and RESTORE"))
	set("fcall fcall_ro function|*", refuse(noFunctions))
	set("clusterscan cluster|*", refuse(notACluster))
	set("waitaof", refuse("a tenant is a cache, whatever its nodes keep on disk; use WAIT"))
	set("lolwut", refuse("it draws a picture on a server that other tenants share"))
	set("lastsave module|* config|* script|* client|*", refuse(administers))
	set("acl|*", refuse("credentials are managed through the REST API"))
	set("monitor commandlog|* latency|* memory|*", refuse(showsOthers))
	return rules
}

// traitsOf returns one command's traits. is reports whether the command is in a list of names, in which "parent|*"
// stands for all of a command's subcommands.
func traitsOf(is func(names string) bool) traits {
	return traits{
		Evaluates:      is("eval eval_ro evalsha evalsha_ro"),
		ByHash:         is("evalsha evalsha_ro"),
		Compiles:       is("script|load"),
		managesScripts: is("script|*"),
		MayRunWrites:   is("exec eval evalsha fcall"),

		RunsTransaction: is("exec"),
		SelectsDatabase: is("select"),
		SetsCaching:     is("client|caching"),
		KeepsCaching:    is("client|*"),
		// LEASEHOLD REPORT changes no state, but an application's report matters most while the tenant is throttled.
		NeverThrottled: is(`auth hello quit reset select multi exec discard watch unwatch client|reply client|tracking
			client|caching unsubscribe punsubscribe sunsubscribe leasehold|report`),

		Subscribes:        is("subscribe psubscribe ssubscribe unsubscribe punsubscribe sunsubscribe"),
		Publishes:         is("publish spublish"),
		administersTenant: is("script|flush config|set slowlog|reset"),
		NeedsClusterMode:  is("cluster cluster|* clusterscan"),

		WholeKeyspace:  is("dbsize randomkey scan keys flushdb flushall"),
		Flushes:        is("flushdb flushall"),
		AllDatabases:   is("flushall"),
		TakesCursor:    is("scan hscan sscan zscan"),
		HasKeyPatterns: is("sort sort_ro"),
		Rewritten:      is("sort sort_ro copy move flushdb flushall"),

		ReadsStrings: is("get mget"),
		HotCacheable: is("get"),
		ReadsUsage:   is("object|idletime object|freq"),
		MarksUsed:    is("touch"),
		TakesLastID:  is("xread"),

		Replaces:         is("set setex psetex mset msetex restore"),
		SetsPairs:        is("mset"),
		StoresResult:     is("sdiffstore sinterstore sunionstore zdiffstore zinterstore zunionstore zrangestore geosearchstore pfmerge"),
		StoresIfAsked:    is("sort georadius georadiusbymember"),
		Pads:             is("setrange setbit bitfield"),
		MovesElement:     is("lmove blmove rpoplpush brpoplpush"),
		Deletes:          is("del unlink getdel"),
		Renames:          is("rename renamenx"),
		MovesToDatabase:  is("move"),
		hasDBOption:      is("copy"),
		GrowsWhenFull:    is("rename renamenx smove xreadgroup xclaim xautoclaim"),
		persists:         is("persist"),
		hasPersistOption: is("getex"),
		replayable:       is("set setex psetex getset getex expire pexpire expireat pexpireat persist"),
		hasSetOptions:    is("set"),
	}
}
