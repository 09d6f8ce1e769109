package access

import (
	"context"
	"errors"
	"strings"

	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/store"
)

// PersonPrefix starts the name of a person as an actor.
const PersonPrefix = "person/"

// tokenPrefix starts the name of a token as an actor.
const tokenPrefix = "token/"

// ParseActor takes an actor's name as a user gave it, which may be a bare email address, and returns it as the registry
// stores it.
func ParseActor(text string) (string, error) {
	switch {
	case text != store.Storable(text):
	case text == adminTokenCaller().Name, strings.HasPrefix(text, PersonPrefix):
		return text, nil
	case strings.HasPrefix(text, tokenPrefix):
		token, _, _ := strings.Cut(text, " ") // The audit log puts the token's name after its id.
		return token, nil
	case strings.Contains(text, "@"):
		return PersonPrefix + strings.ToLower(text), nil
	}
	return "", refusal.Invalid.FieldErrorf("actor", "the actor must be an email address, or as in the audit log: person/NAME, token/ID or admin")
}

// TokenSubject names a token in the audit log.
func TokenSubject(t store.Token) string { return tokenPrefix + t.ID }

// CurrentMaker returns the caller's name, to be stored as the maker of a new token. It checks under the registry's lock
// that the caller's token or session still exists. Otherwise a request that was under way during a revocation could leave
// a new token behind.
func (s *Service) CurrentMaker(ctx context.Context, tx store.Tx) (maker string, err error) {
	caller := CallerOf(ctx)
	maker = caller.Name
	switch {
	case caller.Principal.TokenID != "":
		maker = tokenPrefix + caller.Principal.TokenID
		_, err = tx.Token(ctx, caller.Principal.TokenID)
	case caller.Principal.Person != nil:
		_, err = tx.SessionPrincipal(ctx, s.SessionHash(caller.secret))
	}
	if errors.Is(err, store.ErrNotFound) {
		err = refusal.Unauthenticated.Errorf("your token or session has just been revoked")
	}
	return maker, err
}
