package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"example.com/leasehold/internal/secretfile"
	"example.com/leasehold/internal/tlsfiles"
	"example.com/leasehold/tenantd"
	"example.com/leasehold/tenantd/service"
	"example.com/leasehold/web"
)

const defaultHTTPListen = "127.0.0.1:9080"

type tenantdCommand struct {
	Listen     string `env:"LEASEHOLD_LISTEN" default:"127.0.0.1:8080" help:"Address for the console, the REST API, the snapshot feed, /healthz and /readyz."`
	HTTPListen string `name:"http-listen" env:"LEASEHOLD_HTTP_LISTEN" placeholder:"ADDR" help:"Address for /metrics, /healthz and /readyz, in plain HTTP. The default is 127.0.0.1:9080; if that is taken, tenantd logs a warning and serves no metrics."`
	GatewayURL string `env:"LEASEHOLD_GATEWAY_URL" default:"redis://127.0.0.1:6380" placeholder:"URL" help:"Where applications reach the default pool's gateways (default: ${default})."`
	TLSCert    string `name:"tls-cert" env:"LEASEHOLD_TLS_CERT" and:"tls" placeholder:"FILE" help:"Serve only HTTPS on --listen, with this certificate."`
	TLSKey     string `name:"tls-key" env:"LEASEHOLD_TLS_KEY" and:"tls" placeholder:"FILE" help:"Private key of --tls-cert."`

	tenantdSecrets        `group:"Secrets"`
	tlsfiles.ClusterFlags `embed:""`
	consoleFlags
	watchingFlags
}

type tenantdSecrets struct {
	PostgresURL       string `env:"LEASEHOLD_POSTGRES_URL" placeholder:"URL" help:"Postgres database that holds the registry. Required."`
	PostgresURLFile   string `env:"LEASEHOLD_POSTGRES_URL_FILE" placeholder:"FILE" help:"File that holds the Postgres URL."`
	AdminToken        string `env:"LEASEHOLD_ADMIN_TOKEN" placeholder:"TOKEN" help:"Token that may do anything over REST. Required."`
	AdminTokenFile    string `env:"LEASEHOLD_ADMIN_TOKEN_FILE" placeholder:"FILE" help:"File that holds the admin token."`
	GatewayToken      string `env:"LEASEHOLD_GATEWAY_TOKEN" placeholder:"TOKEN" help:"Token with which gateways fetch snapshots and report usage. Required."`
	GatewayTokenFile  string `env:"LEASEHOLD_GATEWAY_TOKEN_FILE" placeholder:"FILE" help:"File that holds the gateway token."`
	EncryptionKey     string `env:"LEASEHOLD_ENCRYPTION_KEY" placeholder:"HEX" help:"64 hex digits that encrypt passwords in the registry. Required, and the same at every start."`
	EncryptionKeyFile string `env:"LEASEHOLD_ENCRYPTION_KEY_FILE" placeholder:"FILE" help:"File that holds the encryption key."`
}

// read reports all that are missing at once.
func (s tenantdSecrets) read(into *tenantd.Config) error {
	var errs []error
	require := func(flag, value, file, source string) string {
		secret, err := secretfile.Setting{Flag: flag, Value: value, File: file}.Required(source)
		errs = append(errs, err)
		return secret
	}
	const makeToken = "make one with: openssl rand -hex 24"
	into.PostgresURL = require("postgres-url", s.PostgresURL, s.PostgresURLFile, "it is such as postgres://USER:PASSWORD@HOST/DATABASE")
	into.AdminToken = require("admin-token", s.AdminToken, s.AdminTokenFile, makeToken)
	into.GatewayToken = require("gateway-token", s.GatewayToken, s.GatewayTokenFile, makeToken)
	into.EncryptionKey = require("encryption-key", s.EncryptionKey, s.EncryptionKeyFile, "for a new registry, make one with: openssl rand -hex 32")
	return errors.Join(errs...)
}

func (c *tenantdCommand) Run(ctx context.Context) (err error) {
	if err := c.profile(ctx); err != nil {
		return err
	}
	log := c.logger()
	config := tenantd.Config{GatewayURL: c.GatewayURL, Metrics: processMetrics(), Log: log}
	if err := c.read(&config); err != nil {
		return err
	}
	if config.ClusterTLS, err = c.Load(log); err != nil {
		return err
	}
	console, err := c.console(log)
	if err != nil {
		return err
	}
	config.AdminGroup = c.OIDCAdminGroup
	config.Console = func(operations *service.Service, document *huma.OpenAPI) http.Handler {
		return web.New(console, operations, document)
	}
	var serverTLS *tls.Config
	if c.TLSCert != "" || c.TLSKey != "" {
		if serverTLS, err = tlsfiles.Server(c.TLSCert, c.TLSKey, log); err != nil {
			return err
		}
	}
	var listener net.Listener
	if listener, err = listen(ctx, "--listen", c.Listen); err != nil {
		return err
	}
	if serverTLS != nil {
		listener = tls.NewListener(listener, serverTLS)
	}
	if config.Monitoring, err = listenForMetrics(ctx, c.HTTPListen, defaultHTTPListen, log); err != nil {
		return errors.Join(err, listener.Close())
	}
	return tenantd.Run(ctx, listener, config)
}

// listenForMetrics returns no listener if no address was given and the usual one is taken.
// A second tenantd on a machine is of more use without metrics than not running.
func listenForMetrics(ctx context.Context, given, usual string, log *slog.Logger) (net.Listener, error) {
	listener, err := listen(ctx, "--http-listen", cmp.Or(given, usual))
	switch {
	case err == nil:
		return listener, nil
	case given == "":
		log.Warn("this tenantd serves no metrics", "error", err)
		return nil, nil
	}
	return nil, err
}
