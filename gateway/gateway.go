// Package gateway is the data plane: it serves tenants over RESP from the latest
// snapshot, and needs tenantd only to hear of changes.
package gateway

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"example.com/leasehold/gateway/metrics"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/gateway/tenant"
)

const (
	// acceptPause follows a failed accept, as when descriptors have run out.
	acceptPause = 50 * time.Millisecond
	// warnEvery spaces out the log lines of a failure that lasts.
	warnEvery         = 10 * time.Second
	httpHeaderTimeout = 10 * time.Second
)

// Config is what a gateway needs to run.
type Config struct {
	// Clients is where tenants connect, and HTTP where metrics and health are
	// served. Run closes both.
	Clients *net.TCPListener
	HTTP    net.Listener
	// Tenantds are tried in turn for snapshots, with Token.
	Tenantds []*url.URL
	Token    string
	// TLS is for clients, and nil for plain TCP. ClusterTLS is for the clusters
	// that ask for it.
	TLS        *tls.Config
	ClusterTLS func() *tls.Config

	SessionLimits session.Limits
	TenantLimits  tenant.Limits
	Log           *slog.Logger
}

// Run serves until ctx ends, and returns when every connection is closed.
func Run(ctx context.Context, config Config) error {
	id := rand.Text()
	registry := prometheus.NewRegistry()
	counts := metrics.New(registry)
	directory := tenant.NewDirectory(tenant.Options{
		Gateway: id, Limits: config.TenantLimits, ClusterTLS: config.ClusterTLS, Metrics: counts, Log: config.Log,
	})
	defer directory.Close()
	registry.MustRegister(directory.Collector(), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	sessions := session.NewServer(session.Options{
		Directory: directory, Limits: config.SessionLimits, TLS: config.TLS, Metrics: counts, Log: config.Log,
	})
	web := &http.Server{Handler: routes(registry, directory), ReadHeaderTimeout: httpHeaderTimeout}
	config.Log.Info("gateway is listening", "clients", config.Clients.Addr(), "http", config.HTTP.Addr(), "tls", config.TLS != nil, "id", id)

	group, ctx := errgroup.WithContext(ctx)
	feed := feed{tenantds: config.Tenantds, token: config.Token, gateway: id, log: config.Log}
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { feed.follow(ctx, directory.Apply) })
	running.Go(func() { feed.report(ctx, directory.Usage) })
	running.Go(func() { directory.Arbitrate(ctx) })
	running.Go(func() { accept(ctx, config.Clients, sessions, config.Log) })
	group.Go(func() error {
		if err := web.Serve(config.HTTP); !errors.Is(err, http.ErrServerClosed) {
			return fmt.Errorf("serve HTTP: %w", err)
		}
		return nil
	})
	group.Go(func() error {
		<-ctx.Done()
		return errors.Join(config.Clients.Close(), web.Close())
	})
	return group.Wait()
}

func accept(ctx context.Context, listener *net.TCPListener, sessions *session.Server, log *slog.Logger) {
	var running sync.WaitGroup
	defer running.Wait()
	warn := rate.Sometimes{Interval: warnEvery}
	for {
		conn, err := listener.AcceptTCP()
		switch {
		case err == nil:
			running.Go(func() { sessions.Serve(ctx, conn) })
		case errors.Is(err, net.ErrClosed):
			return
		default:
			warn.Do(func() { log.Error("cannot accept a connection", "error", err) })
			time.Sleep(acceptPause)
		}
	}
}

func routes(registry *prometheus.Registry, directory *tenant.Directory) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !directory.Ready() {
			http.Error(w, "no snapshot from tenantd yet", http.StatusServiceUnavailable)
		}
	})
	return mux
}
