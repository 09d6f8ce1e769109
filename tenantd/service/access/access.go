// Package access decides who a caller is, and what the caller may see and do.
//
// Authenticate, or Resume for a browser, returns the Caller. Authorize checks the caller against an api.Operation, and
// returns the context in which the operation runs. The operation then gets every object through Find or one of its
// wrappers. They check the role again on each object, and report another team's object as not found.
package access

import (
	"context"
	"log/slog"
	"slices"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/store"
)

// Service signs callers in, and authorizes their requests.
type Service struct {
	Store      *store.Store
	AdminToken auth.Token
	// AdminGroup is the identity provider's group whose people are admins, or empty.
	AdminGroup string
	Log        *slog.Logger
}

// Authorize checks that a caller may use an operation on the named object, and returns the context in which to run the
// operation. Another team's object is reported as not found, whatever the caller's role. A refused change is audited.
//
// The name may pass to another team before the operation runs, and a request's body can name an object too. That is why
// Find checks again.
func (s *Service) Authorize(ctx context.Context, caller Caller, op api.Operation, name string) (context.Context, error) {
	if err := s.checkRegistryState(ctx, caller); err != nil {
		return nil, err
	}
	granted := grant{caller: caller, needs: op.Role}
	if op.Action != "" {
		granted.attempt = &attempt{action: op.Action, name: name}
	}
	ctx = context.WithValue(ctx, grantKey{}, granted)
	if err := s.checkRole(ctx, caller, op, name); err != nil {
		s.AuditRefusal(ctx, err)
		return nil, err
	}
	return ctx, nil
}

// checkRegistryState refuses a caller whose rights come from a registry that may be stale, since such a registry may have
// lost their revocation. tenantd's own admin token and the provider's admin group do not depend on the registry, so they
// pass.
func (s *Service) checkRegistryState(ctx context.Context, caller Caller) error {
	if s.AdminToken.Accepts(caller.secret) {
		return nil
	}
	state, err := s.Store.AwaitRegistryState(ctx)
	if state == store.Stale && caller.Principal.TokenID == "" && caller.secret != "" {
		// All sessions end when the registry is first found to be stale. That may have happened since this session was read.
		_, err = s.Resume(ctx, caller.secret)
	}
	if err != nil || state == store.Current || caller.Admin && caller.Principal.TokenID == "" {
		return err
	}
	return refusal.Unavailable.Errorf("the registry may be out of date, so until an admin has recovered it only tenantd's own admin token and the admin group can use it")
}

// checkRole checks the caller's role in the team that owns the named object or, if no team owns it, in any team.
func (s *Service) checkRole(ctx context.Context, caller Caller, op api.Operation, name string) (err error) {
	switch collection := op.Collection(); {
	case caller.Admin && caller.May(op, ""):
	case collection == "teams":
		_, err = Find(ctx, "team", name, s.Store.Team)
	case collection == "tenants":
		_, err = Find(ctx, "tenant", name, s.Store.Tenant)
	case collection == "faults":
		_, err = FindFault(ctx, s.Store.Reader, name)
	case collection == "budget-requests":
		_, err = FindBudgetRequest(ctx, s.Store.Reader, name)
	case !caller.May(op, ""):
		err = refusal.Forbidden.Errorf("this needs the role %s", op.Role)
	}
	return err
}

// CallerOf returns the caller for whom a context was authorized.
func CallerOf(ctx context.Context) Caller { return grantOf(ctx).caller }

// Scope returns the teams whose objects a list may show: the team that was asked for, or else all of the caller's.
func Scope(ctx context.Context, r store.Reader, asked string) (store.Scope, error) {
	if asked != "" {
		team, err := Find(ctx, "team", asked, r.Team)
		return store.Scope{Teams: []int64{team.ID}}, err
	}
	caller := CallerOf(ctx)
	return store.Scope{All: caller.Admin, Teams: caller.teamIDs}, nil
}

// grant is what Authorize stores in a context.
type grant struct {
	caller Caller
	// needs is the role that the operation asks for.
	needs api.Role
	// attempt is nil for an operation that only reads.
	attempt *attempt
}

// permit returns store.ErrNotFound for an object that the caller may not see, and a refusal if the caller's role is too
// low. Only admins see the types of object that are not listed here.
func (g grant) permit(object any) error {
	var team int64
	switch o := object.(type) {
	case store.Team:
		team = o.ID
	case store.Tenant:
		team = o.TeamID
	case store.Fault:
		team = o.TeamID
	case store.BudgetRequest:
		team = o.TeamID
	}
	i := slices.Index(g.caller.teamIDs, team)
	if i < 0 && !g.caller.Admin {
		return store.ErrNotFound
	}
	if seen, ok := object.(Audited); ok {
		g.attempt.noteObject(seen)
	}
	if g.caller.Admin {
		return nil
	}
	if m := g.caller.Teams[i]; !m.Role.Includes(g.needs) {
		return refusal.Forbidden.Errorf("this needs the role %s, and you have the role %s in team %s", g.needs, m.Role, m.Team)
	}
	return nil
}

type grantKey struct{}

// grantOf returns a context's grant. For a context that Authorize did not make it returns the zero value, under which Find
// finds nothing.
func grantOf(ctx context.Context) grant {
	g, _ := ctx.Value(grantKey{}).(grant)
	return g
}
