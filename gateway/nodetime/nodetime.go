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
	// fullWeight is the weight from which a queue admits no more. It is less than window by what rounding can
	// lose.
	fullWeight = window - time.Microsecond
)

// Quota is the tenant's quota of operations.
type Quota interface {
	// Spend takes operations at once, and Owe takes them gradually. Owing returns the least time until what Owe
	// took is paid.
	Spend(ops int)
	Owe(ops int)
	Owing(now time.Time) time.Duration
	// Gateways returns the number of gateways that serve the tenant.
	Gateways() int
}

// Ledger is what gateways share about the tenant. Each method reports whether it was reached.
type Ledger interface {
	RequestTimeSlice(ledger.TimeSliceRequest) (ledger.TimeSlice, bool)
	BanCommand(id string, d time.Duration) bool
	BigKeys() ([]uint64, bool)
}

// Options tie an Account to its tenant.
type Options struct {
	Quota  Quota
	Ledger Ledger
	// Limit returns the policy max_command_ms.
	Limit func() time.Duration
	// Charged is called with all node time, and the operations that were taken for it. Like the functions below,
	// it must not block.
	Charged func(took time.Duration, ops int)
	// Stalled is called for work that kept a node from answering anyone.
	Stalled func(Stall)
	// Cleared is called for a script that was blamed for a stall, but has proved quick.
	Cleared func(sha string)
	// BansDue is called when the bans of scripts must be read again before the next script runs.
	BansDue func()
}

// Stall is a script or a command that kept its node from answering anyone.
type Stall struct {
	Node backend.Node
	// ID is a script's SHA. For a command, it is a hash of the name and keys, and Command is the name.
	ID, Command string
	// Over is true if the node has answered since, so that no retry needs to be kept from its replica.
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

// OwnWork returns the timer for what the gateway does on the tenant's behalf, such as measuring its memory. That
// work counts as the tenant's node time. It keeps its own steps short, so it does not wait for admission and takes
// nothing from the quota.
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
