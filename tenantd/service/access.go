package service

import (
	"context"
	"slices"

	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/store"
)

// Permission is what an operation asks of its caller. Nobody has the zero value.
type Permission struct {
	// Least is the least role that has it.
	Least auth.Role
	// over is the kind of object, named in the route, in whose team the role must be held.
	over objectKind
}

type objectKind uint8

const (
	noObject objectKind = iota
	teamObject
	tenantObject
	faultObject
	requestObject
)

// The permissions. The API and the console name one for each route.
var (
	// Administer is for clusters, migrations and new teams. The next three are for what
	// only an admin may do to a team's objects.
	Administer        = Permission{auth.Admin, noObject}
	AdministerTeam    = Permission{auth.Admin, teamObject}
	AdministerTenant  = Permission{auth.Admin, tenantObject}
	AdministerRequest = Permission{auth.Admin, requestObject}
	// List is for everybody who is known. Lists hold only what the caller's teams own.
	List = Permission{auth.Viewer, noObject}
	// Create is for new tenants, faults and budget requests, in a team that the request names.
	Create       = Permission{auth.Member, noObject}
	SeeTeam      = Permission{auth.Viewer, teamObject}
	ManagePeople = Permission{auth.Owner, teamObject}
	SeeTenant    = Permission{auth.Viewer, tenantObject}
	// SeeKeys is for whatever shows a tenant's keys, or their names.
	SeeKeys         = Permission{auth.Member, tenantObject}
	ManageTenant    = Permission{auth.Member, tenantObject}
	EndFault        = Permission{auth.Member, faultObject}
	SeeRequest      = Permission{auth.Viewer, requestObject}
	WithdrawRequest = Permission{auth.Member, requestObject}
)

// May reports whether the caller has a permission in a team or, where that is empty, in any.
func (c Caller) May(p Permission, team string) bool {
	if team != "" || c.Admin {
		return c.RoleIn(team).Includes(p.Least)
	}
	return p == List && c.Name != "" || slices.ContainsFunc(c.Teams, func(m Membership) bool { return m.Role.Includes(p.Least) })
}

// grant is what Authorize leaves in a context.
type grant struct {
	caller     Caller
	permission Permission
	attempt    *attempt
}

type grantKey struct{}

func grantOf(ctx context.Context) grant {
	g, _ := ctx.Value(grantKey{}).(grant) // without one, nothing is found
	return g
}

func callerOf(ctx context.Context) Caller { return grantOf(ctx).caller }

// Authorize checks that a caller has a permission over the object with a name,
// and returns the context in which to run the operation. Another team's object
// is not found, whatever the caller's role.
//
// A name may pass to another team before the operation runs, and a body can name
// an object too. So find checks the permission again on everything that it returns.
func (s *Service) Authorize(ctx context.Context, caller Caller, permission Permission, name string) (_ context.Context, err error) {
	if err := s.checkCaller(ctx, caller); err != nil {
		return nil, err
	}
	ctx = context.WithValue(ctx, grantKey{}, grant{caller, permission, attemptOf(ctx)})
	attemptOf(ctx).update(func(a *attempt) { a.name = name })
	switch kind := permission.over; {
	case caller.Admin || kind == noObject:
		if !caller.May(permission, "") {
			err = refuse(Forbidden, "this needs the role %s", permission.Least)
		}
	case kind == teamObject:
		_, err = find(ctx, "team", name, s.Store.Team)
	case kind == tenantObject:
		_, err = find(ctx, "tenant", name, s.Store.Tenant)
	case kind == faultObject:
		_, err = findFault(ctx, s.Store.Reader, name)
	case kind == requestObject:
		_, err = findBudgetRequest(ctx, s.Store.Reader, name)
	}
	if err != nil {
		s.AuditRefusal(ctx, err)
		return nil, err
	}
	return ctx, nil
}

// permit returns store.ErrNotFound for an object that the caller does not see, and a
// refusal where the caller's role falls short. Only admins see a kind that is not listed.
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
	i := slices.IndexFunc(g.caller.Teams, func(m Membership) bool { return m.id == team })
	if i < 0 && !g.caller.Admin {
		return store.ErrNotFound
	}
	if seen, ok := object.(audited); ok {
		g.attempt.found(seen)
	}
	if g.caller.Admin {
		return nil
	}
	if m := g.caller.Teams[i]; !m.Role.Includes(g.permission.Least) {
		return refuse(Forbidden, "this needs the role %s, and you have the role %s in team %s", g.permission.Least, m.Role, m.Team)
	}
	return nil
}

// scope returns the teams to which a list is confined: the one asked for, or else the caller's.
func (s *Service) scope(ctx context.Context, asked string) (store.Scope, error) {
	if asked != "" {
		team, err := find(ctx, "team", asked, s.Store.Team)
		return store.Scope{Teams: []int64{team.ID}}, err
	}
	caller := callerOf(ctx)
	scope := store.Scope{All: caller.Admin}
	for _, m := range caller.Teams {
		scope.Teams = append(scope.Teams, m.id)
	}
	return scope, nil
}

// hidden is what a caller sees in place of a node's address or a key's name.
const hidden = "(hidden)"

// node returns a node's address as the caller may see it.
func (c Caller) node(addr string) string {
	if addr == "" || c.Admin {
		return addr
	}
	return hidden
}
