// Package tenantd is the control plane. It keeps the registry, provisions the
// clusters, migrates tenants, and serves the REST API and the snapshot feed. Any
// number can run on one registry.
package tenantd

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/danielgtaylor/huma/v2"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"example.com/leasehold/internal/logging"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/feed"
	"example.com/leasehold/tenantd/metrics"
	"example.com/leasehold/tenantd/migrate"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/rest"
	"example.com/leasehold/tenantd/service"
	"example.com/leasehold/tenantd/store"
)

const (
	minTokenLength = 16
	// shutdownGrace is how long requests in flight get to finish.
	shutdownGrace = time.Second
)

// Config is how a tenantd is set up.
type Config struct {
	PostgresURL              string
	AdminToken, GatewayToken string
	// EncryptionKey is 64 hex digits.
	EncryptionKey string
	// AdminGroup is the identity provider's group whose people are admins, or empty.
	AdminGroup string
	// GatewayURL is where applications connect, such as redis://cache.example.com:6380.
	GatewayURL string
	// Console, unless nil, makes the web console.
	Console func(*service.Service, *huma.OpenAPI) http.Handler
	// ClusterTLS returns the settings for a connection to a cluster that uses
	// TLS. If it is nil, the system's authorities are trusted.
	ClusterTLS func() *tls.Config
	// Metrics gets tenantd's own. If it is nil, there are no others.
	Metrics *prometheus.Registry
	// Monitoring, unless nil, serves the metrics and health checks. Run closes it.
	Monitoring net.Listener
	Log        *slog.Logger

	// The rest is for tests, and zero otherwise.
	Interval, NodeWait, FeedHold time.Duration
	Hook                         provision.Hook
}

func (c Config) check() error {
	switch {
	case c.PostgresURL == "":
		return errors.New("the Postgres URL is empty")
	case len(c.AdminToken) < minTokenLength:
		return fmt.Errorf("the admin token must have at least %d characters; make one with: openssl rand -hex 24", minTokenLength)
	case len(c.GatewayToken) < minTokenLength:
		return fmt.Errorf("the gateway token must have at least %d characters; make one with: openssl rand -hex 24", minTokenLength)
	case strings.ContainsFunc(c.AdminToken+c.GatewayToken, unicode.IsControl):
		return errors.New("the admin token and the gateway token must each be one line, with no control characters")
	case c.AdminToken == c.GatewayToken:
		return errors.New("the admin token and the gateway token must differ")
	}
	return nil
}

// Run serves on listener until ctx ends, and closes it.
func Run(ctx context.Context, listener net.Listener, config Config) error {
	defer func() { _ = listener.Close() }()
	if config.Monitoring != nil {
		defer func() { _ = config.Monitoring.Close() }()
	}
	err := run(ctx, listener, config)
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil // stopped while starting
	}
	return err
}

func run(ctx context.Context, listener net.Listener, config Config) error {
	// A secret that came from a file often ends in a newline, which no header can carry.
	for _, secret := range []*string{&config.PostgresURL, &config.AdminToken, &config.GatewayToken, &config.EncryptionKey} {
		*secret = strings.TrimSpace(*secret)
	}
	key, err := auth.ParseKey(config.EncryptionKey)
	gatewayURL, errURL := check.ParseGatewayURL(config.GatewayURL)
	if errURL != nil {
		errURL = fmt.Errorf("the gateway URL %w", errURL)
	}
	if err := errors.Join(config.check(), err, errURL); err != nil {
		return err
	}
	if config.ClusterTLS == nil {
		config.ClusterTLS = func() *tls.Config { return &tls.Config{MinVersion: tls.VersionTLS12} }
	}
	log := config.Log
	registry, err := store.Open(ctx, config.PostgresURL, log)
	if err != nil {
		return err
	}
	defer registry.Close()
	keyring, err := provision.OpenKeyring(ctx, registry, key, config.ClusterTLS)
	if err != nil {
		return err
	}
	exported := cmp.Or(config.Metrics, prometheus.NewRegistry())
	snapshots, err := feed.Open(ctx, registry, keyring, gatewayURL.String(), cmp.Or(config.FeedHold, snapshot.FeedHold), exported, log)
	if err != nil {
		return err
	}
	provisioner := provision.New(provision.Config{
		Store: registry, Keyring: keyring, AwaitGateways: snapshots.AwaitGateways,
		Interval: config.Interval, Hook: config.Hook, Metrics: exported, Log: log,
	})
	operations := service.New(service.Config{
		Store: registry, Keyring: keyring, Provisioner: provisioner, Feed: snapshots, AdminToken: auth.NewToken(config.AdminToken),
		AdminGroup: config.AdminGroup, GatewayURL: gatewayURL, NodeWait: config.NodeWait, Hook: config.Hook, Log: log,
	})
	exported.MustRegister(metrics.Collector(operations, log))
	routes := rest.Config{
		Service: operations, Feed: snapshots, GatewayToken: auth.NewToken(config.GatewayToken),
		Ready:   registry.CheckWritable,
		Metrics: exported, Log: log,
	}
	if config.Console != nil {
		routes.Console = func(document *huma.OpenAPI) http.Handler { return config.Console(operations, document) }
	}

	var background sync.WaitGroup
	defer background.Wait()
	// Provisioning outlasts ctx, since requests in flight wait for it.
	workCtx, stopWork := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWork()
	feedCtx, stopFeed := context.WithCancel(ctx)
	defer stopFeed()
	background.Go(func() { provisioner.Run(workCtx) })
	background.Go(func() {
		migrate.Run(workCtx, migrate.Config{
			Store: registry, Keyring: keyring, AwaitGateways: snapshots.AwaitGateways, Interval: provisioner.Interval, Hook: config.Hook, Log: log,
		})
	})
	background.Go(func() { snapshots.Run(feedCtx) })
	background.Go(func() { keepTidy(workCtx, registry, tidyIntervals*provisioner.Interval, log) })

	servers, serveCtx := errgroup.WithContext(ctx)
	log.Info("tenantd is serving", "addr", listener.Addr().String())
	servers.Go(func() error { return serve(serveCtx, listener, rest.New(routes), log) })
	if config.Monitoring != nil {
		log.Info("metrics are served", "addr", config.Monitoring.Addr().String())
		servers.Go(func() error { return serve(serveCtx, config.Monitoring, rest.Monitoring(routes), log) })
	}
	return servers.Wait()
}

func serve(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      2 * time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		ErrorLog:          logging.HTTPErrors(log),
	}
	defer func() { _ = server.Close() }()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serve HTTP: %w", err)
	case <-ctx.Done():
	}
	graceCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	_ = server.Shutdown(graceCtx) // Close ends whatever outlasts the grace
	if err := <-failed; !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve HTTP: %w", err)
	}
	return nil
}
