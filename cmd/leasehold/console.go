package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"

	"example.com/leasehold/internal/secretfile"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/web"
)

// consoleFlags are tenantd's flags for signing people in.
type consoleFlags struct {
	PublicURL            string   `group:"Console" env:"LEASEHOLD_PUBLIC_URL" placeholder:"URL" help:"Where browsers reach the console. Needed with an identity provider, and behind a proxy that changes Host, or ends TLS and sends no X-Forwarded-Proto."`
	OIDCIssuer           string   `group:"Console" name:"oidc-issuer" env:"LEASEHOLD_OIDC_ISSUER" placeholder:"URL" help:"Sign people in with this OpenID Connect provider."`
	OIDCClientID         string   `group:"Console" name:"oidc-client-id" env:"LEASEHOLD_OIDC_CLIENT_ID" placeholder:"ID" help:"The console's client id at the provider."`
	OIDCClientSecret     string   `group:"Console" name:"oidc-client-secret" env:"LEASEHOLD_OIDC_CLIENT_SECRET" placeholder:"SECRET" help:"The console's client secret, unless it is a public client."`
	OIDCClientSecretFile string   `group:"Console" name:"oidc-client-secret-file" env:"LEASEHOLD_OIDC_CLIENT_SECRET_FILE" placeholder:"FILE" help:"File that holds the client secret."`
	OIDCScopes           []string `group:"Console" name:"oidc-scopes" env:"LEASEHOLD_OIDC_SCOPES" placeholder:"SCOPE" help:"What to ask for besides openid (default: email, and groups unless the provider lists its scopes without it)."`
	OIDCGroupsClaim      string   `group:"Console" name:"oidc-groups-claim" env:"LEASEHOLD_OIDC_GROUPS_CLAIM" default:"groups" placeholder:"NAME" help:"The list of groups, in the ID token or in UserInfo (default: ${default})."`
	OIDCAdminGroup       string   `group:"Console" name:"oidc-admin-group" env:"LEASEHOLD_OIDC_ADMIN_GROUP" placeholder:"GROUP" help:"People in this group are admins."`
}

func (f *consoleFlags) console(log *slog.Logger) (web.Config, error) {
	for _, value := range []*string{&f.PublicURL, &f.OIDCIssuer, &f.OIDCClientID, &f.OIDCGroupsClaim, &f.OIDCAdminGroup} {
		*value = strings.TrimSpace(*value)
	}
	config := web.Config{Log: log}
	secret, err := secretfile.Setting{Flag: "oidc-client-secret", Value: f.OIDCClientSecret, File: f.OIDCClientSecretFile}.Optional()
	if err != nil {
		return config, err
	}
	if f.PublicURL != "" {
		u, ok := parseWebURL(strings.ToLower(strings.TrimSuffix(f.PublicURL, "/")))
		if config.PublicURL = u; !ok || u.Path != "" {
			return config, errors.New("--public-url must be such as https://leasehold.example.com, with no path")
		}
	}
	if f.OIDCIssuer+f.OIDCClientID+secret+f.OIDCAdminGroup == "" {
		return config, nil
	}
	if _, ok := parseWebURL(f.OIDCIssuer); !ok || f.OIDCClientID == "" || config.PublicURL == nil {
		return config, errors.New("an identity provider needs --oidc-issuer, which is a URL, --oidc-client-id and --public-url")
	}
	if err := auth.RequireHTTPS(f.OIDCIssuer); err != nil {
		return config, fmt.Errorf("--oidc-issuer: %w", err)
	}
	config.Provider = &auth.Provider{
		Issuer: f.OIDCIssuer, ClientID: f.OIDCClientID, ClientSecret: secret, GroupsClaim: f.OIDCGroupsClaim,
	}
	if scopes := strings.Fields(strings.Join(f.OIDCScopes, " ")); len(scopes) > 0 {
		config.Provider.Scopes = scopes
	}
	return config, nil
}

func parseWebURL(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	return u, err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.User == nil && !strings.ContainsAny(text, "?#")
}
