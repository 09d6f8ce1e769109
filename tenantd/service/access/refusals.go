package access

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/store"
)

const (
	// refusalTimeout bounds how long an answer waits for its refusal to be recorded.
	refusalTimeout = 2 * time.Second
	maxCauseRunes  = 2000
)

// attempt is what the audit log needs to know of a request for a change, in case that is refused.
// Its methods do nothing on nil, which is the attempt of a request that only reads.
type attempt struct {
	action string

	mu sync.Mutex
	// name is that of the object in the route, or empty.
	name string
	// about describes the object that the request is about. It is only ever one that the caller sees.
	about store.Change
	// entry is the last one that the operation has added itself, in a write that may not have committed.
	entry int64
	// isRepeat is set for a repeat that waits for the request whose entry gets the outcome.
	isRepeat bool
}

// NoteObject says which object a request is about, where the operation has not got it through Find.
func NoteObject(ctx context.Context, object Audited) { grantOf(ctx).attempt.noteObject(object) }

// NoteEntry says that the operation has added an audit entry of its own, which then stands for its refusal too.
func NoteEntry(ctx context.Context, id int64) {
	grantOf(ctx).attempt.update(func(a *attempt) { a.entry = id })
}

// NoteRepeat says that the request only repeats another, whose audit entry gets the outcome.
func NoteRepeat(ctx context.Context) {
	grantOf(ctx).attempt.update(func(a *attempt) { a.isRepeat = true })
}

func (a *attempt) update(change func(*attempt)) {
	if a != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		change(a)
	}
}

// Audited is an object that belongs to a team.
type Audited interface {
	Change(action string) store.Change
}

// found notes an object that the operation has looked up. A request is about the object in
// its route, which is looked up first, or else about the last tenant that it came to.
func (a *attempt) noteObject(object Audited) {
	a.update(func(a *attempt) {
		if about := object.Change(a.action); a.about.Subject == "" || a.name == "" && about.Tenant != "" {
			a.about = about
		}
	})
}

// refusalOutcome says how an operation's error is recorded, and is empty if it is not. Bad input and
// unknown names are mostly typing errors, and another team's object must look like an unknown name.
func refusalOutcome(err error) (_ api.AuditOutcome, cause string) {
	refused, ok := errors.AsType[*refusal.Error](err)
	switch {
	case err == nil, errors.Is(err, context.Canceled), store.Unreachable(err), store.ReadOnly(err):
		return "", ""
	case !ok:
		return api.AuditFailed, "tenantd's log has the cause"
	case refused.Reason == refusal.Invalid, refused.Reason == refusal.NotFound, refused.Reason == refusal.Unauthenticated:
		return "", ""
	}
	message := []rune(refused.Message)
	if len(message) > maxCauseRunes {
		message = append(message[:maxCauseRunes], '…')
	}
	if refused.Reason == refusal.Unavailable {
		return api.AuditFailed, string(message)
	}
	return api.AuditRefused, string(message)
}

// AuditRefusal records that the operation of a context from Authorize ended in an error,
// unless the operation has an entry of its own.
func (s *Service) AuditRefusal(ctx context.Context, err error) {
	outcome, cause := refusalOutcome(err)
	if outcome == "" {
		return
	}
	var change store.Change
	var ownEntry int64
	caller := CallerOf(ctx)
	grantOf(ctx).attempt.update(func(a *attempt) {
		if !a.isRepeat {
			change, ownEntry = a.subject(caller), a.entry
		}
	})
	if change.Action == "" {
		return
	}
	change.Actor, change.Person, change.Outcome, change.Cause = caller.Name, caller.Person, outcome, cause
	if caller.Admin { // What an admin is told may name nodes, and other teams' tenants.
		change.TeamID = 0
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), refusalTimeout)
	defer cancel()
	if err := s.Store.AuditRefusal(ctx, change, ownEntry); err != nil {
		s.Log.Warn("cannot audit a refusal", "action", change.Action, "actor", caller.Name, "error", err)
	}
}

// subject describes what the request was about. Where no object was found, it repeats the name that the caller
// gave, which tells nobody whether such an object exists.
func (a *attempt) subject(caller Caller) store.Change {
	if a.about.Subject != "" {
		return a.about
	}
	change := store.Change{Action: a.action}
	change.Subject, _, _ = strings.Cut(a.action, ".")
	if check.ValidName(a.name) {
		change.Subject += "/" + a.name
	}
	if caller.Principal.TokenID != "" && len(caller.Teams) == 1 {
		change.TeamID, change.Team = caller.teamIDs[0], caller.Teams[0].Team
	}
	return change
}
