package access

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

// Hidden replaces a node's address or a key's name for a caller whose role may not see it.
const Hidden = "(hidden)"

// tokenUsePrecision is the precision to which a token's last use is recorded.
const tokenUsePrecision = time.Minute

// Caller is whoever asks for an operation. The zero value may do nothing.
type Caller struct {
	api.Caller
	// Principal is the token or the person that signed in. It is zero for tenantd's own admin token.
	Principal store.Principal
	// Person is the person/NAME who calls, or who began the chain of tokens that led to the caller's. It is empty if there is
	// none.
	Person string

	// teamIDs has the id of each of Teams, in the same order.
	teamIDs []int64
	secret  string
}

// Secret returns the token or the session's secret that the caller presented.
func (c Caller) Secret() string { return c.secret }

// RoleIn returns the caller's role in a team, or "".
func (c Caller) RoleIn(team string) api.Role {
	if c.Admin {
		return api.RoleAdmin
	}
	if i := slices.IndexFunc(c.Teams, func(m api.Membership) bool { return m.Team == team }); i >= 0 {
		return c.Teams[i].Role
	}
	return ""
}

// May reports whether the caller's role in a team allows an operation. With no team, it asks about any of the caller's teams.
func (c Caller) May(op api.Operation, team string) bool {
	if team != "" || c.Admin {
		return c.RoleIn(team).Includes(op.Role)
	}
	// A caller who is signed in but has no team may still ask for lists, which are then empty.
	if op.Role == api.RoleViewer && op.Collection() == "" && c.Name != "" {
		return true
	}
	return slices.ContainsFunc(c.Teams, func(m api.Membership) bool { return m.Role.Includes(op.Role) })
}

// Node returns a node's address as the caller may see it.
func (c Caller) Node(addr string) string {
	if addr == "" || c.Admin {
		return addr
	}
	return Hidden
}

// MissingRoles returns sentences that tell a person why they have no role, or why they may lack some.
func (c Caller) MissingRoles() []string {
	person := c.Principal.Person
	switch {
	case person == nil || c.Admin:
		return nil
	case len(c.Teams) > 0:
		return person.Warnings
	}
	var reasons []string
	if person.Email != "" {
		reasons = append(reasons, "No team has your address "+person.Email+" as a member.")
	}
	if len(person.Groups) > 0 {
		reasons = append(reasons, "No team has any of your groups as a member. The provider names them: "+strings.Join(person.Groups, ", ")+".")
	}
	return slices.Concat(reasons, person.Warnings, person.Hints)
}

// Authenticate returns the caller to whom a token belongs.
func (s *Service) Authenticate(ctx context.Context, secret string) (caller Caller, err error) {
	switch {
	case s.AdminToken.Accepts(secret):
		caller = adminTokenCaller()
	case auth.IsAPIToken(secret):
		var token store.Token
		if token, err = s.Store.TokenByHash(ctx, snapshot.HashSecret(secret)); err == nil {
			caller, err = s.tokenCaller(ctx, token)
		}
	default:
		err = store.ErrNotFound
	}
	if errors.Is(err, store.ErrNotFound) {
		err = refusal.Unauthenticated.Errorf("send a valid token, as Authorization: Bearer TOKEN")
	}
	caller.secret = secret
	return caller, err
}

// adminTokenCaller returns the caller who has presented tenantd's own admin token.
func adminTokenCaller() Caller {
	return Caller{Caller: api.Caller{Name: "admin", Admin: true, Teams: []api.Membership{}}}
}

func (s *Service) tokenCaller(ctx context.Context, token store.Token) (Caller, error) {
	if token.Expired {
		return Caller{}, refusal.Unauthenticated.Errorf("the token expired at %s; ask for a new one", token.ExpiresAt.UTC().Format(time.RFC3339))
	}
	if token.LastUsedAt == nil || time.Since(*token.LastUsedAt) > tokenUsePrecision {
		if err := s.Store.NoteTokenUse(ctx, token.ID); err != nil {
			return Caller{}, err
		}
	}
	caller := Caller{Principal: store.Principal{TokenID: token.ID}, Caller: api.Caller{
		Name: TokenSubject(token) + " (" + token.Name + ")", Admin: token.Role == api.RoleAdmin, Teams: []api.Membership{},
		ExpiresAt: present.UTC(token.ExpiresAt),
	}}
	if strings.HasPrefix(token.Origin, PersonPrefix) {
		caller.Person = token.Origin
	}
	if !caller.Admin {
		caller.Teams, caller.teamIDs = []api.Membership{{Team: token.Team, Role: token.Role}}, []int64{token.TeamID}
	}
	return caller, nil
}

// personCaller returns a person as a caller. In each team the person gets the highest role among the members that match
// their address or groups.
func (s *Service) personCaller(ctx context.Context, person auth.Person) (Caller, error) {
	name := PersonPrefix + person.Name
	admin := s.AdminGroup != "" && slices.Contains(person.Groups, s.AdminGroup)
	caller := Caller{Caller: api.Caller{Name: name, Admin: admin, Teams: []api.Membership{}}, Principal: store.Principal{Person: &person}, Person: name}
	if admin {
		return caller, nil
	}
	members, err := s.Store.Memberships(ctx, person)
	for _, m := range members {
		if last := len(caller.Teams) - 1; last < 0 || caller.teamIDs[last] != m.TeamID {
			caller.Teams = append(caller.Teams, api.Membership{Team: m.Team, Role: m.Role})
			caller.teamIDs = append(caller.teamIDs, m.TeamID)
		} else if m.Role.Includes(caller.Teams[last].Role) {
			caller.Teams[last].Role = m.Role
		}
	}
	return caller, err
}
