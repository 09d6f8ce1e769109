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

// attempt collects what the audit log needs to know about a request for a change, in case the request is refused. A
// request that only reads has a nil attempt, whose methods do nothing.
type attempt struct {
	action string

	mu sync.Mutex
	// name is the name of the object in the route, or empty.
	name string
	// about describes the object that the request is about. It never describes one that the caller may not see.
	about store.Change
	// entry is the id of the last audit entry that the operation added itself. That write may not have committed.
	entry int64
	// isRepeat is true if the request only repeats an earlier one, whose audit entry gets the outcome.
	isRepeat bool
}

func (a *attempt) update(change func(*attempt)) {
	if a != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		change(a)
	}
}

// noteObject records an object that the operation has looked up. A request is about the object in its route, which is
// looked up first. If the route names none, the request is about the last tenant that was looked up.
func (a *attempt) noteObject(object Audited) {
	a.update(func(a *attempt) {
		if about := object.Change(a.action); a.about.Subject == "" || a.name == "" && about.Tenant != "" {
			a.about = about
		}
	})
}

// subject describes what the request was about. If no object was found, it repeats the name that the caller gave, which
// does not reveal whether such an object exists.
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

// AuditRefusal records that an operation ended in an error, unless the operation has committed an entry of its own. ctx
// must come from Authorize.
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
	if caller.Admin { // Hide the entry from the team, since an admin's refusal may name nodes and other teams' tenants.
		change.TeamID = 0
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), refusalTimeout)
	defer cancel()
	if err := s.Store.AuditRefusal(ctx, change, ownEntry); err != nil {
		s.Log.Warn("cannot audit a refusal", "action", change.Action, "actor", caller.Name, "error", err)
	}
}

// refusalOutcome returns the outcome and the cause with which to audit an operation's error. The outcome is empty if the
// error is not audited. Invalid input and unknown names are not, because they are mostly typing errors, and because
// another team's object must look like an unknown name.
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

// Audited is an object that can be the subject of an audit entry.
type Audited interface {
	Change(action string) store.Change
}

// NoteObject records which object a request is about, for an operation that did not get the object through Find.
func NoteObject(ctx context.Context, object Audited) { grantOf(ctx).attempt.noteObject(object) }

// NoteEntry records that the operation has added an audit entry itself. If that entry is committed, AuditRefusal adds no
// second one.
func NoteEntry(ctx context.Context, id int64) {
	grantOf(ctx).attempt.update(func(a *attempt) { a.entry = id })
}

// NoteRepeat says that the request only repeats another, whose audit entry gets the outcome.
func NoteRepeat(ctx context.Context) {
	grantOf(ctx).attempt.update(func(a *attempt) { a.isRepeat = true })
}
