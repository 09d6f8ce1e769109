package nodetime

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/leasehold/gateway/backend"
)

const (
	// banFor is how long a command that stalled a node is refused on the same keys.
	banFor = time.Minute
	// banDelay is how long a gateway may take to write its bans, once the ledger's node is back.
	banDelay = 600 * time.Millisecond
)

// bans are the commands that are refused, by their like. Package script keeps those
// of scripts. Account.mu guards it.
type bans struct {
	// until has when each ends, and unshared those that the ledger has yet to hear of.
	until, unshared map[uint64]time.Time
	// recovered is the latest recovery of a node for which Options.BansDue has been called.
	recovered time.Time
}

func commandID(like uint64) string { return fmt.Sprintf("%016x", like) }

func (b *bans) left(it *item, now time.Time) time.Duration {
	if until, found := b.until[it.like]; found {
		return until.Sub(now)
	}
	return 0
}

// set bans a like for a time, or with 0 lifts its ban.
func (b *bans) set(like uint64, d time.Duration) {
	now := time.Now()
	if b.until == nil {
		b.until, b.unshared = make(map[uint64]time.Time), make(map[uint64]time.Time)
	}
	maps.DeleteFunc(b.until, func(_ uint64, until time.Time) bool { return now.After(until) })
	b.until[like], b.unshared[like] = now.Add(d), now.Add(d)
}

// shareBans reports false if it must be tried again. The node that has been stalled
// may be the ledger's own.
func (a *Account) shareBans() bool {
	a.mu.Lock()
	unshared := maps.Clone(a.bans.unshared)
	a.mu.Unlock()
	for like, until := range unshared {
		if !a.Ledger.BanCommand(commandID(like), max(time.Until(until), time.Millisecond)) {
			return false
		}
		a.mu.Lock()
		if a.bans.unshared[like].Equal(until) {
			delete(a.bans.unshared, like)
		}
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

// bansDueLocked returns the time until which the ticket must wait for the bans of other gateways,
// or zero. The node that was stalled may have held the ledger, so that they could not be
// shared, and a retry through this gateway would then stall it again, or its replica.
// Once that time has passed, it has the bans of scripts read again.
func (t *Ticket) bansDueLocked(r *Request) time.Time {
	if !slices.ContainsFunc(t.items, func(it item) bool { return it.suspect && !it.Frees }) {
		return time.Time{}
	}
	a, recovered := t.account, r.Recovered()
	if due := recovered.Add(banDelay); time.Now().Before(due) {
		return due
	}
	if recovered.After(a.bans.recovered) {
		a.bans.recovered = recovered
		a.BansDue()
	}
	return time.Time{}
}

// awaitBansLocked reports false if the request has no time to wait until they are due.
func (t *Ticket) awaitBansLocked(ctx context.Context, r *Request, due time.Time) bool {
	if due.After(t.latest(r)) {
		return false
	}
	t.leaveLocked()
	t.waitLocked(ctx, r, nil, due)
	t.awaitedBans = true
	return ctx.Err() == nil
}

func (it *item) stall(node backend.Node) Stall {
	if it.Script {
		return Stall{Node: node, ID: it.Name}
	}
	return Stall{Node: node, ID: commandID(it.like), Command: it.Name}
}

// Silenced bans the work, and has it recorded, unless there was reason to think it quick.
// A node can fall silent for other reasons, and all that is under way is then innocent.
func (t *Ticket) Silenced(node backend.Node) {
	t.banCommands(banFor)
	for i := range t.items {
		if it := &t.items[i]; it.suspect {
			t.account.Stalled(it.stall(node))
		}
	}
}

// clear lifts the bans on work that was quick after all.
func (t *Ticket) clear() {
	t.banCommands(0)
	for i := range t.items {
		if it := &t.items[i]; it.suspect && it.Script {
			t.account.Cleared(it.Name)
		}
	}
}

func (t *Ticket) banCommands(d time.Duration) {
	a := t.account
	a.mu.Lock()
	defer a.mu.Unlock()
	for i := range t.items {
		it := &t.items[i]
		if t.blamed = t.blamed || it.suspect; it.suspect && !it.Script && !it.Frees {
			a.bans.set(it.like, d)
			a.sharing.Within(0)
		}
	}
}
