package tenant

import (
	"sync"

	"example.com/leasehold/internal/usage"
)

// flushesApart is how many similar flushes get a record each between two reports. Later ones are added to the last of
// those records, so that a client that flushes in a loop leaves room for other clients.
const flushesApart = usage.MaxFlushes / 4

// Flushes keeps a tenant's FLUSHDB and FLUSHALL commands until they are reported. It is safe for concurrent use.
type Flushes struct {
	mu         sync.Mutex
	unreported []usage.Flush
	// more counts those for which there was no room.
	more int64
}

// Note records a flush.
func (f *Flushes) Note(flush usage.Flush) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var last *usage.Flush
	alike := 0
	for i := range f.unreported {
		if old := &f.unreported[i]; old.Command == flush.Command && old.Database == flush.Database && old.Failed == flush.Failed && old.Sender.Like(flush.Sender) {
			last, alike = old, alike+1
		}
	}
	switch {
	case alike < flushesApart && len(f.unreported) < usage.MaxFlushes:
		f.unreported = append(f.unreported, flush)
	case last != nil:
		last.At, last.Count = flush.At, last.Count+flush.Count
	default:
		f.more += flush.Count
	}
}

func (f *Flushes) take() (flushes []usage.Flush, more int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	flushes, more, f.unreported, f.more = f.unreported, f.more, nil, 0
	return flushes, more
}
