package backend

import (
	"context"
	"crypto/tls"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
)

const (
	// refreshEvery is the mean time between reads of the topology while nothing has asked for one.
	refreshEvery = 5 * time.Second
	// failoverEvery is used instead while a primary is down. It is always used under Sentinel, where a primary that has
	// been replaced goes on accepting writes for a while.
	failoverEvery = 200 * time.Millisecond
	// Each read is followed by a pause of pauseFactor times its own length, up to maxPause, which bounds the cost on a
	// large cluster. A read that failed is followed by maxPause.
	pauseFactor = 10
	maxPause    = 200 * time.Millisecond
)

// Cluster follows the topology of one registered cluster.
type Cluster struct {
	log         *slog.Logger
	group       *loop.Group
	tls         func() *tls.Config
	config      atomic.Pointer[snapshot.Cluster]
	labels      atomic.Pointer[map[string]snapshot.NodeLabel]
	topology    atomic.Pointer[Topology]
	listed      atomic.Pointer[[]engine.Node] // listed is the nodes from the latest read.
	controlPool atomic.Pointer[ConnPool]      // controlPool is for probes and queries, as the gateway user.
	open        atomic.Int64
	probes      atomic.Int64
	shared      atomic.Bool

	// wanted holds at most one request to refresh, with the node to ask.
	wanted chan string
	// askLast, if not nil, is the node that the next read asks last.
	askLast atomic.Pointer[string]
	// nextRead is closed when the next read to begin has ended.
	nextRead atomic.Pointer[chan struct{}]
	ctx      context.Context // ends at Close
	cancel   context.CancelFunc
	running  sync.WaitGroup

	mu sync.Mutex
	// kills has, for each node, the latest attempt to kill a script.
	kills map[string]*scriptKill
	// healths is replaced under mu, and read without it. It keeps the nodes that have left the cluster, because
	// connections keep a pointer to their node's health and must all share one if the node returns.
	healths atomic.Pointer[map[string]*health]
}

// NewCluster starts following a cluster. It uses tlsConfig where the cluster
// asks for TLS. Its own connections are on the group's home loop.
func NewCluster(config snapshot.Cluster, group *loop.Group, tlsConfig func() *tls.Config, log *slog.Logger) *Cluster {
	ctx, cancel := context.WithCancel(context.Background())
	c := &Cluster{
		log: log.With("cluster", config.Name), tls: tlsConfig, group: group,
		wanted: make(chan string, 1), ctx: ctx, cancel: cancel,
		kills: make(map[string]*scriptKill),
	}
	c.healths.Store(&map[string]*health{})
	c.Update(config)
	c.topology.Store(NewTopology(nil))
	c.listed.Store(new([]engine.Node))
	c.nextRead.Store(new(make(chan struct{})))
	c.running.Go(func() { c.follow(ctx) })
	return c
}

// Config returns the cluster's entry in the snapshot.
func (c *Cluster) Config() *snapshot.Cluster { return c.config.Load() }

// Update replaces the entry, for new connections.
func (c *Cluster) Update(config snapshot.Cluster) {
	labels := make(map[string]snapshot.NodeLabel, len(config.Nodes))
	for _, label := range config.Nodes {
		labels[label.Addr] = label
	}
	c.labels.Store(&labels)
	if old := c.config.Swap(&config); old != nil && old.Gateway == config.Gateway {
		return
	}
	if old := c.controlPool.Swap(NewConnPool(c, c.group, Profile{User: config.Gateway, Version: resp.V2, MaxReply: maxListing, probing: true})); old != nil {
		old.Close()
	}
}

// Label returns where a node runs, as far as that is known.
func (c *Cluster) Label(addr string) snapshot.NodeLabel {
	label := (*c.labels.Load())[addr]
	label.Addr = addr
	return label
}

// Topology returns the latest view, which is empty until a node has answered.
func (c *Cluster) Topology() *Topology { return c.topology.Load() }

// Connections returns the number of connections that all pools have open.
func (c *Cluster) Connections() int64 { return c.open.Load() }

// Refresh has the topology read again soon, from the node at hint if the
// cluster lists it. It does not wait, and requests made together are one.
func (c *Cluster) Refresh(hint string) {
	select {
	case c.wanted <- hint:
	default:
	}
}

// RefreshWithout is Refresh from another node than addr, which has stopped serving.
// One that is cut off from its peers still answers, and never hears that it was replaced.
func (c *Cluster) RefreshWithout(addr string) {
	c.askLast.Store(&addr)
	c.Refresh("")
}

// Recheck is Refresh, and returns a channel that is closed once a read that began after the call has ended. It is for
// commands that no node redirects.
func (c *Cluster) Recheck(hint string) <-chan struct{} {
	done := *c.nextRead.Load()
	c.Refresh(hint)
	return done
}

// Close stops following the cluster.
func (c *Cluster) Close() {
	c.cancel()
	c.running.Wait()
	c.controlPool.Load().Close()
}

func (c *Cluster) access() engine.Access {
	config := c.Config()
	access := engine.Access{User: config.Gateway, Hostnames: config.Hostnames}
	if config.TLS {
		access.TLS = c.tls
	}
	return access
}

func (c *Cluster) connectionFailed(addr string, err error) {
	c.log.Warn("connection to a node failed", "node", addr, "error", err)
	c.Refresh("")
}

func (c *Cluster) follow(ctx context.Context) {
	reader := topologyReader{cluster: c}
	defer reader.close()
	for hint := ""; ; {
		next, began := make(chan struct{}), time.Now()
		done := c.nextRead.Swap(&next)
		view, err := reader.read(ctx, hint)
		pause, period := min(pauseFactor*time.Since(began), maxPause), refreshEvery/2+rand.N(refreshEvery)
		if err == nil {
			c.adopt(view)
			if c.DownPrimaries() > 0 || c.Config().Sentinel != nil {
				period = failoverEvery/2 + rand.N(failoverEvery)
			}
		} else {
			pause, period = maxPause, 0
			if ctx.Err() == nil {
				c.log.Warn("cannot read the topology", "error", err)
			}
		}
		close(*done)
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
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
		for _, addr := range view.Primaries {
			if !slices.Contains(old.Primaries, addr) && c.Doubtful() {
				c.health(addr).recovered.Store(new(time.Now()))
			}
		}
		c.topology.Store(view)
		old.outdate()
		for _, addr := range old.Primaries {
			if !slices.Contains(view.Primaries, addr) {
				c.health(addr).replaced()
			}
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		maps.DeleteFunc(c.kills, func(addr string, _ *scriptKill) bool { return !view.Lists(addr) })
	}
}

// Shared reports whether more than one tenant has keys on the cluster.
func (c *Cluster) Shared() bool { return c.shared.Load() }

// SetShared sets what Shared reports.
func (c *Cluster) SetShared(shared bool) { c.shared.Store(shared) }
