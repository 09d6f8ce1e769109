package session

import (
	"time"

	"example.com/leasehold/gateway/memory"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/script"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/usage"
)

// afford pays the memory quota for a command that writes, or returns its error.
func (s *session) afford(r *request, spec *command.Spec, req resp.Request, keys [][]byte) (refusal []byte) {
	quota := s.grant.Tenant.Memory
	price, failed := quota.Appraise(s.line, spec, req, keys)
	if failed != nil {
		return failed
	}
	if price.Cost > 0 {
		price.Cost += quota.Guess(price.Doubt)
		if refusal = s.spend(r, price.Write); refusal != nil && (spec.Grows || !quota.Tolerate(price.Write)) {
			return s.refused(usage.MemoryQuota, refusal)
		}
	}
	r.credit.Suspect(price.Renamed)
	s.measureLater(price)
	return nil
}

func (s *session) measureLater(price memory.Price) {
	if price.Unsure {
		s.unsure = append(s.unsure, price)
	}
}

func (s *session) spend(r *request, write memory.Write) (refusal []byte) {
	quota := s.grant.Tenant.Memory
	var paid bool
	if r.credit, paid = quota.TrySpend(s.clock(), write); !paid {
		// Earlier commands may free what this one needs.
		if reading := quota.Latest(); reading.Full || len(reading.FullNodes) > 0 {
			s.settle()
		}
		s.wait(func() { r.credit, refusal = quota.Spend(s.ctx, write, s.patienceForRoom()) })
	}
	return refusal
}

func (s *session) patienceForRoom() time.Duration {
	return min(s.policy.Timeout()/2, max(s.line.Spare(), s.policy.Timeout()/16))
}

// reconcile measures the keys whose growth could not be known beforehand, before
// the client can write any more.
func (s *session) reconcile() {
	prices := s.unsure
	s.unsure = nil
	if s.line == nil {
		return
	}
	keys := make([][]byte, len(prices))
	for i, price := range prices {
		keys[i] = price.Keys[0]
	}
	s.flush()
	sizes, _ := s.line.Sizes(keys) // without them, the next reading will tell
	for i, size := range sizes {
		s.grant.Tenant.Memory.Grew(keys[i], size-prices[i].Before, prices[i].Cost)
	}
}

// scriptCost returns what to pay before a run, and what it is likely to store. found may be nil.
func (s *session) scriptCost(found *script.Script, args [][]byte) (cost, need int64) {
	const least = 64
	quota := s.grant.Tenant.Memory
	quota.Shrinks()
	var given, growth int64
	for _, arg := range args[3:] {
		given += int64(len(arg))
	}
	if found != nil {
		growth = found.Growth()
	}
	return max(least, given, quota.Guess(growth)), max(given+given/4, growth)
}

// scriptRoom returns the room for scripts that are likely to store need, given what the quota said
// to their cost. They run even when the tenant is full, since they may only read or delete.
// With UNAVAILABLE they must not, or their first write would say that it is.
func (s *session) scriptRoom(r *request, need memory.Write, refusal []byte) script.Room {
	quota, room := s.grant.Tenant.Memory, script.Room{Degree: script.AnyRoom}
	if refusal != nil {
		if quota.Latest().Overrun {
			return script.Room{Degree: script.NoRoom}
		}
		room.Degree = script.RoomToFinish
	}
	var enough bool
	if room.Bytes, enough = quota.Allow(&r.credit, need, refusal != nil); !enough {
		s.wait(func() { room.Bytes = quota.AwaitAllowance(s.ctx, &r.credit, need, s.patienceForRoom()) })
	}
	return room
}

// grew returns what settles a run's growth against what was paid for it, and counts it if it was stopped.
func (s *session) grew(found *script.Script, paid int64) route.Grew {
	t := s.grant.Tenant
	return func(run route.ScriptRun) {
		if found.Grew(run.Added + run.Denied); run.Added > 0 {
			t.Memory.Stored(run.Key, run.Added, paid)
		}
		if run.Stopped {
			t.Metrics.Refused(usage.RunawayScript)
			t.Scripts.Stopped(found.SHA)
		}
	}
}

// affordTransaction pays for all of a transaction at once, since parts that held
// credit while waiting for more could keep each other waiting.
func (s *session) affordTransaction(r *request, multi *queued) (room script.Room, refusal []byte) {
	quota := s.grant.Tenant.Memory
	bill := quota.NewBill(s.line)
	var unsure []memory.Price
	var renamed [][]byte
	var creep, scripts memory.Write
	var grows, scripted bool
	for _, c := range multi.commands {
		keys := s.appendKeys(nil, c.spec, c.Args)
		switch {
		case c.spec.Writes:
			price, failed := bill.Appraise(c.spec, c.Request, keys)
			if failed != nil {
				return room, failed
			}
			if renamed = append(renamed, price.Renamed...); price.Unsure {
				unsure = append(unsure, price)
			}
			if grows = grows || c.spec.Grows && price.Cost > 0; !c.spec.Grows {
				creep.Cost, creep.Keys = creep.Cost+price.Cost, append(creep.Keys, price.Keys...)
			}
		case s.mayWrite(c.spec):
			scripted = true
			found := s.grant.Tenant.Scripts.Cached(scriptHash(c.Args[1], namesHash(c.spec)))
			cost, need := s.scriptCost(found, c.Args)
			bill.Add(memory.Write{Cost: cost, Keys: keys})
			scripts.Cost, scripts.Keys = scripts.Cost+need, append(scripts.Keys, keys...)
		}
	}
	if total := bill.Total(); total.Cost > 0 {
		refusal = s.spend(r, total)
	}
	if refusal != nil && (grows || scripted && route.IsUnavailable(refusal) || creep.Cost > 0 && !quota.Tolerate(creep)) {
		return room, s.refused(usage.MemoryQuota, refusal)
	}
	r.credit.Suspect(renamed)
	for _, price := range unsure {
		s.measureLater(price)
	}
	if !scripted {
		return script.Unbounded(), nil
	}
	room = s.scriptRoom(r, scripts, refusal)
	room.Shared = true
	return room, nil
}

// mayWrite reports whether a command runs a script that can write.
func (s *session) mayWrite(spec *command.Spec) bool {
	return (spec.Name == "eval" || spec.Name == "evalsha") && !s.grant.Credential.ReadOnly
}
