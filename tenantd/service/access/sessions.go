package access

import (
	"context"
	"errors"
	"strings"
	"time"

	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/store"
)

const (
	// SessionLifetime is how long a browser stays signed in. A person keeps the groups that the provider gave at sign-in for
	// that long.
	SessionLifetime = 12 * time.Hour

	// LinkPath is the console's route for a sign-in link, and LinkParam is the query parameter with the link's secret.
	LinkPath  = "/sign-in/link"
	LinkParam = "code"
)

// SignInWithToken returns the secret of a new session, which ends with the token at the latest.
func (s *Service) SignInWithToken(ctx context.Context, secret string) (string, error) {
	caller, err := s.Authenticate(ctx, secret)
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		return "", refused.Reason.FieldErrorf("token", "the token is not known, or has expired")
	} else if err != nil {
		return "", err
	}
	return s.startSession(ctx, caller.Principal)
}

// SignInWithLink returns the secret of a new session. The link works only once.
func (s *Service) SignInWithLink(ctx context.Context, secret string) (string, error) {
	principal, err := s.Store.TakeLink(ctx, s.SessionHash(secret))
	if errors.Is(err, store.ErrNotFound) {
		return "", refusal.Unauthenticated.Errorf("this link has been used, or has expired; `leasehold console` prints a new one")
	} else if err != nil {
		return "", err
	}
	return s.startSession(ctx, principal)
}

// SignInAs returns the secret of a new session for a person whom the identity provider has signed in.
func (s *Service) SignInAs(ctx context.Context, person auth.Person) (string, error) {
	return s.startSession(ctx, store.Principal{Person: &person})
}

func (s *Service) startSession(ctx context.Context, principal store.Principal) (string, error) {
	caller, err := s.callerFor(ctx, principal)
	if err != nil {
		return "", err
	}
	secret := auth.NewSecret()
	if _, err := s.Store.InsertSession(ctx, store.Session{SecretHash: s.SessionHash(secret), Principal: principal}, SessionLifetime); err != nil {
		return "", err
	}
	s.Log.Info("signed in to the console", "actor", caller.Name)
	if reasons := caller.MissingRoles(); len(reasons) > 0 {
		s.Log.Info("a person lacks roles, and is told why", "actor", caller.Name, "told", strings.Join(reasons, " "))
	}
	return secret, nil
}

// Resume returns the caller to whom a session belongs, with the roles that the caller has now.
func (s *Service) Resume(ctx context.Context, secret string) (caller Caller, err error) {
	principal, err := s.Store.SessionPrincipal(ctx, s.SessionHash(secret))
	if err == nil {
		caller, err = s.callerFor(ctx, principal)
	}
	if errors.Is(err, store.ErrNotFound) {
		err = refusal.Unauthenticated.Errorf("sign in first")
	}
	caller.secret = secret
	return caller, err
}

func (s *Service) callerFor(ctx context.Context, principal store.Principal) (Caller, error) {
	switch {
	case principal.Person != nil:
		return s.personCaller(ctx, *principal.Person)
	case principal.TokenID == "":
		return adminTokenCaller(), nil
	}
	token, err := s.Store.Token(ctx, principal.TokenID)
	if err != nil {
		return Caller{}, err
	}
	return s.tokenCaller(ctx, token)
}

// SignOut ends a session.
func (s *Service) SignOut(ctx context.Context, secret string) error {
	return s.Store.DeleteSession(ctx, s.SessionHash(secret))
}

// SessionHash returns the hash under which a session or a link is stored. The hash depends on the admin token, so
// replacing that token ends every session.
func (s *Service) SessionHash(secret string) string { return s.AdminToken.Hash(secret) }
