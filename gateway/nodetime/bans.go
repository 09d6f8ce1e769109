package nodetime

import (
	"fmt"
	"maps"
	"time"
)

// banFor is how long a command that stalled a node is refused on the same keys.
const banFor = time.Minute

// bans are the commands that are refused, by their like. Package script keeps those
// of scripts. Account.mu guards it.
type bans struct {
	// until has when each ends, and unshared those that the ledger has yet to hear of.
	until, unshared map[uint64]time.Time
}

func commandID(like uint64) string { return fmt.Sprintf("%016x", like) }

func (b *bans) left(it *item, now time.Time) time.Duration {
	if until, found := b.until[it.like]; found {
		return until.Sub(now)
	}
	return 0
}

func (b *bans) add(like uint64, now time.Time) {
	if b.until == nil {
		b.until, b.unshared = make(map[uint64]time.Time), make(map[uint64]time.Time)
	}
	maps.DeleteFunc(b.until, func(_ uint64, until time.Time) bool { return now.After(until) })
	b.until[like], b.unshared[like] = now.Add(banFor), now.Add(banFor)
}

// shareBans reports false if it must be tried again. The node that has been stalled
// may be the ledger's own.
func (a *Account) shareBans() bool {
	a.mu.Lock()
	unshared := maps.Clone(a.bans.unshared)
	a.mu.Unlock()
	for like, until := range unshared {
		if left := time.Until(until); left > time.Second && !a.Ledger.BanCommand(commandID(like), left) {
			return false
		}
		a.mu.Lock()
		delete(a.bans.unshared, like)
		a.mu.Unlock()
	}
	return true
}

// suspectCommands returns those of the ticket's that another gateway may have banned.
func (t *Ticket) suspectCommands() (ids []string) {
	for i := range t.items {
		if it := &t.items[i]; it.suspect && !it.Script && !it.Frees && len(ids) < maxPredictions {
			ids = append(ids, commandID(it.like))
		}
	}
	return ids
}
