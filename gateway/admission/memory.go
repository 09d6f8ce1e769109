package admission

import (
	"time"

	"example.com/leasehold/gateway/memory"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/script"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/usage"
)

// payForWrite charges a write to the memory quota, or returns the error that refuses it.
func payForWrite(s *session.Session, r *session.Request) (refused *refusal.Error) {
	quota, spec := s.Tenant.Memory, r.Spec
	price, failed := quota.PriceOf(s.Router, spec, r.Request, r.Keys)
	if failed != nil {
		return failed
	}
	if price.Cost > 0 {
		price.Cost, price.MaxGrowth = price.Cost+quota.Prepayment(price.MaxExtra), price.Cost+price.MaxExtra
		if refused = spend(s, r, price.Write); refused != nil && (spec.Grows || price.LosesExpiry || !quota.SpendOverQuota(price.Write)) {
			return refused
		}
	}
	r.Credit.MeasureKeys(price.Renamed)
	if price.MeasureAfter {
		r.Estimated = append(r.Estimated, session.EstimatedWrite{Price: price, Database: s.Database})
	}
	return nil
}

// lentMemoryWait is how long a write waits while borrowed memory is given back, by its own tenant or another. The write
// did not cause that wait, so it does not count against the deadline.
const lentMemoryWait = 10 * time.Second

// maxRoomWaits bounds how often a write waits for room on its nodes. A write that gets room, but finds that others have
// used the credit meanwhile, must queue again. Memory is coming back in that case, so each wait has its own
// lentMemoryWait.
const maxRoomWaits = 32

// spend gets credit for a write from its tenant's quota, and then room on its nodes. If it must wait for credit, the
// quota measures the tenant's memory and evicts keys meanwhile.
func spend(s *session.Session, r *session.Request, write memory.Write) (refused *refusal.Error) {
	quota := s.Tenant.Memory
	var paid bool
	r.Credit, paid = quota.TrySpend(s.Now(), write)
	for waits := 0; ; waits++ {
		if !paid {
			if refused = awaitCredit(s, r, write); refused != nil {
				return refused
			}
		}
		if quota.Reserve(&r.Credit, write) {
			return nil
		}
		deadline := time.Now() // After the last wait it has passed already, so the write is refused.
		if waits < maxRoomWaits {
			deadline = deadline.Add(lentMemoryWait)
		}
		if paid, refused = awaitLentRoom(s, r, write, deadline); paid || refused != nil {
			return refused
		}
	}
}

func awaitCredit(s *session.Session, r *session.Request, write memory.Write) (refused *refusal.Error) {
	quota := s.Tenant.Memory
	// Earlier commands may free what this one needs.
	if reading := quota.Latest(); reading.Full || len(reading.FullNodes) > 0 {
		s.Drain()
	}
	if !quota.Latest().Returning {
		awaitMemory(s, session.ToCommand, func() { r.Credit, refused = quota.Spend(s.Conn.Context(), write, creditTimeout(s)) })
		if refused == nil || !quota.Latest().Returning {
			return refused
		}
	}
	awaitMemory(s, session.Free, func() { r.Credit, refused = quota.Spend(s.Conn.Context(), write, lentMemoryWait) })
	return refused
}

// awaitMemory blocks on a wait for credit. It counts the wait as the memory quota's only if the tenant is short of
// memory, since any other tenant waits just for the ledger's answer.
func awaitMemory(s *session.Session, charge session.Charge, wait func()) {
	waited := s.Block(charge, wait)
	if reading := s.Tenant.Memory.Latest(); reading.NearLimit || reading.Returning {
		s.HeldUp(usage.MemoryQuota, waited)
	}
}

func awaitLentRoom(s *session.Session, r *session.Request, write memory.Write, deadline time.Time) (paid bool, refused *refusal.Error) {
	waited := s.Block(session.Free, func() { r.Credit, paid, refused = s.Tenant.Memory.AwaitNodes(s.Conn.Context(), write, deadline) })
	s.HeldUp(usage.NodeFull, waited)
	return paid, refused
}

