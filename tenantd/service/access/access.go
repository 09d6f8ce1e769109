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

// May reports whether the caller's role in a team allows an operation. With no team, it asks about any of the caller's teams.
func (c Caller) May(op api.Operation, team string) bool {
	if team != "" || c.Admin {
		return c.RoleIn(team).Includes(op.Role)
	}
	// Somebody who is signed in and has no team may still ask for lists, which are then empty.
	if op.Role == api.RoleViewer && op.Collection() == "" && c.Name != "" {
		return true
	}
	return slices.ContainsFunc(c.Teams, func(m api.Membership) bool { return m.Role.Includes(op.Role) })
}

// grant is what Authorize leaves in a context.
type grant struct {
	caller Caller
	// needs is the role that the operation asks for.
	needs api.Role
	// attempt is nil for an operation that only reads.
	attempt *attempt
}

type grantKey struct{}

// grantOf returns the zero value for a context that Authorize did not make. Nothing can be found under that.
func grantOf(ctx context.Context) grant {
	g, _ := ctx.Value(grantKey{}).(grant)
	return g
}

// CallerOf returns the caller for whom a context was authorized.
func CallerOf(ctx context.Context) Caller { return grantOf(ctx).caller }

// Authorize checks that a caller may use an operation on the object with a name, and returns the context in which to run
// the operation. Another team's object is not found, whatever the caller's role. A refused change is audited.
//
// The name may pass to another team before the operation runs, and a body can name an object too. That is why Find checks again.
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

// permit returns store.ErrNotFound for an object that the caller does not see, and a refusal where the
// caller's role falls short. Only admins see a kind of object that is not listed here.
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

// Scope returns the teams to which a list is confined: the one asked for, or else the caller's.
func Scope(ctx context.Context, r store.Reader, asked string) (store.Scope, error) {
	if asked != "" {
		team, err := Find(ctx, "team", asked, r.Team)
		return store.Scope{Teams: []int64{team.ID}}, err
	}
	caller := CallerOf(ctx)
	return store.Scope{All: caller.Admin, Teams: caller.teamIDs}, nil
}

// Hidden is what a caller sees in place of a node's address or a key's name that their role does not see.
const Hidden = "(hidden)"

// Node returns a node's address as the caller may see it.
func (c Caller) Node(addr string) string {
	if addr == "" || c.Admin {
		return addr
	}
	return Hidden
}
