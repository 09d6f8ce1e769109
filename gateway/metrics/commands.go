package metrics

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/usage"
)

// CommandCount is what has become of one command's requests.
type CommandCount struct {
	// Calls includes those that have Failed, and not those that were Rejected before they ran.
	Calls, Failed, Rejected int64
	// Took is the time of the calls, from their being taken up to their replies.
	Took time.Duration
	// These are as in usage.CommandCounts.
	Operations, Errors, Waits int64
}

// NamedCount is a CommandCount with its command.
type NamedCount struct {
	Spec *command.Spec
	CommandCount
}

type commandTotal struct {
	CommandCount
	// reported is the part that TakeUnreported has returned.
	reported usage.CommandCounts
}

// ByCommand counts a tenant's requests. It is safe for concurrent use.
type ByCommand struct {
	mu     sync.Mutex
	counts map[*command.Spec]*commandTotal
}

// Add adds some counts.
func (b *ByCommand) Add(counts []NamedCount) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range counts {
		more := &counts[i]
		total := b.counts[more.Spec]
		if total == nil {
			total = new(commandTotal)
			if b.counts == nil {
				b.counts = make(map[*command.Spec]*commandTotal)
			}
			b.counts[more.Spec] = total
		}
		total.Calls, total.Failed, total.Rejected, total.Took = total.Calls+more.Calls, total.Failed+more.Failed, total.Rejected+more.Rejected, total.Took+more.Took
		total.Operations, total.Errors, total.Waits = total.Operations+more.Operations, total.Errors+more.Errors, total.Waits+more.Waits
	}
}

// All returns the counts so far, in no order.
func (b *ByCommand) All() (all []NamedCount) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for spec, count := range b.counts {
		all = append(all, NamedCount{spec, count.CommandCount})
	}
	return all
}

// TakeUnreported returns the counts since its last call. If there are more than usage.MaxCommands commands, those with
// the fewest errors and operations are merged into one entry.
func (b *ByCommand) TakeUnreported() (news []usage.CommandCounts) {
	b.mu.Lock()
	for spec, total := range b.counts {
		all := usage.CommandCounts{Command: spec.Name, Calls: total.Calls + total.Rejected, Operations: total.Operations, Errors: total.Errors, Waits: total.Waits}
		recent := all
		recent.Add(total.reported, -1)
		total.reported = all
		if recent.Calls > 0 {
			news = append(news, recent)
		}
	}
	b.mu.Unlock()
	if len(news) <= usage.MaxCommands {
		return news
	}
	slices.SortFunc(news, func(a, b usage.CommandCounts) int {
		return cmp.Or(cmp.Compare(b.Errors, a.Errors), cmp.Compare(b.Operations, a.Operations))
	})
	others := &news[usage.MaxCommands-1]
	others.Command = usage.OtherCommands
	for _, rest := range news[usage.MaxCommands:] {
		others.Add(rest, 1)
	}
	return news[:usage.MaxCommands]
}
