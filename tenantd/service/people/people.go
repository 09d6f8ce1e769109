// Package people issues API tokens and sign-in links, and takes them away again. Package access checks them.
package people

import (
	"context"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/audit"
	"example.com/leasehold/tenantd/service/commit"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

// Service has the operations on people and tokens.
type Service struct {
	*commit.Writer
	Access *access.Service
}

// List returns every person who has a session, or has made a token that still exists.
func (s *Service) List(ctx context.Context) (api.Page[api.Person], error) {
	people, err := s.Store.People(ctx)
	return present.Whole(people, func(p store.Person) api.Person {
		return api.Person{Name: p.Actor, UnverifiedEmail: p.UnverifiedEmail, Sessions: p.Sessions, Tokens: p.Tokens}
	}), err
}

// TokensFrom returns the tokens that an actor made, in any team or as an admin, and the tokens that were made with those.
func (s *Service) TokensFrom(ctx context.Context, actor string) (api.Page[api.Token], error) {
	actor, err := access.ParseActor(actor)
	if err != nil {
		return api.Page[api.Token]{}, err
	}
	tokens, err := s.Store.TokensFrom(ctx, actor)
	return present.Whole(tokens, presentToken), err
}

// Revoke ends an actor's sessions and links, including those opened with the tokens that TokensFrom returns. It also
// deletes those tokens if the request says so.
func (s *Service) Revoke(ctx context.Context, request api.Revocation) (revoked api.Revoked, err error) {
	if revoked.Actor, err = access.ParseActor(request.Actor); err != nil {
		return api.Revoked{}, err
	}
	err = s.Write(ctx, func(tx store.Tx) error {
		tokens, err := tx.TokensFrom(ctx, revoked.Actor)
		if err != nil {
			return err
		}
		if revoked.SessionsEnded, err = tx.EndSessions(ctx, revoked.Actor); err != nil {
			return err
		}
		// A misspelt name must not look like success.
		if revoked.SessionsEnded == 0 && len(tokens) == 0 {
			return refusal.NotFound.Errorf("%.200q has no session and no tokens; `leasehold people list` shows who has", revoked.Actor)
		}
		if !request.DeleteTokens {
			revoked.TokensLeft, tokens = int64(len(tokens)), nil
		}
		for _, token := range tokens {
			if err := removeToken(ctx, tx, token); err != nil {
				return err
			}
			revoked.TokensDeleted++
		}
		return audit.Record(ctx, tx, store.Change{Action: api.SignOutPerson.Action, Subject: revoked.Actor, After: revoked})
	})
	return revoked, err
}
