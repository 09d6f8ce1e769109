package service

import (
	"context"
	"strings"

	"example.com/leasehold/tenantd/store"
)

const personPrefix = "person/"

// Person is somebody from the identity provider who is signed in, or whose tokens are left.
type Person struct {
	Name            string `json:"name" doc:"As in the audit log: person/EMAIL, or person/ and the provider's id where the address is not verified."`
	UnverifiedEmail string `json:"unverified_email,omitempty" doc:"The address that they claim. It can stand for them as an actor."`
	Sessions        int64  `json:"sessions" doc:"Their own, and the sessions and links that were opened with their tokens."`
	Tokens          int64  `json:"tokens" doc:"Those that they made, and those made with them in turn."`
}

// Revocation asks to take away what somebody holds.
type Revocation struct {
	Actor        string `json:"actor" doc:"An email address, or as in the audit log: person/NAME, token/ID or admin."`
	DeleteTokens bool   `json:"delete_tokens,omitempty" doc:"Also delete the tokens that they made, and those made with them in turn."`
}

// Revoked is what was taken away.
type Revoked struct {
	Actor         string `json:"actor"`
	SessionsEnded int64  `json:"sessions_ended" doc:"Links included."`
	TokensDeleted int64  `json:"tokens_deleted"`
	TokensLeft    int64  `json:"tokens_left"`
}

// People lists everybody who has a session, or has made a token that still exists.
func (s *Service) People(ctx context.Context) (Page[Person], error) {
	people, err := s.Store.People(ctx)
	return whole(people, func(p store.Person) Person { return Person{p.Actor, p.UnverifiedEmail, p.Sessions, p.Tokens} }), err
}

// parseActor returns an actor as the registry spells it.
func parseActor(text string) (string, error) {
	switch {
	case text != store.Storable(text):
	case text == Admin().Name, strings.HasPrefix(text, personPrefix):
		return text, nil
	case strings.HasPrefix(text, tokenPrefix):
		token, _, _ := strings.Cut(text, " ") // in the audit log its name follows
		return token, nil
	case strings.Contains(text, "@"):
		return personPrefix + strings.ToLower(text), nil
	}
	return "", refuseField(Invalid, "actor", "the actor must be an email address, or as in the audit log: person/NAME, token/ID or admin")
}

// TokensFrom lists the tokens that an actor made in any team or as an admin, and those made with them in turn.
func (s *Service) TokensFrom(ctx context.Context, actor string) (Page[Token], error) {
	actor, err := parseActor(actor)
	if err != nil {
		return Page[Token]{}, err
	}
	tokens, err := s.Store.TokensFrom(ctx, actor)
	return whole(tokens, presentToken), err
}

// Revoke ends an actor's sessions and links, and those that were opened with the tokens that
// came from the actor. It deletes those tokens too, if asked to.
func (s *Service) Revoke(ctx context.Context, request Revocation) (revoked Revoked, err error) {
	if revoked.Actor, err = parseActor(request.Actor); err != nil {
		return Revoked{}, err
	}
	err = s.write(ctx, func(tx store.Tx) error {
		tokens, err := tx.TokensFrom(ctx, revoked.Actor)
		if err != nil {
			return err
		}
		if revoked.SessionsEnded, err = tx.EndSessions(ctx, revoked.Actor); err != nil {
			return err
		}
		// A misspelt name must not look like success.
		if revoked.SessionsEnded == 0 && len(tokens) == 0 {
			return refuse(NotFound, "%.200q has no session and no tokens; `leasehold people list` shows who has", revoked.Actor)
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
		return audit(ctx, tx, store.Change{Action: "person.sign_out", Subject: revoked.Actor, After: revoked})
	})
	return revoked, err
}
