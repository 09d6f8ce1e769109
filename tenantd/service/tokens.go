package service

import (
	"context"
	"errors"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/store"
)

const maxTokens = 100

// Token lets its holder use the API in a role of one team.
type Token struct {
	ID        string    `json:"id"`
	Team      string    `json:"team"`
	Name      string    `json:"name"`
	Role      auth.Role `json:"role" enum:"owner,member,viewer"`
	CreatedAt time.Time `json:"created_at"`
}

// IssuedToken is a new token with its secret.
type IssuedToken struct {
	Token
	Secret string `json:"secret" doc:"Shown only this once."`
}

// NewToken asks for a token.
type NewToken struct {
	Name string    `json:"name" doc:"Who or what will hold it. It need not be unique."`
	Role auth.Role `json:"role" enum:"owner,member,viewer"`
}

func presentToken(t store.Token) Token { return Token{t.ID, t.Team, t.Name, t.Role, t.CreatedAt.UTC()} }

func tokenSubject(t store.Token) string { return "token/" + t.ID }

// CreateToken gives a team another token.
func (s *Service) CreateToken(ctx context.Context, name string, request NewToken) (IssuedToken, error) {
	var c checker
	if c.word("name", request.Name); request.Name == "" {
		c.fail("name", "must not be empty")
	}
	oneOf(&c, "role", request.Role, auth.Owner, auth.Member, auth.Viewer)
	if err := c.err(); err != nil {
		return IssuedToken{}, err
	}
	issued := IssuedToken{Secret: auth.NewTeamToken()}
	err := s.write(ctx, func(tx store.Tx) error {
		team, err := find(ctx, "team", name, tx.Team)
		if err != nil {
			return err
		}
		existing, err := tx.TokenPage(ctx, team.ID, store.Page{Limit: maxTokens})
		if err != nil {
			return err
		}
		if len(existing) == maxTokens {
			return refuse(Conflict, "team %s has the most tokens allowed (%d); delete one first", name, maxTokens)
		}
		token, err := tx.InsertToken(ctx, store.Token{ID: auth.NewID(), TeamID: team.ID, Name: request.Name, Role: request.Role}, snapshot.HashSecret(issued.Secret))
		if err != nil {
			return err
		}
		issued.Token = presentToken(token)
		return audit(ctx, tx, store.Change{Action: "token.create", Subject: tokenSubject(token), TeamID: team.ID, Team: team.Name, After: issued.Token})
	})
	return issued, err
}

// Tokens lists a team's tokens, without their secrets.
func (s *Service) Tokens(ctx context.Context, name string, page PageRequest) (Page[Token], error) {
	team, err := find(ctx, "team", name, s.Store.Team)
	if err != nil {
		return Page[Token]{}, err
	}
	return list(page, func(p store.Page) ([]store.Token, error) { return s.Store.TokenPage(ctx, team.ID, p) },
		func(t store.Token) string { return t.ID }, presentToken)
}

// DeleteToken removes a token, so that the next request with it is refused.
func (s *Service) DeleteToken(ctx context.Context, name, id string) error {
	return s.write(ctx, func(tx store.Tx) error {
		team, err := find(ctx, "team", name, tx.Team)
		if err != nil {
			return err
		}
		var token store.Token
		if err = store.ErrNotFound; validName(id) {
			token, err = tx.Token(ctx, team.ID, id)
		}
		if errors.Is(err, store.ErrNotFound) {
			// The id is not quoted, in case it is a secret sent by mistake.
			return refuse(NotFound, "team %s has no token with that id", name)
		} else if err != nil {
			return err
		}
		if err := tx.DeleteToken(ctx, id); err != nil {
			return err
		}
		return audit(ctx, tx, store.Change{Action: "token.delete", Subject: tokenSubject(token), TeamID: team.ID, Team: team.Name, Before: presentToken(token)})
	})
}
