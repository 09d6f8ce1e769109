package admission

import (
	"time"

	"example.com/leasehold/gateway/memory"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/script"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/usage"
)

// afford pays the memory quota for a command that writes, or returns its error.
func afford(s *session.Session, r *session.Request) (refused *refusal.Error) {
	quota, spec := s.Tenant.Memory, r.Spec
	price, failed := quota.Appraise(s.Router, spec, r.Request, r.Keys)
	if failed != nil {
		return failed
	}
	if price.Cost > 0 {
		price.Cost, price.Most = price.Cost+quota.Guess(price.Doubt), price.Cost+price.Doubt
		if refused = spend(s, r, price.Write); refused != nil && (spec.Grows || price.Lasting || !quota.Tolerate(price.Write)) {
			return refused
		}
	}
	r.Credit.MeasureAlone(price.Renamed)
	if price.Unsure {
		r.Unsure = append(r.Unsure, session.UnsureWrite{Price: price, Database: s.Database})
	}
	return nil
}

// lentPatience is how long a write waits while borrowed memory goes back, its own tenant's or another's. That is not the
// write's doing, so it comes out of no deadline.
const lentPatience = 10 * time.Second

// maxRoomWaits bounds how often a write waits for room on its nodes. One that gets room, but finds that other writes
// have used the credit meanwhile, has to queue again. Memory is coming back then, so each wait has its own lentPatience.
const maxRoomWaits = 32

// spend gets a write credit from its tenant's quota, and room on its nodes.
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
			deadline = deadline.Add(lentPatience)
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
		s.Settle()
	}
	if !quota.Latest().Returning {
		awaitMemory(s, session.ToCommand, func() { r.Credit, refused = quota.Spend(s.Conn.Context(), write, patienceForRoom(s)) })
		if refused == nil || !quota.Latest().Returning {
			return refused
		}
	}
	awaitMemory(s, session.Free, func() { r.Credit, refused = quota.Spend(s.Conn.Context(), write, lentPatience) })
	return refused
}

// awaitMemory is Block for a wait for credit. A tenant that has room waits only for a lease, which is not the quota's doing.
func awaitMemory(s *session.Session, charge session.Charge, wait func()) {
	waited := s.Block(charge, wait)
	if reading := s.Tenant.Memory.Latest(); reading.Tight || reading.Returning {
		s.HeldUp(usage.MemoryQuota, waited)
	}
}

func awaitLentRoom(s *session.Session, r *session.Request, write memory.Write, deadline time.Time) (paid bool, refused *refusal.Error) {
	waited := s.Block(session.Free, func() { r.Credit, paid, refused = s.Tenant.Memory.AwaitNodes(s.Conn.Context(), write, deadline) })
	s.HeldUp(usage.NodeFull, waited)
	return paid, refused
}

func patienceForRoom(s *session.Session) time.Duration {
	return min(s.Policy.Timeout()/2, max(s.Router.Spare(), s.Policy.Timeout()/16))
}

// Reconcile measures the keys whose growth could not be known beforehand, before
// the client can write any more.
func Reconcile(s *session.Session) {
	byDatabase := make(map[int][]memory.Price)
	for _, write := range s.Request.Unsure {
		byDatabase[write.Database] = append(byDatabase[write.Database], write.Price)
	}
	s.Request.Unsure = nil
	for database, prices := range byDatabase {
		keys := make([][]byte, len(prices))
		for i, price := range prices {
			keys[i] = price.Keys[0]
		}
		s.Router.Database = database
		sizes, _ := s.Router.Sizes(keys) // without them, the next reading will tell
		for i, size := range sizes {
			s.Tenant.Memory.Grew(keys[i], size-prices[i].Before, prices[i].Cost)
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
	// That goes by a reading that may be old. The request gives the credit back when it is answered.
	if refused = spend(s, r, memory.Write{Cost: s.Multi.Growth, Keys: r.Keys}); refused.IsUnavailable() {
		return nil
	}
	return refused
}

// affordTransaction pays for all of a transaction at once, since parts that held
// credit while waiting for more could keep each other waiting.
func affordTransaction(s *session.Session, r *session.Request, multi *session.Transaction) (room script.Room, refused *refusal.Error) {
	quota := s.Tenant.Memory
	bill := quota.NewBill(s.Router)
	var unsure []session.UnsureWrite
	var renamed [][]byte
	var creep, scripts memory.Write
	var grows, scripted bool
	defer func() { s.Router.Database = s.Database }()
	for _, c := range multi.Commands {
		s.Router.Database = c.Database
		keys := c.Spec.AppendDataKeys(nil, c.Args)
		switch {
		case c.Spec.Writes:
			price, failed := bill.Appraise(c.Spec, c.Request, keys)
			if failed != nil {
				return room, failed
			}
			if renamed = append(renamed, price.Renamed...); price.Unsure {
				unsure = append(unsure, session.UnsureWrite{Price: price, Database: c.Database})
			}
			if grows = grows || (c.Spec.Grows || price.Lasting) && price.Cost > 0; !c.Spec.Grows {
				creep.Cost, creep.Keys = creep.Cost+price.Cost, append(creep.Keys, price.Keys...)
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
		total.Most += scriptMost(s, scripts.Cost)
		refused = spend(s, r, total)
	}
	if refused != nil && (grows || scripted && refused.IsUnavailable() || creep.Cost > 0 && !quota.Tolerate(creep)) {
		return room, refused
	}
	r.Credit.MeasureAlone(renamed)
	r.Unsure = append(r.Unsure, unsure...)
	if !scripted {
		return script.Unbounded(), nil
	}
	room = scriptRoom(s, r, scripts, refused)
	room.Shared = true
	return room, nil
}
