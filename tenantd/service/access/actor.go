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

// ParseActor returns an actor as the registry spells it.
func ParseActor(text string) (string, error) {
	switch {
	case text != store.Storable(text):
	case text == adminTokenCaller().Name, strings.HasPrefix(text, PersonPrefix):
		return text, nil
	case strings.HasPrefix(text, tokenPrefix):
		token, _, _ := strings.Cut(text, " ") // in the audit log its name follows
		return token, nil
	case strings.Contains(text, "@"):
		return PersonPrefix + strings.ToLower(text), nil
	}
	return "", refusal.Invalid.FieldErrorf("actor", "the actor must be an email address, or as in the audit log: person/NAME, token/ID or admin")
}

// tokenPrefix starts the name of a token as an actor.
const tokenPrefix = "token/"

// TokenSubject names a token in the audit log.
func TokenSubject(t store.Token) string { return tokenPrefix + t.ID }

// CurrentMaker returns the caller as a token's maker. It looks for the caller again under the registry's
// lock, or a request that was under way could leave a token behind after all of its maker's have been deleted.
func (s *Service) CurrentMaker(ctx context.Context, tx store.Tx) (maker string, err error) {
	caller := CallerOf(ctx)
	switch maker = caller.Name; {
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
