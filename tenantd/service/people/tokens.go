package people

import (
	"cmp"
	"context"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/audit"
	"example.com/leasehold/tenantd/service/commit"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

const (
	// maxTokens is the most tokens of one team, or of the admins. Expired tokens count until the store prunes them.
	maxTokens       = 100
	maxTokenSeconds = 10 * 366 * 24 * 3600
)

// CreateToken gives a team another token.
func (s *Service) CreateToken(ctx context.Context, team string, request api.NewToken, retry commit.Retry) (api.IssuedToken, error) {
	var c check.Checker
	token := checkToken(&c, access.CallerOf(ctx), request.NewAdminToken, request.Role)
	c.TeamRole(request.Role)
	if c.Err() != nil {
		return api.IssuedToken{}, c.Err()
	}
	return commit.Create(ctx, s.Writer, retry, func(tx store.Tx) (api.IssuedToken, error) {
		team, err := access.Find(ctx, "team", team, tx.Team)
		if err != nil {
			return api.IssuedToken{}, err
		}
		return s.issueToken(ctx, tx, team, token)
	})
}

// CreateAdminToken makes a token with the same rights as tenantd's own admin token.
func (s *Service) CreateAdminToken(ctx context.Context, request api.NewAdminToken, retry commit.Retry) (api.IssuedToken, error) {
	var c check.Checker
	token := checkToken(&c, access.CallerOf(ctx), request, api.RoleAdmin)
	if err := c.Err(); err != nil {
		return api.IssuedToken{}, err
	}
	return commit.Create(ctx, s.Writer, retry, func(tx store.Tx) (api.IssuedToken, error) { return s.issueToken(ctx, tx, store.Team{}, token) })
}

// checkToken validates a request, and returns its token. The token expires no later than its maker's.
func checkToken(c *check.Checker, maker access.Caller, request api.NewAdminToken, role api.Role) store.Token {
	c.Word("name", request.Name)
	if request.Name == "" {
		c.Fail("name", "must not be empty")
	}
	token := store.Token{ID: auth.NewID(), Name: request.Name, Role: role, ExpiresAt: maker.ExpiresAt}
	if seconds := request.ExpiresInSeconds; seconds != nil {
		c.Between("expires_in_seconds", *seconds, 1, maxTokenSeconds)
		if at := time.Now().Add(time.Duration(*seconds) * time.Second); maker.ExpiresAt == nil || at.Before(*maker.ExpiresAt) {
			token.ExpiresAt = &at
		}
	}
	return token
}

// issueToken stores a team's token and returns its secret. With the zero Team, the token is an admin's.
func (s *Service) issueToken(ctx context.Context, tx store.Tx, team store.Team, token store.Token) (api.IssuedToken, error) {
	existing, err := tx.TokenPage(ctx, team.ID, store.Page{Limit: maxTokens})
	if err != nil {
		return api.IssuedToken{}, err
	}
	if len(existing) == maxTokens {
		return api.IssuedToken{}, refusal.Conflict.Errorf("%s has the most tokens allowed (%d); delete one first", tokenOwner(team), maxTokens)
	}
	secret := auth.NewAPIToken()
	token.TeamID = team.ID
	if token.Maker, err = s.Access.CurrentMaker(ctx, tx); err != nil {
		return api.IssuedToken{}, err
	}
	var unverifiedEmail string
	if person := access.CallerOf(ctx).Principal.Person; person != nil {
		unverifiedEmail = person.UnverifiedEmail
	}
	if token, err = tx.InsertToken(ctx, token, snapshot.HashSecret(secret), unverifiedEmail); err != nil {
		return api.IssuedToken{}, err
	}
	return api.IssuedToken{Token: presentToken(token), Secret: secret},
		audit.Record(ctx, tx, store.Change{
			Action: api.CreateAdminToken.Action, Subject: access.TokenSubject(token), TeamID: team.ID, Team: team.Name, After: presentToken(token),
		})
}

// Tokens returns a team's tokens, without their secrets.
func (s *Service) Tokens(ctx context.Context, name string, page api.PageRequest) (api.Page[api.Token], error) {
	team, err := access.Find(ctx, "team", name, s.Store.Team)
	if err != nil {
		return api.Page[api.Token]{}, err
	}
	return s.listTokens(ctx, team, page)
}

// AdminTokens returns the admins' tokens. tenantd's own admin token is not among them.
func (s *Service) AdminTokens(ctx context.Context, page api.PageRequest) (api.Page[api.Token], error) {
	return s.listTokens(ctx, store.Team{}, page)
}

func (s *Service) listTokens(ctx context.Context, team store.Team, page api.PageRequest) (api.Page[api.Token], error) {
	return present.List(page, func(p store.Page) ([]store.Token, error) { return s.Store.TokenPage(ctx, team.ID, p) },
		func(t store.Token) string { return t.ID }, presentToken)
}

// DeleteToken removes a team's token, so that the next request with it is refused.
func (s *Service) DeleteToken(ctx context.Context, name, id string) error {
	return s.Write(ctx, func(tx store.Tx) error {
		team, err := access.Find(ctx, "team", name, tx.Team)
		if err != nil {
			return err
		}
		return deleteToken(ctx, tx, team, id)
	})
}

// DeleteAdminToken removes an admin's token, so that the next request with it is refused.
func (s *Service) DeleteAdminToken(ctx context.Context, id string) error {
	return s.Write(ctx, func(tx store.Tx) error { return deleteToken(ctx, tx, store.Team{}, id) })
}

func deleteToken(ctx context.Context, tx store.Tx, team store.Team, id string) error {
	token, err := access.FindPart(tokenOwner(team), "token", id, func() (store.Token, error) {
		token, err := tx.Token(ctx, id)
		if err == nil && token.TeamID != team.ID {
			err = store.ErrNotFound
		}
		return token, err
	})
	if err != nil {
		return err
	}
	return removeToken(ctx, tx, token)
}

func tokenOwner(team store.Team) string {
	if team.ID == 0 {
		return "the role admin"
	}
	return "team " + team.Name
}

func removeToken(ctx context.Context, tx store.Tx, token store.Token) error {
	return cmp.Or(tx.DeleteToken(ctx, token.ID),
		audit.Record(ctx, tx, store.Change{
			Action: api.DeleteToken.Action, Subject: access.TokenSubject(token), TeamID: token.TeamID, Team: token.Team, Before: presentToken(token),
		}))
}

func presentToken(t store.Token) api.Token {
	return api.Token{
		ID: t.ID, Team: t.Team, Name: t.Name, Role: t.Role, CreatedAt: t.CreatedAt.UTC(), ExpiresAt: present.UTC(t.ExpiresAt),
		Expired: t.Expired, LastUsedAt: present.UTC(t.LastUsedAt), CreatedBy: t.Maker, Origin: t.Origin,
	}
}
