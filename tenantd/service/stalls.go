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
		return SlowCommand{c.At.UTC(), c.Command, fromMicros(c.Microseconds), slowRemedy(strings.ToLower(c.Command)), presentKey(c.Key, c.KeyCut)}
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

// RunawayScript is the last time that a script or a command kept a node from serving others.
type RunawayScript struct {
	At      time.Time     `json:"at"`
	SHA     string        `json:"sha" doc:"The script's SHA-1. For a command, a hash of its name and keys."`
	Command string        `json:"command,omitempty" doc:"Its name in lower case, where it was a command and not a script."`
	Cluster string        `json:"cluster"`
	Node    string        `json:"node" doc:"Hidden from teams."`
	Outcome store.Outcome `json:"outcome" enum:"killed,silent,pending,ended,unconfirmed,failed_over,needs_restart" doc:"silent: the node answered nobody while it ran, and may have failed for another reason."`
}

// RunawayScripts lists a tenant's runaway scripts and commands, newest first.
func (s *Service) RunawayScripts(ctx context.Context, name string) (Page[RunawayScript], error) {
	tenant, err := find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return Page[RunawayScript]{}, err
	}
	runaways, err := s.Store.Runaways(ctx, tenant.ID)
	return whole(runaways, func(r store.Runaway) RunawayScript {
		return RunawayScript{r.At.UTC(), r.SHA, r.Command, r.Cluster, callerOf(ctx).node(r.Node), r.Outcome}
	}), err
}

// Explanation says in a sentence what the outcome means.
func (r RunawayScript) Explanation() string {
	return map[store.Outcome]string{
		store.Killed:       "It had not written, and was stopped.",
		store.Silent:       "The node answered nobody while it ran, and may have failed for another reason.",
		store.Pending:      "It has written and cannot be stopped, so a replica is being asked to take over.",
		store.Ended:        "It came to an end by itself.",
		store.Unconfirmed:  "The node could not be asked about it.",
		store.FailedOver:   "It could not be stopped, so a replica took over without its writes.",
		store.NeedsRestart: "It could not be stopped, and no replica could take over.",
	}[r.Outcome]
}
