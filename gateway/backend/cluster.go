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
	// refreshEvery is the mean time between looks at a topology that nothing
	// has put in doubt.
	refreshEvery = 5 * time.Second
	// failoverEvery takes its place while a primary is down, and always under
	// Sentinel, where a primary that has been replaced takes writes for a while yet.
	failoverEvery = 200 * time.Millisecond
	// A look is followed by a rest of restFactor times its own length, which
	// bounds its cost on a cluster of any size, up to maxRest. One that failed
	// is followed by maxRest.
	restFactor = 10
	maxRest    = 200 * time.Millisecond
)

// Cluster follows the topology of one registered cluster.
type Cluster struct {
	log      *slog.Logger
	group    *loop.Group
	tls      func() *tls.Config
	config   atomic.Pointer[snapshot.Cluster]
	labels   atomic.Pointer[map[string]snapshot.NodeLabel]
	topology atomic.Pointer[Topology]
	listed   atomic.Pointer[[]engine.Node] // the nodes as the latest look gave them
	asking   atomic.Pointer[ConnPool]      // as the gateway user
	open     atomic.Int64
	probes   atomic.Int64
	shared   atomic.Bool

	// wanted holds at most one request to refresh, with the node to ask.
	wanted chan string
	// shunned, if not nil, is the node that the next look asks last.
	shunned atomic.Pointer[string]
	// nextLook is closed at the end of the next look to begin.
	nextLook atomic.Pointer[chan struct{}]
	ctx      context.Context // ends at Close
	cancel   context.CancelFunc
	running  sync.WaitGroup

	mu sync.Mutex
	// killings has, for each node, the latest attempt to kill a script.
	killings map[string]*killing
	// healths is replaced under mu, and read without it. It keeps nodes that have
	// left, because connections keep their node's, and all must have the same if it returns.
	healths atomic.Pointer[map[string]*health]
}

// NewCluster starts following a cluster. It uses tlsConfig where the cluster
// asks for TLS. Its own connections are on the group's home loop.
func NewCluster(config snapshot.Cluster, group *loop.Group, tlsConfig func() *tls.Config, log *slog.Logger) *Cluster {
	ctx, cancel := context.WithCancel(context.Background())
	c := &Cluster{
		log: log.With("cluster", config.Name), tls: tlsConfig, group: group,
		wanted: make(chan string, 1), ctx: ctx, cancel: cancel,
		killings: make(map[string]*killing),
	}
	c.healths.Store(&map[string]*health{})
	c.Update(config)
	c.topology.Store(NewTopology(nil))
	c.listed.Store(new([]engine.Node))
	c.nextLook.Store(new(make(chan struct{})))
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
	if old := c.asking.Swap(NewConnPool(c, c.group, Profile{User: config.Gateway, Version: resp.V2, MaxReply: maxListing, probing: true})); old != nil {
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
	c.shunned.Store(&addr)
	c.Refresh("")
}

// Recheck is Refresh, and returns a channel that is closed once a look that
// began after the call has ended. It is for commands that no node redirects.
func (c *Cluster) Recheck(hint string) <-chan struct{} {
	looked := *c.nextLook.Load()
	c.Refresh(hint)
	return looked
}

// Close stops following the cluster.
func (c *Cluster) Close() {
	c.cancel()
	c.running.Wait()
	c.asking.Load().Close()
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
	survey := surveyor{cluster: c}
	defer survey.close()
	for hint := ""; ; {
		next, began := make(chan struct{}), time.Now()
		looked := c.nextLook.Swap(&next)
		view, err := survey.look(ctx, hint)
		rest, period := min(restFactor*time.Since(began), maxRest), refreshEvery/2+rand.N(refreshEvery)
		if err == nil {
			if c.adopt(view); c.DownPrimaries() > 0 || c.Config().Sentinel != nil {
				period = failoverEvery/2 + rand.N(failoverEvery)
			}
		} else if rest, period = maxRest, 0; ctx.Err() == nil {
			c.log.Warn("cannot read the topology", "error", err)
		}
		close(*looked)
		select {
		case <-ctx.Done():
			return
		case <-time.After(rest):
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
		maps.DeleteFunc(c.killings, func(addr string, _ *killing) bool { return !view.Lists(addr) })
	}
}

// Shared reports whether more than one tenant has keys on the cluster.
func (c *Cluster) Shared() bool { return c.shared.Load() }

// SetShared sets what Shared reports.
func (c *Cluster) SetShared(shared bool) { c.shared.Store(shared) }
