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

// maxEndTimeGap is how far a node's and a gateway's times for the end of one command may differ. A node logs whole
// seconds, and their clocks must agree this well.
const maxEndTimeGap = 3 * time.Second

// SlowCommands returns a tenant's latest slow commands, newest first. They come from the nodes' command logs, which
// package provision copies to the registry. A command that no gateway timed as slow, such as a GET on a node that was
// short of CPU, has no client.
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
		return api.SlowCommand{
			At: c.At.UTC(), Command: c.Command, DurationMS: present.Milliseconds(c.Microseconds),
			Remedy: slowRemedy(strings.ToLower(c.Command)), Key: present.Key(c.Key, c.KeyCut), Client: matcher.senderOf(c),
		}
	}), err
}

// senderMatcher finds the clients that sent the commands in nodes' logs. A node sees only connections that a tenant's
// clients share, so each entry is matched with a command that a gateway timed, by its name, key, end and duration.
type senderMatcher struct {
	timed []store.SlowSender
	// taken is true for each timed command that has been matched with an entry of the same name and key.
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

// mayContain reports whether an entry may be for a part of a timed command, such as a call in a script, or for the script
// that a gateway sent in the command's place.
func mayContain(t store.SlowSender, entry store.SlowCommand) bool {
	spec := command.Commands().Named(t.Command)
	if spec == nil || t.Microseconds < entry.Microseconds/2 {
		return false
	}
	if spec.Evaluates && strings.HasPrefix(entry.Command, "EVAL") {
		return bytes.Equal(t.Key, entry.Key)
	}
	return spec.Evaluates || spec.WholeKeyspace || spec.Rewritten || spec.RunsTransaction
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

// RunawayScripts returns a tenant's runaway scripts and commands, newest first.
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
