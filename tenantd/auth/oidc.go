package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
)

const providerTimeout = 10 * time.Second

// Person is who an identity provider says has signed in.
type Person struct {
	// Name is Email, or else the provider's own id for the person.
	Name string `json:"name"`
	// Email is in lower case, and empty unless the provider has verified it.
	Email  string   `json:"email,omitempty"`
	Groups []string `json:"groups,omitempty"`
}

// Provider signs people in by OpenID Connect's code flow, with PKCE. It first asks
// the issuer for its endpoints at a sign-in, so tenantd starts without it.
type Provider struct {
	Issuer, ClientID, ClientSecret string
	// Scopes are asked for besides openid.
	Scopes []string
	// GroupsClaim is the ID token's list of the person's groups.
	GroupsClaim string

	discovered atomic.Pointer[oidc.Provider]
}

// Attempt is the secret of one sign-in, which the browser keeps until it is back.
// The state, the nonce and the PKCE verifier all follow from it.
type Attempt string

// NewAttempt returns a random one.
func NewAttempt() Attempt { return Attempt(rand.Text()) }

func (a Attempt) derive(purpose string) string { return NewToken(string(a)).Hash(purpose) }

func (p *Provider) client(ctx context.Context, callback string) (*oidc.Provider, *oauth2.Config, error) {
	provider := p.discovered.Load()
	if provider == nil {
		var err error
		if provider, err = oidc.NewProvider(ctx, p.Issuer); err != nil {
			return nil, nil, fmt.Errorf("ask %s for its endpoints: %w", p.Issuer, err)
		}
		p.discovered.Store(provider)
	}
	return provider, &oauth2.Config{
		ClientID: p.ClientID, ClientSecret: p.ClientSecret, Endpoint: provider.Endpoint(), RedirectURL: callback,
		Scopes: append([]string{oidc.ScopeOpenID}, p.Scopes...),
	}, nil
}

// Begin returns where to send a browser, which the provider then sends to callback.
func (p *Provider) Begin(ctx context.Context, attempt Attempt, callback string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, providerTimeout)
	defer cancel()
	_, client, err := p.client(ctx, callback)
	if err != nil {
		return "", err
	}
	return client.AuthCodeURL(attempt.derive("state"), oidc.Nonce(attempt.derive("nonce")), oauth2.S256ChallengeOption(attempt.derive("verifier"))), nil
}

// Finish checks the query with which a browser has come back. Its errors hold no secret.
func (p *Provider) Finish(ctx context.Context, attempt Attempt, callback string, query url.Values) (Person, error) {
	ctx, cancel := context.WithTimeout(ctx, providerTimeout)
	defer cancel()
	if attempt == "" || subtle.ConstantTimeCompare([]byte(query.Get("state")), []byte(attempt.derive("state"))) != 1 {
		return Person{}, errors.New("it was not started in this browser, or was started too long ago")
	}
	if query.Has("error") {
		return Person{}, fmt.Errorf("the provider answered %.200q", cmp.Or(query.Get("error_description"), query.Get("error")))
	}
	provider, client, err := p.client(ctx, callback)
	if err != nil {
		return Person{}, err
	}
	tokens, err := client.Exchange(ctx, query.Get("code"), oauth2.VerifierOption(attempt.derive("verifier")))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// Its description can quote the client's secret.
		return Person{}, fmt.Errorf("the provider refused the code with %s %.80q", refusal.Response.Status, refusal.ErrorCode)
	} else if err != nil {
		return Person{}, fmt.Errorf("exchange the code: %w", err)
	}
	raw, _ := tokens.Extra("id_token").(string) // Verify refuses an empty one
	token, err := provider.Verifier(&oidc.Config{ClientID: p.ClientID}).Verify(ctx, raw)
	if err != nil {
		return Person{}, fmt.Errorf("check the ID token: %w", err)
	}
	if token.Nonce != attempt.derive("nonce") {
		return Person{}, errors.New("the ID token is for another sign-in")
	}
	return p.person(token)
}

func (p *Provider) person(token *oidc.IDToken) (Person, error) {
	var claims map[string]json.RawMessage
	if err := token.Claims(&claims); err != nil {
		return Person{}, fmt.Errorf("read the ID token: %w", err)
	}
	var person Person
	// Some providers quote the boolean, and give a single group without a list.
	if strings.Trim(string(claims["email_verified"]), `"`) == "true" && json.Unmarshal(claims["email"], &person.Email) == nil {
		person.Email = strings.ToLower(person.Email)
	}
	if groups, given := claims[p.GroupsClaim]; given && json.Unmarshal(groups, &person.Groups) != nil {
		if person.Groups = make([]string, 1); json.Unmarshal(groups, &person.Groups[0]) != nil {
			return Person{}, fmt.Errorf("the ID token's claim %s is not a list of names", p.GroupsClaim)
		}
	}
	person.Name = cmp.Or(person.Email, token.Subject)
	return person, nil
}
