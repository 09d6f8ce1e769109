package handler

import (
	"strings"

	"example.com/leasehold/gateway/introspect"
	"example.com/leasehold/gateway/pubsub"
	"example.com/leasehold/internal/command"
)

// bySpec has the handlers by command.Spec.Index. It is set once, by init, since handlers refer to it.
var bySpec []handler

func init() {
	commands := command.Commands()
	bySpec = make([]handler, len(commands.All()))
	for name, h := range handlersByName() {
		bySpec[commands.Named(name).Index] = h
	}
}

func handlerOf(spec *command.Spec) *handler { return &bySpec[spec.Index] }

// handlersByName returns the handler of each command.Handled command, by name.
func handlersByName() map[string]handler {
	all := make(map[string]handler)
	set := func(names string, h handler) {
		for name := range strings.FieldsSeq(names) {
			all[name] = h
		}
	}
	answer := func(names string, f answerFunc) { set(names, handler{answer: f}) }
	quick := func(names string, f answerFunc) { set(names, handler{answer: f, quick: true}) }

	answer("auth", auth)
	answer("hello", hello)
	quick("echo", echo)
	set("select", handler{answer: selectDatabase, quick: true, plan: planSelect})
	quick("wait", waitForReplicas)
	quick("readonly readwrite client|capa", acknowledge)
	quick("role", role)
	quick("acl|whoami", whoAmI)
	set("ping", handler{answer: ping, quick: true, whileSubscribed: true})
	set("quit", handler{answer: quit, quick: true, immediate: true, whileSubscribed: true})
	set("reset", handler{start: reset, immediate: true, whileSubscribed: true})

	quick("client|id", introspect.ClientID)
	quick("client|getname", introspect.ClientName)
	quick("client|setname", introspect.SetClientName)
	quick("client|setinfo", introspect.SetClientInfo)
	quick("client|info", introspect.ClientInfo)
	answer("client|list", introspect.ClientList)
	set("client|reply", handler{start: clientReply})
	quick("client|tracking", clientTracking)
	quick("client|caching", clientCaching)
	quick("client|trackinginfo", trackingInfo)
	quick("client|getredir", trackingRedirect)

	answer("info", introspect.TenantInfo)
	quick("leasehold|report", introspect.ClientReport)
	answer("config|get", introspect.ConfigGet)
	answer("config|set", introspect.ConfigSet)
	answer("slowlog|get", introspect.SlowCommands)
	answer("slowlog|len", introspect.SlowCount)
	answer("slowlog|reset", introspect.SlowReset)
	quick("latency|latest latency|history latency|histogram latency|reset", introspect.Latency)
	quick("asking cluster|slots cluster|shards cluster|nodes cluster|info cluster|myid cluster|myshardid cluster|keyslot cluster|help", introspect.Cluster)
	quick("sentinel|get-master-addr-by-name sentinel|get-primary-addr-by-name", introspect.PrimaryAddress)
	quick("sentinel|master sentinel|primary", introspect.Primary)
	quick("sentinel|masters sentinel|primaries", introspect.Primaries)
	quick("sentinel|replicas sentinel|slaves sentinel|sentinels", introspect.NoOthers)
	answer("command command|info", introspect.CommandInfo)
	answer("command|count", introspect.CommandCount)
	answer("command|list", introspect.CommandList)
	answer("acl|help client|help config|help latency|help leasehold|help memory|help pubsub|help script|help sentinel|help slowlog|help", introspect.Help)

	set("multi", handler{answer: beginMulti, quick: true, immediate: true})
	set("discard", handler{answer: discard, quick: true, immediate: true})
	set("exec", handler{start: exec, immediate: true})
	quick("watch", watchKeys)
	quick("unwatch", unwatch)

	set("eval eval_ro evalsha evalsha_ro", handler{start: evaluate, plan: planEvaluation})
	set("script|load", handler{answer: scriptLoad, plan: planScriptLoad})
	set("script|flush", handler{answer: scriptFlush, plan: planScriptFlush})
	answer("script|exists", scriptExists)
	answer("script|show", scriptShow)

	for prefix, kind := range map[string]pubsub.Kind{"": pubsub.Channels, "p": pubsub.Patterns, "s": pubsub.ShardChannels} {
		set(prefix+"subscribe", handler{answer: subscribe(kind), whileSubscribed: true, opensPushes: true})
		set(prefix+"unsubscribe", handler{answer: unsubscribe(kind), whileSubscribed: true})
	}
	set("publish", handler{publishes: pubsub.Channels})
	set("spublish", handler{publishes: pubsub.ShardChannels})
	answer("pubsub|channels", activeChannels(pubsub.Channels))
	answer("pubsub|shardchannels", activeChannels(pubsub.ShardChannels))
	answer("pubsub|numsub", subscriberCounts(pubsub.Channels))
	answer("pubsub|shardnumsub", subscriberCounts(pubsub.ShardChannels))
	answer("pubsub|numpat", patternCount)

	answer("dbsize", databaseSize)
	answer("randomkey", randomKey)
	answer("scan", scan)
	answer("keys", matchingKeys)
	set("flushdb flushall", handler{answer: flushKeys, rewrite: atomicFlush, scripted: true})
	set("sort sort_ro", handler{rewrite: sortKey})
	set("move", handler{rewrite: moveKey})
	set("copy", handler{rewrite: copyKey, scripted: true})

	return all
}
