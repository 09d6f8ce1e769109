// Package admission applies a tenant's policies to its commands: Admit has their order. A policy
// lets a command through, makes it wait, or refuses it. A command that is refused did not run.
//
// The functions here are for a session's task, on the loop or off it.
package admission

import (
	"example.com/leasehold/gateway/cost"
	"example.com/leasehold/gateway/quota"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/script"
	"example.com/leasehold/gateway/session"
)

// Admit returns nil for the session's present command if it may run, and otherwise the error.
// Inside a transaction, node time and memory are left to AdmitTransaction.
func Admit(s *session.Session, r *session.Request) (refused *refusal.Error) {
	// 1. The rates of single keys.
	if refused = limitKeys(s, r); refused != nil {
		return refused
	}
	// 2. The rates of operations and bytes.
	if refused = pace(s, quota.Cost{Ops: max(1, len(r.Keys)), Bytes: len(r.Wire)}, r.Spec.NeverThrottled); refused != nil {
		r.Uncharged = true // These errors are longer than most commands, and could take all of the bytes.
		return refused
	}
	// 3. The node's time, for a command that can be slow.
	if !plain(r.Spec, r.Args) || s.TakesDigests(r.Spec, r.Keys) {
		if refused = cost.Check(r.Spec, r.Args, s.Limits.Request.ArgumentBytes); refused != nil {
			return refused
		}
		r.Request = cost.BoundScan(r.Spec, r.Request)
		if s.Multi == nil {
			refused = admitSlow(s, r.Spec, r.Request, r.Keys)
		}
	}
	// 4. The memory quota, for a write.
	if refused == nil && r.Spec.Writes {
		noteGrowth(s, r.Spec, r.Args)
		if s.Multi == nil {
			refused = payForWrite(s, r)
		}
	}
	return refused
}

// AdmitTransaction applies steps 3 and 4 of Admit to all the commands of a transaction. It returns the room for the
// transaction's scripts, and leaves its tickets in the request's SplitTickets.
func AdmitTransaction(s *session.Session, r *session.Request, multi *session.Transaction) (room script.Room, refused *refusal.Error) {
	if r.SplitTickets, refused = admitSlowTransaction(s, multi); refused == nil {
		room, refused = payForTransaction(s, r, multi)
	}
	if refused != nil {
		r.Estimated = nil
	}
	return room, refused
}

// ChargeRefused takes the rates for a command that is refused before it comes to Admit.
func ChargeRefused(s *session.Session, r *session.Request) {
	_ = pace(s, quota.Cost{Ops: 1, Bytes: len(r.Wire)}, true) // With mustRun, pace never refuses.
}
