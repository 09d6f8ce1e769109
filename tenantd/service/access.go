package service

import (
	"context"
	"errors"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/store"
)

// Caller is who asks for an operation. The zero value may do nothing.
type Caller struct {
	// Name stands for the caller in the audit log.
	Name string
	Role auth.Role
	// TeamID and Team are zero for an admin.
	TeamID int64
	Team   string
}

// Admin returns the holder of the admin token.
func Admin() Caller { return Caller{Name: "admin", Role: auth.Admin} }

// Authenticate returns the holder of a team's token.
func (s *Service) Authenticate(ctx context.Context, secret string) (Caller, error) {
	token, err := store.Token{}, store.ErrNotFound
	if auth.IsTeamToken(secret) {
		token, err = s.Store.TokenByHash(ctx, snapshot.HashSecret(secret))
	}
	if errors.Is(err, store.ErrNotFound) {
		err = refuse(Unauthenticated, "send a valid token, as Authorization: Bearer TOKEN")
	}
	if err != nil {
		return Caller{}, err
	}
	return Caller{Name: tokenSubject(token) + " (" + token.Name + ")", Role: token.Role, TeamID: token.TeamID, Team: token.Team}, nil
}

// Permission is what an operation asks of its caller. Nobody has the zero value.
type Permission uint8

// The permissions.
const (
	// Administer is for clusters, migrations and new teams, and AdministerTeam for a budget.
	Administer Permission = iota + 1
	AdministerTeam
	// List is for lists, which hold only what the caller's team owns.
	List
	// Create is for new tenants and faults, which must be the caller's team's.
	Create
	SeeTeam
	ManageTokens
	SeeTenant
	// SeeKeys is for whatever shows the names of a tenant's keys.
	SeeKeys
	ManageTenant
	EndFault
)

// needs returns the least role that has a permission, and the kind of object
// that it is held over, if any.
func (p Permission) needs() (auth.Role, objectKind) {
	switch p {
	case Administer:
		return auth.Admin, noObject
	case AdministerTeam:
		return auth.Admin, teamObject
	case List:
		return auth.Viewer, noObject
	case Create:
		return auth.Member, noObject
	case SeeTeam:
		return auth.Viewer, teamObject
	case ManageTokens:
		return auth.Owner, teamObject
	case SeeTenant:
		return auth.Viewer, tenantObject
	case SeeKeys, ManageTenant:
		return auth.Member, tenantObject
	case EndFault:
		return auth.Member, faultObject
	}
	return "", noObject
}

type objectKind uint8

const (
	noObject objectKind = iota
	teamObject
	tenantObject
	faultObject
)

type callerKey struct{}

// Authorize checks that a caller has a permission over the object with a name,
// and returns the context in which to run the operation. Another team's object
// is not found, whatever the caller's role.
//
// The name may pass to another team before the operation runs, so find checks
// the owner again, in the operation's own transaction.
func (s *Service) Authorize(ctx context.Context, caller Caller, permission Permission, name string) (context.Context, error) {
	ctx = context.WithValue(ctx, callerKey{}, caller)
	least, kind := permission.needs()
	var err error
	switch {
	case caller.isAdmin():
	case kind == teamObject:
		_, err = find(ctx, "team", name, s.Store.Team)
	case kind == tenantObject:
		_, err = find(ctx, "tenant", name, s.Store.Tenant)
	case kind == faultObject:
		_, err = findFault(ctx, s.Store.Reader, name)
	}
	if err != nil {
		return nil, err
	}
	if !caller.Role.Includes(least) {
		return nil, refuse(Forbidden, "this needs the role %s, and the token has the role %s", least, caller.Role)
	}
	return ctx, nil
}

func callerOf(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller) // without one, nothing is found
	return caller
}

func (c Caller) isAdmin() bool { return c.Role == auth.Admin }

// sees reports whether an object exists as far as the caller can tell. Only
// admins see a kind that is not listed here.
func (c Caller) sees(object any) bool {
	var team string
	switch o := object.(type) {
	case store.Team:
		team = o.Name
	case store.Tenant:
		team = o.Team
	case store.Fault:
		team = o.Team
	}
	return c.isAdmin() || team != "" && team == c.Team
}

// listedTeam returns the team to which a list is confined: the one asked for, or
// else the caller's. It is the zero Team where an admin asks for everything.
func (s *Service) listedTeam(ctx context.Context, asked string) (store.Team, error) {
	if caller := callerOf(ctx); asked == "" {
		if caller.isAdmin() {
			return store.Team{}, nil
		}
		asked = caller.Team
	}
	return find(ctx, "team", asked, s.Store.Team)
}

// hiddenNode is what a team sees in place of a node's address.
const hiddenNode = "(hidden)"

// node returns a node's address as the caller may see it.
func (c Caller) node(addr string) string {
	if addr == "" || c.isAdmin() {
		return addr
	}
	return hiddenNode
}
