package backend

import (
	"context"
	"crypto/tls"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
)

const (
	// refreshEvery is the mean time between looks at a topology that nothing
	// has put in doubt.
	refreshEvery = 5 * time.Second
	// refreshGap is the least time between two looks, and failedGap that after
	// one that failed.
	refreshGap = 20 * time.Millisecond
	failedGap  = 200 * time.Millisecond
	// warnEvery spaces out the log lines of an outage.
	warnEvery = 5 * time.Second
)

// Cluster follows the topology of one registered cluster.
type Cluster struct {
	log      *slog.Logger
	tls      func() *tls.Config
	changed  func(*Cluster)
	config   atomic.Pointer[snapshot.Cluster]
	topology atomic.Pointer[Topology]
	open     atomic.Int64
	warn     rate.Sometimes

	// wanted holds at most one request to refresh, with the node to ask.
	wanted  chan string
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// NewCluster starts following a cluster. It uses tlsConfig where the cluster
// asks for TLS, and calls changed after each change of topology.
func NewCluster(config snapshot.Cluster, tlsConfig func() *tls.Config, changed func(*Cluster), log *slog.Logger) *Cluster {
	ctx, cancel := context.WithCancel(context.Background())
	c := &Cluster{
		log: log.With("cluster", config.Name), tls: tlsConfig, changed: changed,
		warn: rate.Sometimes{Interval: warnEvery}, wanted: make(chan string, 1), cancel: cancel,
	}
	c.config.Store(&config)
	c.topology.Store(newTopology(nil))
	c.running.Go(func() { c.follow(ctx) })
	return c
}

// Config returns the cluster's entry in the snapshot.
func (c *Cluster) Config() *snapshot.Cluster { return c.config.Load() }

// Update replaces the entry, for new connections.
func (c *Cluster) Update(config snapshot.Cluster) { c.config.Store(&config) }

// Topology returns the latest view, which is empty until a node has answered.
func (c *Cluster) Topology() *Topology { return c.topology.Load() }

// Connections returns the number of connections that all links have open.
func (c *Cluster) Connections() int64 { return c.open.Load() }

// Refresh has the topology read again soon, from the node at hint if the
// cluster lists it. It does not wait, and requests made together are one.
func (c *Cluster) Refresh(hint string) {
	select {
	case c.wanted <- hint:
	default:
	}
}

// Close stops following the cluster.
func (c *Cluster) Close() {
	c.cancel()
	c.running.Wait()
}

func (c *Cluster) access() engine.Access {
	config := c.Config()
	access := engine.Access{User: config.Gateway}
	if config.TLS {
		access.TLS = c.tls
	}
	return access
}

func (c *Cluster) connectionFailed(addr string, err error) {
	c.warn.Do(func() { c.log.Warn("connection to a node failed", "node", addr, "error", err) })
	c.Refresh("")
}

func (c *Cluster) follow(ctx context.Context) {
	survey := surveyor{cluster: c}
	defer survey.close()
	for hint := ""; ; {
		gap, period := refreshGap, refreshEvery/2+rand.N(refreshEvery)
		if view, err := survey.look(ctx, hint); err == nil {
			c.adopt(view)
		} else if gap, period = failedGap, 0; ctx.Err() == nil {
			c.warn.Do(func() { c.log.Warn("cannot read the topology", "error", err) })
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(gap):
		}
		select {
		case <-ctx.Done():
			return
		case hint = <-c.wanted:
		case <-time.After(period):
			hint = ""
		}
	}
}

func (c *Cluster) adopt(view *Topology) {
	if old := c.Topology(); !view.equal(old) {
		c.topology.Store(view)
		close(old.outdated)
		c.changed(c)
	}
}
