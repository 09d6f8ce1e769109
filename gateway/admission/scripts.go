package admission

import (
	"example.com/leasehold/gateway/memory"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/script"
	"example.com/leasehold/gateway/session"
)

// PayForScript returns the room for a run of a script on keys, or the error that keeps it from running.
func PayForScript(s *session.Session, r *session.Request, found *script.Script, keys [][]byte) (room script.Room, refused *refusal.Error) {
	if !s.MayWrite(r.Spec) {
		return script.Unbounded(), nil
	}
	cost, need := scriptCost(s, found, r.Args)
	refused = spend(s, r, memory.Write{Cost: cost, Keys: keys, MaxGrowth: scriptMost(s, need)})
	if refused.IsUnavailable() {
		return room, refused
	}
	return scriptRoom(s, r, memory.Write{Cost: need, Keys: keys}, refused), nil
}

// scriptCost returns what to pay before a run, and what it is likely to store. found may be nil.
func scriptCost(s *session.Session, found *script.Script, args [][]byte) (cost, need int64) {
	const least = 64
	quota := s.Tenant.Memory
	quota.MayShrink()
	var given, growth int64
	for _, arg := range args[3:] {
		given += int64(len(arg))
	}
	if found != nil {
		growth = found.Growth()
	}
	return max(least, given, quota.Prepayment(growth)), max(given+given/4, growth)
}

// scriptMost returns the room to reserve on a node for scripts that are likely to store need. It is twice that, up to
// the quota, because a run that was stopped has shown only part of what it needs.
func scriptMost(s *session.Session, need int64) int64 {
	return min(2*need, s.Tenant.Config().Quota.MemoryBytes)
}

// scriptRoom returns the room for scripts that are likely to store need. refused is the quota's answer to their cost.
// Scripts run even when the tenant is full, since they may only read or delete. The caller must not run them after
// UNAVAILABLE, or their first write would wrongly report that the tenant is full.
func scriptRoom(s *session.Session, r *session.Request, need memory.Write, refused *refusal.Error) script.Room {
	quota, room := s.Tenant.Memory, script.Room{Degree: script.AnyRoom}
	if quota.ExpiryMatters() {
		room.UnevictableBytes = s.Tenant.Config().Quota.MemoryBytes
	}
	if refused != nil {
		if quota.Latest().Overrun {
			room.Degree = script.NoRoom
			return room
		}
		room.Degree = script.RoomToFinish
	}
	var enough bool
	if room.Bytes, enough = quota.TryAllowance(&r.Credit, need, refused != nil); !enough {
		awaitMemory(s, session.ToCommand, func() { room.Bytes = quota.AwaitAllowance(s.Conn.Context(), &r.Credit, need, creditTimeout(s)) })
	}
	return room
}

// Grew returns the callback for the end of a run. It settles the run's growth against what was paid for it, and counts
// the run towards a ban if it was stopped.
func Grew(s *session.Session, found *script.Script, paid int64) route.Grew {
	t := s.Tenant
	return func(run route.ScriptRun) {
		found.Grew(run.Added + run.Denied)
		if run.Added > 0 {
			t.Memory.ScriptGrew(run.Key, run.Added, paid)
		}
		if run.Stopped {
			t.Scripts.Stopped(found.SHA)
		}
	}
}

// RefuseBanned returns the error for a script that is banned, or nil.
func RefuseBanned(s *session.Session, sha string) (refused *refusal.Error) {
	store := s.Tenant.Scripts
	if !store.KnowsBans() {
		s.Block(session.ToCommand, store.ReadBans)
	}
	return store.Refusal(sha)
}
