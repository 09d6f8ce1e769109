// Package admission applies a tenant's policies to its commands: Admit has their order. A policy
// lets a command through, makes it wait, or refuses it. A command that is refused did not run.
//
// The functions here are for a session's task, on the loop or off it.
package admission

import (
	"example.com/leasehold/gateway/cost"
	"example.com/leasehold/gateway/quota"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/script"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/internal/usage"
)

// Admit returns nil for the session's present command if it may run, and otherwise the error.
// Inside a transaction, node time and memory are left to AdmitTransaction.
func Admit(s *session.Session, r *session.Request) (refusal []byte) {
	// 1. The rates of single keys.
	if refusal = limitKeys(s, r); refusal != nil {
		return refusal
	}
	// 2. The rates of operations and bytes.
	if refusal = pace(s, quota.Cost{Ops: max(1, len(r.Keys)), Bytes: len(r.Wire)}, r.Spec.Steers); refusal != nil {
		r.Waived = true // These errors are longer than most commands, and could take all of the bytes.
		return refusal
	}
	// 3. The node's time, for a command that can be slow.
	if !plain(r.Spec, r.Args) || s.TakesDigests(r.Spec, r.Keys) {
		if refusal = cost.Check(r.Spec, r.Args, s.Limits.Request.ArgumentBytes); refusal != nil {
			return refused(s, usage.WouldStall, refusal)
		}
		r.Request = cost.BoundScan(r.Spec, r.Request)
		if s.Multi == nil {
			refusal = admitSlow(s, r.Spec, r.Request, r.Keys)
		}
	}
	// 4. The memory quota, for a write.
	if refusal == nil && r.Spec.Writes {
		noteGrowth(s, r.Spec, r.Args)
		if s.Multi == nil {
			refusal = afford(s, r, r.Spec, r.Request, r.Keys)
		}
	}
	return refusal
}

// AdmitTransaction is the rest of Admit for the commands of a transaction. It returns the room for its
// scripts. Its tickets are the request's SplitTickets.
func AdmitTransaction(s *session.Session, r *session.Request, multi *session.Transaction) (room script.Room, refusal []byte) {
	if r.SplitTickets, refusal = admitSlowTransaction(s, multi); refusal == nil {
		room, refusal = affordTransaction(s, r, multi)
	}
	if refusal != nil {
		r.Unsure = nil
	}
	return room, refusal
}

// ChargeRefused takes the rates for a command that is refused before it comes to Admit.
func ChargeRefused(s *session.Session, r *session.Request) {
	pace(s, quota.Cost{Ops: 1, Bytes: len(r.Wire)}, true)
}

// refused counts an error for a reason, unless it is only a node's failure, or the connection's end cut a wait short.
func refused(s *session.Session, reason usage.Reason, refusal []byte) []byte {
	if !route.IsUnavailable(refusal) && !s.Conn.Ended() {
		s.Tenant.Metrics.Refused(reason)
	}
	return refusal
}
