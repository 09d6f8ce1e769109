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
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"

	"example.com/leasehold/gateway/connection"
	"example.com/leasehold/gateway/handler"
	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/metrics"
	"example.com/leasehold/gateway/session"
	"example.com/leasehold/gateway/tenant"
	"example.com/leasehold/internal/logging"
)

const httpHeaderTimeout = 10 * time.Second

// Config is what a gateway needs to run.
type Config struct {
	// Clients is where tenants connect, and HTTP where metrics and health are
	// served. Run closes both.
	Clients *net.TCPListener
	HTTP    net.Listener
	// Tenantds are tried in turn for snapshots, with Token and through Transport.
	Transport http.RoundTripper
	Tenantds  []*url.URL
	Token     string
	// Pool names the pool whose tenants the gateway serves.
	Pool string
	// Zone is where the gateway runs, or empty.
	Zone string
	// StateDir holds the last snapshot.
	StateDir string
	// Grace is how long stopping may take.
	Grace time.Duration
	// TLS is for clients, and nil for plain TCP. ClusterTLS is for the clusters
	// that ask for it.
	TLS        *tls.Config
	ClusterTLS func() *tls.Config

	SessionLimits session.Limits
	TenantLimits  tenant.Limits
	// Metrics gets the gateway's own, and is served.
	Metrics *prometheus.Registry
	Log     *slog.Logger
}

// Run serves until stop ends, then drains, and returns when every connection is closed.
func Run(stop context.Context, config Config) (err error) {
	// Each loop keeps one of Go's processors, so one more is added for everything else.
	cores := runtime.GOMAXPROCS(0)
	runtime.GOMAXPROCS(cores + 1)
	defer runtime.GOMAXPROCS(cores)
	loops, err := loop.Start(cores)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, loops.Close()) }()

	id := rand.Text()
	counts := metrics.New(config.Metrics)
	host, _ := os.Hostname() // it is only shown
	feed := feed{
		client: &http.Client{Transport: config.Transport}, tenantds: config.Tenantds, token: config.Token,
		startTimeout: startTimeout, gateway: id, pool: config.Pool, name: host + " " + config.Clients.Addr().String(),
		saved: newSavedSnapshot(config.StateDir, config.Token, config.Pool, counts.SnapshotSaved, config.Log), metrics: counts, log: config.Log,
	}
	directory := tenant.NewDirectory(tenant.Options{
		Gateway: id, Zone: config.Zone, Limits: config.TenantLimits, Loops: loops, ClusterTLS: config.ClusterTLS, Change: feed.change, Metrics: counts, Log: config.Log,
	})
	feed.overdue = directory.Overdue()
	// A session ends only once its commands are answered, which closing the directory hastens.
	var serving sync.WaitGroup
	defer serving.Wait()
	defer directory.Close()
	config.Metrics.MustRegister(directory.Collector())
	sessions := session.NewCommon(session.Options{Directory: directory, Limits: config.SessionLimits, Metrics: counts})
	clients := connection.NewServer(connection.Options{
		Group: loops.NewGroup(), TLS: config.TLS, HandshakeTimeout: config.SessionLimits.SignInTimeout, Log: config.Log,
		NewHandler: func(conn *connection.Conn) connection.Handler { return handler.New(sessions.New(conn)) },
		Closed:     func(why connection.Reason) { counts.Closed.WithLabelValues(string(why)).Inc() },
	})
	web := &http.Server{Handler: routes(stop, config.Metrics, directory), ReadHeaderTimeout: httpHeaderTimeout, ErrorLog: logging.HTTPErrors(config.Log)}
	config.Log.Info("gateway is listening", "clients", config.Clients.Addr().String(), "http", config.HTTP.Addr().String(), "tls", config.TLS != nil, "loops", cores, "id", id)

	// Quotas and revocations must go on working while connections drain.
	ctx, cancel := context.WithCancel(context.WithoutCancel(stop))
	defer cancel()
	group, stop := errgroup.WithContext(stop)
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { feed.follow(ctx, directory.Apply) })
	running.Go(func() { feed.report(ctx, directory.Usage) })
	running.Go(func() { feed.sendHeartbeats(ctx, stop, directory) })
	running.Go(func() { releaseIdleMemory(ctx) })
	serving.Go(func() { clients.Serve(ctx, config.Clients) })
	group.Go(func() error {
		if err := web.Serve(config.HTTP); !errors.Is(err, http.ErrServerClosed) {
			return fmt.Errorf("serve HTTP: %w", err)
		}
		return nil
	})
	group.Go(func() error {
		<-stop.Done()
		config.Log.Info("draining", "connections", clients.Connections(), "grace", config.Grace.String())
		drain(clients, config.Grace)
		cancel()
		return errors.Join(config.Clients.Close(), web.Close())
	})
	return group.Wait()
}

// drain returns when no client is left, or grace has passed. Clients are still
// accepted meanwhile, since a load balancer takes time to see that it should stop.
func drain(clients *connection.Server, grace time.Duration) {
	const lookEvery = 10 * time.Millisecond
	clients.Drain(grace*3/4, grace/8)
	for end := time.Now().Add(grace); clients.Connections() > 0 && time.Now().Before(end); {
		time.Sleep(lookEvery)
	}
}

func routes(stop context.Context, registry *prometheus.Registry, directory *tenant.Directory) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if stop.Err() != nil {
			http.Error(w, "draining", http.StatusServiceUnavailable)
		} else if !directory.Ready() {
			http.Error(w, "no snapshot from tenantd yet", http.StatusServiceUnavailable)
		}
	})
	return mux
}
