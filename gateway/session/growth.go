package session

import (
	"time"

	"example.com/leasehold/gateway/guard"
	"example.com/leasehold/gateway/memory"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/script"
	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/usage"
)

// afford pays the memory quota for a command that writes, or returns its error.
func (s *session) afford(r *request, spec *command.Spec, req resp.Request, keys [][]byte) (refusal []byte) {
	write, failed := s.appraise(spec, req, keys)
	if failed != nil || write.Cost == 0 {
		return failed
	}
	if refusal = s.spend(r, write); refusal != nil {
		s.unsure = nil
		return s.refused(usage.MemoryQuota, refusal)
	}
	return nil
}

func (s *session) appraise(spec *command.Spec, req resp.Request, keys [][]byte) (write memory.Write, failed []byte) {
	quota := s.grant.Tenant.Memory
	if !spec.Grows {
		if quota.Shrinks(); spec.Name == "rename" || spec.Name == "renamenx" {
			quota.Renamed(keys)
		}
		return write, nil
	}
	price, failed := quota.Appraise(s.line, spec, req, keys)
	if price.Unsure {
		s.unsure = append(s.unsure, price)
		s.charge(guard.ReadOps(price.Read))
	}
	return price.Write, failed
}

func (s *session) spend(r *request, write memory.Write) (refusal []byte) {
	quota := s.grant.Tenant.Memory
	if !quota.TrySpend(s.clock(), write) {
		// Earlier commands may free what this one needs.
		if reading := quota.Latest(); reading.Full || len(reading.FullNodes) > 0 {
			s.settle()
		}
		s.flush()
		began := time.Now()
		refusal = quota.Spend(s.ctx, write, s.policy.Timeout()/2)
		s.line.Late += time.Since(began)
	}
	if refusal == nil {
		r.credit = write.Cost
	}
	return refusal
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

// scriptCost returns what to pay before a run. found may be nil.
func (s *session) scriptCost(found *script.Script, args [][]byte) int64 {
	const least = 64
	quota := s.grant.Tenant.Memory
	quota.Shrinks()
	var cost int64
	if found != nil {
		cost = found.Growth()
	}
	if cost == 0 {
		for _, arg := range args[3:] {
			cost += int64(len(arg))
		}
	}
	return max(least, quota.Guess(cost))
}

// scriptRoom returns the room for scripts, given what the quota said to their
// cost. They run in any case, since they may only read or delete.
func (s *session) scriptRoom(refusal []byte) script.Room {
	t := s.grant.Tenant
	switch quota := t.Config().Quota.MemoryBytes; {
	case refusal == nil:
		return script.AnyRoom
	case t.Memory.Latest().Bytes > quota+quota/8:
		return script.NoRoom
	}
	return script.RoomToFinish
}

// grew returns what settles a run's growth against what was paid for it.
func (s *session) grew(found *script.Script, paid int64) route.Grew {
	quota := s.grant.Tenant.Memory
	return func(key []byte, bytes int64) {
		found.Grew(bytes)
		quota.Grew(key, bytes, paid)
	}
}

// affordTransaction pays for all of a transaction at once, since parts that held
// credit while waiting for more could keep each other waiting.
func (s *session) affordTransaction(r *request, multi *queued) (room script.Room, refusal []byte) {
	var total memory.Write
	grows := false
	for _, c := range multi.commands {
		keys := s.appendKeys(nil, c.spec, c.Args)
		switch {
		case c.spec.Writes:
			write, failed := s.appraise(c.spec, c.Request, keys)
			if failed != nil {
				return room, failed
			}
			total.Cost, total.Keys, grows = total.Cost+write.Cost, append(total.Keys, write.Keys...), grows || write.Cost > 0
		case s.mayWrite(c.spec):
			found := s.grant.Tenant.Scripts.Cached(scriptHash(c.spec, c.Args))
			total.Cost, total.Keys = total.Cost+s.scriptCost(found, c.Args), append(total.Keys, keys...)
		}
	}
	if total.Cost > 0 {
		refusal = s.spend(r, total)
	}
	if refusal != nil && grows {
		return room, s.refused(usage.MemoryQuota, refusal)
	}
	return s.scriptRoom(refusal), nil
}

// mayWrite reports whether a command runs a script that can write.
func (s *session) mayWrite(spec *command.Spec) bool {
	return (spec.Name == "eval" || spec.Name == "evalsha") && !s.grant.Credential.ReadOnly
}
