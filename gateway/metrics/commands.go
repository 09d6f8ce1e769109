package metrics

import (
	"sync"
	"time"

	"example.com/leasehold/internal/command"
)

// CommandCount is what has become of one command's requests.
type CommandCount struct {
	// Calls includes those that have Failed, and not those that were Rejected before they ran.
	Calls, Failed, Rejected int64
	// Took is the time of the calls, from their being taken up to their replies.
	Took time.Duration
}

// NamedCount is a CommandCount with its command.
type NamedCount struct {
	Spec *command.Spec
	CommandCount
}

// ByCommand counts a tenant's requests. It is safe for concurrent use.
type ByCommand struct {
	mu     sync.Mutex
	counts map[*command.Spec]*CommandCount
}

// Add adds some counts.
func (b *ByCommand) Add(counts []NamedCount) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range counts {
		more := &counts[i]
		total := b.counts[more.Spec]
		if total == nil {
			total = new(CommandCount)
			if b.counts == nil {
				b.counts = make(map[*command.Spec]*CommandCount)
			}
			b.counts[more.Spec] = total
		}
		total.Calls, total.Failed, total.Rejected, total.Took = total.Calls+more.Calls, total.Failed+more.Failed, total.Rejected+more.Rejected, total.Took+more.Took
	}
}

// All returns the counts so far, in no order.
func (b *ByCommand) All() (all []NamedCount) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for spec, count := range b.counts {
		all = append(all, NamedCount{spec, *count})
	}
	return all
}
