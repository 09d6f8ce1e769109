package service

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/store"
)

// tokenUseStep is how exactly a token's last use is kept.
const tokenUseStep = time.Minute

// Caller is who asks for an operation. The zero value may do nothing.
type Caller struct {
	Name      string       `json:"name" doc:"As in the audit log."`
	Admin     bool         `json:"admin"`
	Teams     []Membership `json:"teams" nullable:"false" doc:"Empty for an admin, who may do everything in every team."`
	ExpiresAt *time.Time   `json:"expires_at,omitempty" doc:"When the token does."`

	holder store.Holder
	// person is the person/NAME who calls, or from whom the token came. It is empty if there is none.
	person string
	// secret is what the caller presented.
	secret string
}

// Membership is a caller's role in one team.
type Membership struct {
	Team string    `json:"team"`
	Role auth.Role `json:"role" enum:"owner,member,viewer"`
	id   int64
}

// Admin returns the holder of tenantd's own admin token.
func Admin() Caller { return Caller{Name: "admin", Admin: true, Teams: []Membership{}} }

// RoleIn returns the caller's role in a team, or "".
func (c Caller) RoleIn(team string) auth.Role {
	if c.Admin {
		return auth.Admin
	}
	if i := slices.IndexFunc(c.Teams, func(m Membership) bool { return m.Team == team }); i >= 0 {
		return c.Teams[i].Role
	}
	return ""
}

// MissingRoles tells a person who has no role why, and one who has some why they may lack others.
func (c Caller) MissingRoles() []string {
	person := c.holder.Person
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

// Authenticate returns the holder of a token.
func (s *Service) Authenticate(ctx context.Context, secret string) (caller Caller, err error) {
	var token store.Token
	if s.AdminToken.Accepts(secret) {
		caller = Admin()
	} else if err = store.ErrNotFound; auth.IsAPIToken(secret) {
		if token, err = s.Store.TokenByHash(ctx, snapshot.HashSecret(secret)); err == nil {
			caller, err = s.tokenCaller(ctx, token)
		}
	}
	if errors.Is(err, store.ErrNotFound) {
		err = refuse(Unauthenticated, "send a valid token, as Authorization: Bearer TOKEN")
	}
	caller.secret = secret
	return caller, err
}

func (s *Service) tokenCaller(ctx context.Context, token store.Token) (Caller, error) {
	if token.Expired {
		return Caller{}, refuse(Unauthenticated, "the token expired at %s; ask for a new one", token.ExpiresAt.UTC().Format(time.RFC3339))
	}
	if token.LastUsedAt == nil || time.Since(*token.LastUsedAt) > tokenUseStep {
		if err := s.Store.NoteTokenUse(ctx, token.ID); err != nil {
			return Caller{}, err
		}
	}
	caller := Caller{
		Name: tokenSubject(token) + " (" + token.Name + ")", Admin: token.Role == auth.Admin, Teams: []Membership{},
		ExpiresAt: utc(token.ExpiresAt), holder: store.Holder{TokenID: token.ID},
	}
	if strings.HasPrefix(token.Origin, personPrefix) {
		caller.person = token.Origin
	}
	if !caller.Admin {
		caller.Teams = []Membership{{token.Team, token.Role, token.TeamID}}
	}
	return caller, nil
}

// personCaller gives a person, in each team, the highest role of any member that
// stands for them.
func (s *Service) personCaller(ctx context.Context, person auth.Person) (Caller, error) {
	caller := Caller{Name: personPrefix + person.Name, Teams: []Membership{}, holder: store.Holder{Person: &person}}
	caller.person = caller.Name
	if caller.Admin = s.AdminGroup != "" && slices.Contains(person.Groups, s.AdminGroup); caller.Admin {
		return caller, nil
	}
	members, err := s.Store.Memberships(ctx, person)
	for _, m := range members {
		if last := len(caller.Teams) - 1; last < 0 || caller.Teams[last].id != m.TeamID {
			caller.Teams = append(caller.Teams, Membership{m.Team, m.Role, m.TeamID})
		} else if m.Role.Includes(caller.Teams[last].Role) {
			caller.Teams[last].Role = m.Role
		}
	}
	return caller, err
}

// Identity tells the caller who it is.
func (s *Service) Identity(ctx context.Context) Caller { return callerOf(ctx) }
