package service

import (
	"context"
	"strings"
	"time"

	"example.com/leasehold/tenantd/store"
)

// SlowCommand is a command that a node found slow.
type SlowCommand struct {
	At         time.Time `json:"at"`
	Command    string    `json:"command"`
	DurationMS float64   `json:"duration_ms" doc:"The time for which the node ran it."`
	Remedy     string    `json:"remedy"`
	// Key is the first of its keys, and empty if it has none.
	Key
}

// SlowCommands lists a tenant's latest slow commands, newest first.
func (s *Service) SlowCommands(ctx context.Context, name string) (Page[SlowCommand], error) {
	tenant, err := find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return Page[SlowCommand]{}, err
	}
	commands, err := s.Store.SlowCommands(ctx, tenant.ID)
	return whole(commands, func(c store.SlowCommand) SlowCommand {
		return SlowCommand{c.At.UTC(), c.Command, milliseconds(time.Duration(c.Microseconds) * time.Microsecond), slowRemedy(strings.ToLower(c.Command)), presentKey(c.Key, c.KeyCut)}
	}), err
}

func slowRemedy(command string) string {
	switch command {
	case "keys":
		return "Use SCAN, which takes the keys a few at a time."
	case "hgetall", "hkeys", "hvals":
		return "Fetch the fields that you need with HMGET, or go through them with HSCAN."
	case "smembers":
		return "Test with SISMEMBER, or go through the set with SSCAN."
	case "lrange", "zrange", "zrevrange", "zrangebyscore", "zrevrangebyscore", "zrangebylex", "xrange", "xrevrange", "xread", "xreadgroup":
		return "Ask for a shorter range, or give a LIMIT or COUNT."
	case "del":
		return "Use UNLINK, which frees big keys in the background."
	case "eval", "evalsha", "eval_ro", "evalsha_ro":
		return "Have the script do less in one run. Nothing else runs on its node meanwhile."
	case "sort", "sort_ro":
		return "Keep the elements in a sorted set, or sort them in the application."
	case "lindex", "linsert", "lpos", "lrem", "lset":
		return "This walks the list. Keep it shorter, or use a hash or a sorted set."
	case "exec":
		return "Put fewer commands in one transaction."
	}
	return "Split big keys, or send fewer keys and elements in one command. If both are small, the node was short of CPU."
}

// RunawayScript is the last time that a script kept a node from serving others.
type RunawayScript struct {
	At      time.Time     `json:"at"`
	SHA     string        `json:"sha"`
	Cluster string        `json:"cluster"`
	Node    string        `json:"node" doc:"Hidden from teams."`
	Outcome store.Outcome `json:"outcome" enum:"killed,pending,ended,unconfirmed,failed_over,needs_restart"`
}

// RunawayScripts lists a tenant's runaway scripts, newest first.
func (s *Service) RunawayScripts(ctx context.Context, name string) (Page[RunawayScript], error) {
	tenant, err := find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return Page[RunawayScript]{}, err
	}
	runaways, err := s.Store.Runaways(ctx, tenant.ID)
	return whole(runaways, func(r store.Runaway) RunawayScript {
		return RunawayScript{r.At.UTC(), r.SHA, r.Cluster, callerOf(ctx).node(r.Node), r.Outcome}
	}), err
}
