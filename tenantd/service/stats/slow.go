package stats

import (
	"bytes"
	"context"
	"strings"
	"time"

	"example.com/leasehold/internal/command"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

// SlowCommands lists a tenant's latest slow commands, newest first.
func (s *Service) SlowCommands(ctx context.Context, name string) (api.Newest[api.SlowCommand], error) {
	tenant, err := access.Find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return api.Newest[api.SlowCommand]{}, err
	}
	commands, err := s.Store.SlowCommands(ctx, tenant.ID)
	if err != nil {
		return api.Newest[api.SlowCommand]{}, err
	}
	timed, err := s.Store.SlowSenders(ctx, tenant.ID)
	matcher := senderMatcher{timed: timed, taken: make([]bool, len(timed))}
	return present.Newest(commands, store.MaxSlowCommands, func(c store.SlowCommand) api.SlowCommand {
		return api.SlowCommand{At: c.At.UTC(), Command: c.Command, DurationMS: present.Milliseconds(c.Microseconds), Remedy: slowRemedy(strings.ToLower(c.Command)), Key: present.Key(c.Key, c.KeyCut), Client: matcher.senderOf(c)}
	}), err
}

// maxEndTimeGap is how far apart a node and a gateway can put the end of one command. A node gives whole seconds.
const maxEndTimeGap = 3 * time.Second

// senderMatcher finds who sent the commands in nodes' logs. A node sees only the connections that a tenant's
// clients share, so its entries are matched with the commands that gateways timed.
type senderMatcher struct {
	timed []store.SlowSender
	// taken marks those that have been matched with an entry for the same command.
	taken []bool
}

// senderOf returns the sender of the timed command that is most like an entry, or nil.
func (m senderMatcher) senderOf(entry store.SlowCommand) *api.Sender {
	best, leastApart, bestIsSame := -1, time.Duration(0), false
	for i, t := range m.timed {
		apart := t.At.Sub(entry.At.Add(time.Second / 2)).Abs()
		if apart > maxEndTimeGap {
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

// RunawayScripts lists a tenant's runaway scripts and commands, newest first.
func (s *Service) RunawayScripts(ctx context.Context, name string) (api.Newest[api.RunawayScript], error) {
	tenant, err := access.Find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return api.Newest[api.RunawayScript]{}, err
	}
	runaways, err := s.Store.Runaways(ctx, tenant.ID)
	return present.Newest(runaways, store.MaxRunaways, func(r store.Runaway) api.RunawayScript {
		return api.RunawayScript{At: r.At.UTC(), SHA: r.SHA, Command: r.Command, Cluster: r.Cluster, Node: access.CallerOf(ctx).Node(r.Node), Outcome: r.Outcome}
	}), err
}
