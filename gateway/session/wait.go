package session

import (
	"time"

	"example.com/leasehold/gateway/quota"
	"example.com/leasehold/internal/command"
)

// Batch is the commands of one read from the client.
type Batch struct {
	// Waited is how long they have been held back. It may reach half the deadline.
	Waited time.Duration
	// Prepaid is what has been taken from the rates for those still to come. Its Bytes are below 0 where they are owed.
	Prepaid quota.Cost
	begun   bool
	// arrived is when the first of them reached the gateway. held is what has held them up since, and that ended at heldUntil.
	arrived, heldUntil time.Time
	held               hold
}

// Charge says whose deadline a wait comes out of.
type Charge uint8

const (
	// Free waits come out of no deadline. They wait for earlier commands, or have a deadline of their own.
	Free Charge = iota
	// ToCommand waits come out of the present command's deadline.
	ToCommand
	// ToBatch waits come out of the deadline of every command that was read with it.
	ToBatch
)

// Wait publishes the client's counts and info, calls wait, charges the time to a deadline and returns it. wait must
// suspend the task and not block it. Earlier commands are sent meanwhile. Every wait of a session goes through Wait,
// except those for room among its replies and for the order of its calls.
func (s *Session) Wait(charge Charge, wait func()) time.Duration {
	s.publishCounts()
	began := time.Now()
	wait()
	waited := time.Since(began)
	if charge != Free {
		s.Router.Late += waited
	}
	if charge == ToBatch {
		s.Batch.Waited += waited
	}
	return waited
}

// Block is Wait for ordinary code, which runs off the loop and may block or take long.
func (s *Session) Block(charge Charge, f func()) time.Duration {
	return s.Wait(charge, func() { s.Task.Off(f) })
}

// Sleep is Wait for a time, or until the connection ends.
func (s *Session) Sleep(charge Charge, d time.Duration) time.Duration {
	return s.Wait(charge, func() { s.Conn.Sleep(d) })
}

// Drain waits until every earlier command has been answered.
func (s *Session) Drain() {
	if s.Router != nil {
		s.Wait(Free, s.Router.Drain)
	}
}

// Now returns the time, as of the last wait.
func (s *Session) Now() time.Time {
	if s.Task.IsOn() {
		return s.Task.Loop().Now()
	}
	return time.Now()
}

// BeginBatch gives the commands that are about to be read a deadline of their own.
func (s *Session) BeginBatch(arrived time.Time, betweenCommands bool) {
	s.nextBatch(arrived)
	if s.Router != nil && betweenCommands {
		s.Router.NewBatch()
	}
}

func (s *Session) nextBatch(arrived time.Time) {
	s.Refund()
	var held hold
	// Nothing is read from a client while it is held up, so what it sent meanwhile has waited too.
	if last := &s.Batch; last.held.time > 0 && last.heldUntil.Sub(arrived) >= leastHold {
		held = hold{last.held.reason, min(last.held.time, last.heldUntil.Sub(arrived))}
	}
	s.Batch = Batch{arrived: arrived, held: held}
}

// EndTurn is called when the client has no further command to start for now.
func (s *Session) EndTurn() {
	s.publishCounts()
	s.unpublished = commandCounts{} // Without a tenant they count for nobody.
	if s.Conn.Buffered() > 0 {
		return
	}
	s.Refund()
	if s.lowerBarrier != nil && !s.Conn.Socket.InputWaits() {
		s.LowerSubscribeBarrier()
	}
}

// Refund gives back what was paid ahead and not used.
func (s *Session) Refund() {
	if left := &s.Batch.Prepaid; *left != (quota.Cost{}) {
		s.Tenant.Shares.Charge(quota.Cost{Ops: -left.Ops, Bytes: -left.Bytes})
		*left = quota.Cost{}
	}
}

// RaiseSubscribeBarrier keeps the tenant's other commands behind the subscriptions that the client is about to make.
func (s *Session) RaiseSubscribeBarrier() {
	if s.lowerBarrier == nil {
		s.lowerBarrier = s.Tenant.Hub.SubscribeBarrier.Raise()
	}
}

// LowerSubscribeBarrier lets the tenant's other commands go on. The client's unread input may hold more subscriptions,
// so this is called only when that input runs out, or before a command of another kind.
func (s *Session) LowerSubscribeBarrier() {
	if s.lowerBarrier != nil {
		s.lowerBarrier()
		s.lowerBarrier = nil
	}
}

// awaitSubscribeBarrier keeps a batch behind the subscriptions that other clients are making.
func (s *Session) awaitSubscribeBarrier() {
	if joining := &s.Tenant.Hub.SubscribeBarrier; joining.Raised() {
		s.Block(ToBatch, func() { joining.Wait(s.Policy.Timeout() / 4) })
	}
}

// awaitWarmUp holds a command on keys until its tenant may connect to nodes. A command that may block is not held: it
// needs only a connection, and would occupy one of the few warm-up slots for long.
func (s *Session) awaitWarmUp(spec *command.Spec) {
	if warmUp := &s.Tenant.WarmUp; len(spec.KeySpecs) > 0 && spec.Handling != command.Blocking && warmUp.Due(s.Now()) {
		s.Block(Free, func() { warmUp.Await(s.Conn.Context()) })
	}
}
