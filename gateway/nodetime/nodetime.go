// Package nodetime shares out the time of nodes, each of which runs one command at a
// time. It admits a tenant's work that can be slow before that runs, and charges
// for the time that it is then measured to take.
//
// Work is quick, slow or unknown, by what its arguments allow, what the node
// predicts from the size of its keys, and what its like (the same command or script
// on the same keys) took before:
//
//   - A tenant has about window of quick work on a node at once.
//   - Work that is unknown takes the whole window, so it runs alone.
//   - Slow work runs one at a time. On a node that other tenants use it also waits
//     for a turn, which the ledger spaces out across all gateways.
//   - Work that is predicted to pass the policy max_command_ms is refused.
//
// The package knows nothing of sockets: what it needs of nodes comes as functions.
package nodetime

import (
	"maps"
	"sync"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/periodic"
)

const (
	// PerOperation is the node time that one operation of the quota pays for.
	PerOperation = 10 * time.Microsecond
	// slowTime is the time from which work is slow.
	slowTime = time.Millisecond
	// window is the expected time of the quick work that may be on a node at once.
	window = 2 * time.Millisecond
	// full is the weight from which a queue admits no more. It is less than window by what rounding can lose.
	full = window - time.Microsecond
)

// Quota is the tenant's quota of operations.
type Quota interface {
	// Spend takes operations at once, and Owe by degrees. Owing returns the least
	// time until those are paid.
	Spend(ops int)
	Owe(ops int)
	Owing(now time.Time) time.Duration
	// Gateways returns the number of gateways that serve the tenant.
	Gateways() int
}

// Ledger is what gateways share about the tenant. Each method reports whether it was reached.
type Ledger interface {
	Turn(ledger.TurnRequest) (ledger.Turn, bool)
	BanCommand(id string, d time.Duration) bool
	BigKeys() ([]uint64, bool)
}

// Options tie an Account to its tenant.
type Options struct {
	Quota  Quota
	Ledger Ledger
	// Limit returns the policy max_command_ms.
	Limit func() time.Duration
	// Charged is told of all node time, with the operations taken for it. Stalled is
	// told of work that kept a node from answering anyone, and Cleared of a script that has
	// proved not to have. None may block.
	Charged func(took time.Duration, ops int)
	Stalled func(Stall)
	Cleared func(sha string)
	// BansDue says that the bans of scripts must be read again before the next one runs. It may not block.
	BansDue func()
}

// Stall is a script or a command that kept its node from answering anyone.
type Stall struct {
	Node backend.Node
	// ID is a script's SHA, or else names the Command with its keys.
	ID, Command string
	// Over says that the node has answered since, so that there is no retry to keep from its replica.
	Over bool
}

// Account is one gateway's part in one tenant's node time. It is safe for concurrent use.
type Account struct {
	Options
	// sharing tells the ledger of debts and bans, and listing asks it for the big keys.
	sharing, listing *periodic.Job

	mu      sync.Mutex
	gates   map[backend.Node]*gate
	history history
	bans    bans
	// unreported is the time on each node since the last Report.
	unreported map[backend.Node]time.Duration
}

// New returns an account that asks nothing of the ledger until it is used.
func New(options Options) *Account {
	a := &Account{Options: options, gates: make(map[backend.Node]*gate)}
	a.sharing, a.listing = periodic.New(a.share), periodic.New(a.listBigKeys)
	return a
}

// Report returns the time on each node since the last call.
func (a *Account) Report() map[backend.Node]time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	report, now := a.unreported, time.Now()
	a.unreported = nil
	maps.DeleteFunc(a.gates, func(_ backend.Node, g *gate) bool { return g.idle(now) })
	return report
}

func (a *Account) noteLocked(node backend.Node, took time.Duration) {
	if a.unreported == nil {
		a.unreported = make(map[backend.Node]time.Duration)
	}
	a.unreported[node] += took
}

// OwnWork returns the timer for what the gateway does on the tenant's behalf, such as
// metering its memory. That is counted as the tenant's node time. It bounds its own
// steps, and neither waits nor takes from the quota.
func (a *Account) OwnWork() backend.Timer { return ownWork{account: a} }

// PaidWork is OwnWork for what the gateway adds to a client's command that needs no ticket.
// The quota pays for the time beyond that command's one operation.
func (a *Account) PaidWork() backend.Timer { return ownWork{account: a, paid: true} }

// longestPaidWork bounds one charge. Anything longer is more likely a pause of the node's machine.
const longestPaidWork = 10 * time.Millisecond

type ownWork struct {
	account *Account
	paid    bool
}

func (ownWork) Hold()                 {}
func (ownWork) Blocked()              {}
func (ownWork) Release()              {}
func (ownWork) Silenced(backend.Node) {}

func (o ownWork) Ran(r backend.Reading) {
	if took := attributable(r, false); took > 0 {
		o.account.mu.Lock()
		o.account.noteLocked(r.Node, took)
		o.account.mu.Unlock()
		ops := 0
		if o.paid {
			ops = max(int(min(took, longestPaidWork)/PerOperation)-1, 0)
			o.account.Quota.Spend(ops)
		}
		o.account.Charged(took, ops)
	}
}

// Close ends the background work.
func (a *Account) Close() {
	a.sharing.Close()
	a.listing.Close()
}