// creditTimeout returns how much of the command's deadline it may spend waiting for credit.
func creditTimeout(s *session.Session) time.Duration {
	return min(s.Policy.Timeout()/2, max(s.Router.Spare(), s.Policy.Timeout()/16))
}

// Reconcile measures the keys whose growth could not be known beforehand, before
// the client can write any more.
func Reconcile(s *session.Session) {
	byDatabase := make(map[int][]memory.Price)
	for _, write := range s.Request.Estimated {
		byDatabase[write.Database] = append(byDatabase[write.Database], write.Price)
	}
	s.Request.Estimated = nil
	for database, prices := range byDatabase {
		keys := make([][]byte, len(prices))
		for i, price := range prices {
			keys[i] = price.Keys[0]
		}
		s.Router.Database = database
		sizes, _ := s.Router.Sizes(keys) // If this fails, the next measurement finds the growth.
		for i, size := range sizes {
			s.Tenant.Memory.Grew(keys[i], size-prices[i].SizeBefore, prices[i].Cost)
		}
	}
	s.Router.Database = s.Database
}

// RefuseWhenFull returns the error for a command that adds data and is about to be queued, if the
// tenant is full, or plainly has no room for the transaction so far.
func RefuseWhenFull(s *session.Session, r *session.Request) (refused *refusal.Error) {
	if !r.Spec.Grows {
		return nil
	}
	s.Multi.Growth += int64(len(r.Wire))
	if !s.Tenant.Memory.MayRefuse(s.Multi.Growth) {
		return nil
	}
	// MayRefuse goes by a measurement that may be old, so real credit decides. The request returns the credit when it
	// is answered.
	if refused = spend(s, r, memory.Write{Cost: s.Multi.Growth, Keys: r.Keys}); refused.IsUnavailable() {
		return nil
	}
	return refused
}

// payForTransaction charges all of a transaction at once, since parts that held credit while waiting for more could
// keep each other waiting. It returns the room for the transaction's scripts.
func payForTransaction(s *session.Session, r *session.Request, multi *session.Transaction) (room script.Room, refused *refusal.Error) {
	quota := s.Tenant.Memory
	bill := quota.NewBill(s.Router)
	var estimated []session.EstimatedWrite
	var renamed [][]byte
	var allowedWhenFull, scripts memory.Write
	var grows, scripted bool
	defer func() { s.Router.Database = s.Database }()
	for _, c := range multi.Commands {
		s.Router.Database = c.Database
		keys := c.Spec.AppendDataKeys(nil, c.Args)
		switch {
		case c.Spec.Writes:
			price, failed := bill.AddCommand(c.Spec, c.Request, keys)
			if failed != nil {
				return room, failed
			}
			renamed = append(renamed, price.Renamed...)
			if price.MeasureAfter {
				estimated = append(estimated, session.EstimatedWrite{Price: price, Database: c.Database})
			}
			grows = grows || (c.Spec.Grows || price.LosesExpiry) && price.Cost > 0
			if !c.Spec.Grows {
				allowedWhenFull.Cost, allowedWhenFull.Keys = allowedWhenFull.Cost+price.Cost, append(allowedWhenFull.Keys, price.Keys...)
			}
		case s.MayWrite(c.Spec):
			scripted = true
			found := s.Tenant.Scripts.Cached(script.Name(c.Args[1], c.Spec.ByHash))
			cost, need := scriptCost(s, found, c.Args)
			bill.Add(memory.Write{Cost: cost, Keys: keys})
			scripts.Cost, scripts.Keys = scripts.Cost+need, append(scripts.Keys, keys...)
		}
	}
	if total := bill.Total(); total.Cost > 0 {
		total.MaxGrowth += scriptMost(s, scripts.Cost)
		refused = spend(s, r, total)
	}
	if refused != nil && (grows || scripted && refused.IsUnavailable() || allowedWhenFull.Cost > 0 && !quota.SpendOverQuota(allowedWhenFull)) {
		return room, refused
	}
	r.Credit.MeasureKeys(renamed)
	r.Estimated = append(r.Estimated, estimated...)
	if !scripted {
		return script.Unbounded(), nil
	}
	room = scriptRoom(s, r, scripts, refused)
	room.Shared = true
	return room, nil
}
