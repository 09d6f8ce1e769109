package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"example.com/leasehold/internal/tlsfiles"
	"example.com/leasehold/tenantd"
	"example.com/leasehold/tenantd/service"
	"example.com/leasehold/web"
)

type tenantdCommand struct {
	Listen        string `env:"LEASEHOLD_LISTEN" default:"127.0.0.1:8080" help:"Address for the console, the REST API, the snapshot feed and metrics."`
	PostgresURL   string `env:"LEASEHOLD_POSTGRES_URL" required:"" placeholder:"URL" help:"Postgres database that holds the registry."`
	AdminToken    string `env:"LEASEHOLD_ADMIN_TOKEN" required:"" placeholder:"TOKEN" help:"Token that may do anything over REST."`
	GatewayToken  string `env:"LEASEHOLD_GATEWAY_TOKEN" required:"" placeholder:"TOKEN" help:"Token with which gateways fetch snapshots and report usage."`
	EncryptionKey string `env:"LEASEHOLD_ENCRYPTION_KEY" required:"" placeholder:"HEX" help:"64 hex digits that encrypt passwords in the registry."`
	GatewayURL    string `env:"LEASEHOLD_GATEWAY_URL" default:"redis://127.0.0.1:6380" placeholder:"URL" help:"Where applications reach the default pool's gateways (default: ${default})."`
	TLSCert       string `name:"tls-cert" env:"LEASEHOLD_TLS_CERT" and:"tls" placeholder:"FILE" help:"Serve HTTPS with this certificate."`
	TLSKey        string `name:"tls-key" env:"LEASEHOLD_TLS_KEY" and:"tls" placeholder:"FILE" help:"Private key of --tls-cert."`

	tlsfiles.ClusterFlags `embed:""`
	consoleFlags
	profilingFlags
}

func (c *tenantdCommand) Run(ctx context.Context, log *slog.Logger) error {
	if err := c.profile(ctx); err != nil {
		return err
	}
	clusterTLS, err := c.Load(log)
	if err != nil {
		return err
	}
	console, err := c.console(log)
	if err != nil {
		return err
	}
	var serverTLS *tls.Config
	if c.TLSCert != "" || c.TLSKey != "" {
		if serverTLS, err = tlsfiles.Server(c.TLSCert, c.TLSKey, log); err != nil {
			return err
		}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if serverTLS != nil {
		listener = tls.NewListener(listener, serverTLS)
	}
	return tenantd.Run(ctx, listener, tenantd.Config{
		PostgresURL:   c.PostgresURL,
		AdminToken:    c.AdminToken,
		GatewayToken:  c.GatewayToken,
		EncryptionKey: c.EncryptionKey,
		GatewayURL:    c.GatewayURL,
		AdminGroup:    c.OIDCAdminGroup,
		Console: func(operations *service.Service, document *huma.OpenAPI) http.Handler {
			return web.New(console, operations, document)
		},
		ClusterTLS: clusterTLS,
		Log:        log,
	})
}
