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

// bans are the commands that are refused, by item.id. Package script keeps the bans of scripts. Account.mu guards
// it.
type bans struct {
	// until has the end of each ban. unshared has the bans that are not yet in the ledger.
	until, unshared map[uint64]time.Time
	// recovered is the latest recovery of a node for which Options.BansDue has been called.
	recovered time.Time
}

func commandID(id uint64) string { return fmt.Sprintf("%016x", id) }

func (b *bans) left(it *item, now time.Time) time.Duration {
	if until, found := b.until[it.id]; found {
		return until.Sub(now)
	}
	return 0
}

// set bans a command for the time d. With 0 it lifts the ban.
func (b *bans) set(id uint64, d time.Duration) {
	now := time.Now()
	if b.until == nil {
		b.until, b.unshared = make(map[uint64]time.Time), make(map[uint64]time.Time)
	}
	maps.DeleteFunc(b.until, func(_ uint64, until time.Time) bool { return now.After(until) })
	b.until[id], b.unshared[id] = now.Add(d), now.Add(d)
}

// shareBans writes the unshared bans to the ledger, and returns false if it must be tried again. That is not rare,
// since the stalled node may hold the ledger.
func (a *Account) shareBans() bool {
	a.mu.Lock()
	unshared := maps.Clone(a.bans.unshared)
	a.mu.Unlock()
	for id, until := range unshared {
		if !a.Ledger.BanCommand(commandID(id), max(time.Until(until), time.Millisecond)) {
			return false
		}
		a.mu.Lock()
		if a.bans.unshared[id].Equal(until) {
			delete(a.bans.unshared, id)
		}
		a.mu.Unlock()
	}
	return true
}

// bannableCommands returns the IDs of the ticket's commands that another gateway may have banned.
func (t *Ticket) bannableCommands() (ids []string) {
	for i := range t.items {
		if it := &t.items[i]; it.mayStall && !it.Script && !it.Frees && len(ids) < maxPredictions {
			ids = append(ids, commandID(it.id))
		}
	}
	return ids
}

// bansDueLocked returns the time until which the ticket must wait for other gateways' bans, or zero. If the
// stalled node held the ledger, they can write their bans only after it recovers. A retry through this gateway
// before then would stall the node again, or its replica. Once the time has passed, bansDueLocked has the bans of
// scripts read again.
func (t *Ticket) bansDueLocked(r *Request) time.Time {
	if !slices.ContainsFunc(t.items, func(it item) bool { return it.mayStall && !it.Frees }) {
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

// awaitBansLocked waits until other gateways' bans are due. It returns false if the request has no time for that.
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
	return Stall{Node: node, ID: commandID(it.id), Command: it.Name}
}

// Silenced is called when the node falls silent under the ticket's work. It bans and records the work that could
// have stalled the node. Work that is known to be quick is not blamed, since the node may simply have died.
func (t *Ticket) Silenced(node backend.Node) {
	t.banCommands(banFor)
	for i := range t.items {
		if it := &t.items[i]; it.mayStall {
			t.account.Stalled(it.stall(node))
		}
	}
}

// liftBans lifts the bans on work that was quick after all.
func (t *Ticket) liftBans() {
	t.banCommands(0)
	for i := range t.items {
		if it := &t.items[i]; it.mayStall && it.Script {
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
		t.blamed = t.blamed || it.mayStall
		if it.mayStall && !it.Script && !it.Frees {
			a.bans.set(it.id, d)
			a.sharing.Within(0)
		}
	}
}
