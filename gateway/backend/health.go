package backend

import (
	"context"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/metrics"
)

// silence is how long a connection that is owed a reply may hear nothing
// before its node is in doubt.
const silence = 150 * time.Millisecond

// health is a gateway's opinion of one node, for all its tenants.
//
// Traffic can only put a node in doubt, since a tenant's own deadlines and slow
// commands say little about it. The node is then probed. Any reply to anyone
// clears it, and a probe that ends without one opens the breaker. Jobs then fail
// at once, and probes go on until a reply closes it.
type health struct {
	cluster *Cluster
	addr    string
	// These change under mu, and are read without it.
	doubted, open atomic.Bool
	// lastRefused is when a job last met the open breaker, in nanoseconds since 1970.
	lastRefused atomic.Int64
	// recovered is what Cluster.Recovered returns, or nil.
	recovered atomic.Pointer[time.Time]
	counts    metrics.Node
	moves     moves

	mu      sync.Mutex
	probing bool
	// cleared counts the times that a reply has ended a doubt.
	cleared int
	// doubtedAt is when the latest doubt began.
	doubtedAt time.Time
	// sharedConns are the node's shared connections that are open, apart from the probes' own.
	sharedConns map[*Conn]struct{}
	// connsCtx ends when dropConns is called, which closes the node's present connections.
	connsCtx  context.Context
	dropConns context.CancelFunc
}

func (c *Cluster) health(addr string) *health {
	c.mu.Lock()
	defer c.mu.Unlock()
	healths := *c.healths.Load()
	h := healths[addr]
	if h == nil {
		h = &health{cluster: c, addr: addr, sharedConns: map[*Conn]struct{}{}}
		h.connsCtx, h.dropConns = context.WithCancel(context.Background())
		healths = maps.Clone(healths)
		healths[addr] = h
		c.healths.Store(&healths)
	}
	return h
}

// Down reports whether a node's breaker is open.
func (c *Cluster) Down(addr string) bool {
	h := (*c.healths.Load())[addr]
	return h != nil && h.open.Load()
}

// Refuses is Down for a caller that has a job for the node, and so keeps its probes going.
func (c *Cluster) Refuses(addr string) bool {
	h := (*c.healths.Load())[addr]
	return h != nil && !h.admits()
}

// LastRefused returns when Refuses last reported true of a node. Probes end forgetAfter that.
func (c *Cluster) LastRefused(addr string) time.Time {
	return time.Unix(0, c.health(addr).lastRefused.Load())
}

// Recovered returns when a node last answered again after its breaker had opened, or took
// over from a primary that was silent. That is the zero time if it has done neither.
func (c *Cluster) Recovered(addr string) time.Time {
	if h := (*c.healths.Load())[addr]; h != nil {
		if at := h.recovered.Load(); at != nil {
			return *at
		}
	}
	return time.Time{}
}

// DownPrimaries returns the number of primaries whose breaker is open.
func (c *Cluster) DownPrimaries() (n int) {
	for _, addr := range c.Topology().Primaries {
		if c.Down(addr) {
			n++
		}
	}
	return n
}

// Doubtful reports whether any primary is silent or down.
func (c *Cluster) Doubtful() bool {
	healths := *c.healths.Load()
	return slices.ContainsFunc(c.Topology().Primaries, func(addr string) bool {
		return healths[addr] != nil && healths[addr].doubted.Load()
	})
}

// Probes returns the number of probes so far.
func (c *Cluster) Probes() int64 { return c.probes.Load() }

// Nodes gives what has been counted of each node that the cluster lists, and that has been used.
func (c *Cluster) Nodes() iter.Seq2[string, *metrics.Node] {
	return func(yield func(string, *metrics.Node) bool) {
		view := c.Topology()
		for addr, h := range *c.healths.Load() {
			if view.Lists(addr) && !yield(addr, &h.counts) {
				return
			}
		}
	}
}

// Retried counts a command that is tried again after a node failed it.
func (c *Cluster) Retried(addr string) {
	if h := (*c.healths.Load())[addr]; h != nil {
		h.counts.Retries.Add(1)
	}
}

// Refused counts a command that was not given to a node, since Refuses said so.
func (c *Cluster) Refused(addr string) { c.health(addr).failed(Unreachable) }

// failed counts a job's failure, where that says something of the node.
func (h *health) failed(why Failure) {
	switch why {
	case Unreachable:
		h.counts.Unreachable.Add(1)
	case NoReply:
		h.counts.NoReply.Add(1)
	case Lost:
		h.counts.Lost.Add(1)
	}
}

// admits reports whether a job may be sent.
func (h *health) admits() bool {
	if !h.open.Load() {
		return true
	}
	h.lastRefused.Store(time.Now().UnixNano())
	return false
}

// heard says that the node has answered something.
func (h *health) heard() {
	if !h.doubted.Load() {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.cleared++
	h.doubted.Store(false)
	if h.open.Load() {
		h.recovered.Store(new(time.Now()))
		h.open.Store(false)
		h.cluster.log.Info("a node answers again", "node", h.addr)
	}
}

func (h *health) doubt() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.doubted.Swap(true) {
		h.doubtedAt = time.Now()
	}
	if !h.probing {
		pool := h.cluster.controlPool.Load()
		h.probing = pool.start(func() { h.probe(pool.ctx, func(deadline time.Time) { ping(pool, h.addr, deadline) }) })
	}
}

// connections returns a context that ends when those open now are given up.
func (h *health) connections() context.Context {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.connsCtx
}

func (h *health) isPrimary() bool { return slices.Contains(h.cluster.Topology().Primaries, h.addr) }

// replaced says that the node has stopped being a primary.
func (h *health) replaced() {
	h.doubt()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.releaseLocked()
}

// releaseLocked hangs up on a node that is down and has been replaced. A command
// that is blocked there would otherwise wait for ever.
func (h *health) releaseLocked() {
	if h.open.Load() && !h.isPrimary() {
		h.dropConns()
		h.connsCtx, h.dropConns = context.WithCancel(context.Background())
	}
}
