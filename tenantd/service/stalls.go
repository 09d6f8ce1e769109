package service

import (
	"bytes"
	"context"
	"strings"
	"time"

	"example.com/leasehold/internal/command"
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
	Client *Sender `json:"client" doc:"Null where no gateway timed the command, as for one that is quick unless the node is short of CPU."`
}

// SlowCommands lists a tenant's latest slow commands, newest first.
func (s *Service) SlowCommands(ctx context.Context, name string) (Newest[SlowCommand], error) {
	tenant, err := find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return Newest[SlowCommand]{}, err
	}
	commands, err := s.Store.SlowCommands(ctx, tenant.ID)
	if err != nil {
		return Newest[SlowCommand]{}, err
	}
	timed, err := s.Store.SlowSenders(ctx, tenant.ID)
	matcher := senderMatcher{timed: timed, taken: make([]bool, len(timed))}
	return newest(commands, store.MaxSlowCommands, func(c store.SlowCommand) SlowCommand {
		return SlowCommand{c.At.UTC(), c.Command, fromMicros(c.Microseconds), slowRemedy(strings.ToLower(c.Command)), presentKey(c.Key, c.KeyCut), matcher.senderOf(c)}
	}), err
}

// sameSlowCommand is how far apart a node and a gateway can put the end of one command. A node gives whole seconds.
const sameSlowCommand = 3 * time.Second

// senderMatcher finds who sent the commands in nodes' logs. A node sees only the connections that a tenant's
// clients share, so its entries are matched with the commands that gateways timed.
type senderMatcher struct {
	timed []store.SlowSender
	// taken marks those that have been matched with an entry for the same command.
	taken []bool
}

// senderOf returns the sender of the timed command that is most like an entry, or nil.
func (m senderMatcher) senderOf(entry store.SlowCommand) *Sender {
	best, leastApart, bestIsSame := -1, time.Duration(0), false
	for i, t := range m.timed {
		apart := t.At.Sub(entry.At.Add(time.Second / 2)).Abs()
		if apart > sameSlowCommand {
			continue
		}
		same := !m.taken[i] && strings.EqualFold(strings.ReplaceAll(t.Command, "|", " "), entry.Command) && bytes.Equal(t.Key, entry.Key)
		if !same && !mayContain(t, entry) {
			continue
		}
		// Within the entry's second, only their durations tell commands apart.
		apart = max(apart, time.Second/2) + (time.Duration(t.Microseconds-entry.Microseconds) * time.Microsecond).Abs()
		if best < 0 || same && !bestIsSame || same == bestIsSame && apart < leastApart {
			best, leastApart, bestIsSame = i, apart, same
		}
	}
	if best < 0 {
		return nil
	}
	m.taken[best] = m.taken[best] || bestIsSame
	return new(presentSender(m.timed[best].Sender))
}

// mayContain reports whether a node may have logged an entry for part of a client's command, or for what a gateway sent in its place.
func mayContain(t store.SlowSender, entry store.SlowCommand) bool {
	spec := command.Commands().Named(t.Command)
	if spec == nil || t.Microseconds < entry.Microseconds/2 {
		return false
	}
	if spec.Evaluates && strings.HasPrefix(entry.Command, "EVAL") {
		return bytes.Equal(t.Key, entry.Key)
	}
	return spec.Evaluates || spec.WholeKeyspace || spec.Rewritten || spec.Name == "exec"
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
func (s *Service) RunawayScripts(ctx context.Context, name string) (Newest[RunawayScript], error) {
	tenant, err := find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return Newest[RunawayScript]{}, err
	}
	runaways, err := s.Store.Runaways(ctx, tenant.ID)
	return newest(runaways, store.MaxRunaways, func(r store.Runaway) RunawayScript {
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
