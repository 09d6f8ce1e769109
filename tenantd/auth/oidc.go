package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
)

const providerTimeout = 10 * time.Second

var (
	// ErrOtherIssuer means that the provider answers, but under another name than it was given.
	ErrOtherIssuer = errors.New("--oidc-issuer is not the provider's own name")
	// ErrPlainHTTP means that one of the provider's addresses is neither HTTPS nor on loopback.
	ErrPlainHTTP = errors.New("the identity provider must use https:// beyond loopback, or anybody on the network could read the client's secret and forge a sign-in")
)

// RequireHTTPS returns ErrPlainHTTP, with the address, if one of a provider's addresses is in plain HTTP beyond loopback.
func RequireHTTPS(addresses ...string) error {
	for _, address := range addresses {
		u, err := url.Parse(address)
		if err != nil || u.Scheme != "http" {
			continue // a request to it is either encrypted or fails
		}
		if ip, _ := netip.ParseAddr(u.Hostname()); !ip.IsLoopback() && u.Hostname() != "localhost" {
			return fmt.Errorf("%w; it has %.200q", ErrPlainHTTP, address)
		}
	}
	return nil
}

// Provider signs people in by OpenID Connect's code flow, with PKCE. It asks the issuer for its endpoints only at the
// first sign-in, so tenantd can start while the issuer is down.
type Provider struct {
	Issuer, ClientID, ClientSecret string
	// Scopes are asked for besides openid. Nil means email, and groups where the provider has that scope.
	Scopes []string
	// GroupsClaim is the name of the claim that lists a person's groups, in the ID token or in UserInfo.
	GroupsClaim string

	discovered atomic.Pointer[oidc.Provider]
}

// Attempt is the secret of one sign-in, which the browser keeps until it returns from the provider. The state, the nonce
// and the PKCE verifier are derived from it.
type Attempt string

// NewAttempt returns a random Attempt.
func NewAttempt() Attempt { return Attempt(rand.Text()) }

func (a Attempt) derive(purpose string) string { return NewToken(string(a)).Hash(purpose) }

func (p *Provider) client(ctx context.Context, callback string) (*oidc.Provider, *oauth2.Config, error) {
	provider := p.discovered.Load()
	if provider == nil {
		var err error
		provider, err = oidc.NewProvider(ctx, p.Issuer)
		if other, ok := errors.AsType[*oidc.IssuerMismatchError](err); ok {
			return nil, nil, fmt.Errorf("%w, which is %.200q", ErrOtherIssuer, other.Discovered)
		} else if err != nil {
			return nil, nil, fmt.Errorf("ask %s for its endpoints: %w", p.Issuer, err)
		}
		var listed oidc.ProviderConfig
		if err := provider.Claims(&listed); err != nil {
			return nil, nil, fmt.Errorf("read the endpoints of %s: %w", p.Issuer, err)
		}
		if err := RequireHTTPS(listed.AuthURL, listed.TokenURL, listed.UserInfoURL, listed.JWKSURL); err != nil {
			return nil, nil, err
		}
		p.discovered.Store(provider)
	}
	return provider, &oauth2.Config{
		ClientID: p.ClientID, ClientSecret: p.ClientSecret, Endpoint: provider.Endpoint(), RedirectURL: callback,
		Scopes: append([]string{oidc.ScopeOpenID}, p.scopes(provider)...),
	}, nil
}

// scopes returns the scopes to ask for besides openid. By default it leaves out groups if the provider lists its scopes
// without it. That scope is in no standard: Dex and Okta need it, while Google, Entra and Keycloak refuse it.
func (p *Provider) scopes(provider *oidc.Provider) []string {
	if p.Scopes != nil {
		return slices.DeleteFunc(slices.Clone(p.Scopes), func(scope string) bool { return scope == oidc.ScopeOpenID })
	}
	var listed struct {
		Scopes []string `json:"scopes_supported"`
	}
	if provider.Claims(&listed) == nil && len(listed.Scopes) > 0 && !slices.Contains(listed.Scopes, "groups") {
		return []string{"email"}
	}
	return []string{"email", "groups"}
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

// Finish checks the query with which a browser has returned from the provider, and returns who signed in. Its errors hold
// no secret.
func (p *Provider) Finish(ctx context.Context, attempt Attempt, callback string, query url.Values) (Person, error) {
	ctx, cancel := context.WithTimeout(ctx, providerTimeout)
	defer cancel()
	if attempt == "" || subtle.ConstantTimeCompare([]byte(query.Get("state")), []byte(attempt.derive("state"))) != 1 {
		return Person{}, errors.New("it was not started in this browser, or was started too long ago")
	}
	provider, client, err := p.client(ctx, callback)
	if err != nil {
		return Person{}, err
	}
	if query.Has("error") {
		return Person{}, providerRefusal(query.Get("error"), query.Get("error_description"), client.Scopes)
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
	return p.person(ctx, provider, token, tokens, client.Scopes)
}

func providerRefusal(code, description string, scopes []string) error {
	err := fmt.Errorf("the provider answered %.200q", cmp.Or(description, code))
	// Entra's code for an unknown scope is invalid_client.
	if strings.Contains(code+description, "scope") {
		return fmt.Errorf("%w; tenantd asked for the scopes %s, so an admin must allow those at the provider, or set others with --oidc-scopes",
			err, strings.Join(scopes, ", "))
	}
	return err
}

// person builds the Person from the ID token, and asks UserInfo for what the token lacks. Okta, for one, puts groups and
// email_verified only there.
func (p *Provider) person(ctx context.Context, provider *oidc.Provider, token *oidc.IDToken, tokens *oauth2.Token, scopes []string) (person Person, err error) {
	var inToken, inInfo claims
	if err := token.Claims(&inToken); err != nil {
		return Person{}, fmt.Errorf("read the ID token: %w", err)
	}
	if provider.UserInfoEndpoint() != "" && (inToken.verification() == "" || !inToken.has(p.GroupsClaim)) {
		info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(tokens))
		switch {
		case err != nil:
			// The ID token may be enough for the person's roles. The error quotes the answer, which can quote the token.
			person.Warnings = append(person.Warnings, fmt.Sprintf("The provider's UserInfo endpoint could not be read (%.200q), so you may lack a role. "+
				"Sign in again, or ask an admin whether tenantd can reach it.", strings.ReplaceAll(err.Error(), tokens.AccessToken, "TOKEN")))
		case info.Subject == "":
			person.Hints = append(person.Hints, "The provider's UserInfo endpoint did not say whom it is about (it sent no sub), so its answer was not used.")
		case info.Subject != token.Subject:
			return Person{}, errors.New("the provider's UserInfo is about another person than its ID token: their sub differs")
		default:
			if err := info.Claims(&inInfo); err != nil {
				return Person{}, fmt.Errorf("read UserInfo: %w", err)
			}
		}
	}
	person.takeEmail(inToken, inInfo)
	person.Name = cmp.Or(person.Email, token.Subject)
	err = person.takeGroups(inToken, inInfo, p.GroupsClaim, scopes)
	return person, err
}
