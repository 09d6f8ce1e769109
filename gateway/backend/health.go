package backend

import (
	"context"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"example.com/leasehold/gateway/metrics"
	"example.com/leasehold/gateway/resp"
)

const (
	// silence is how long a connection that is owed a reply may hear nothing
	// before its node is in doubt.
	silence = 150 * time.Millisecond
	// probeTimeout is above a node's busy-reply-threshold, after which even one
	// that runs a script answers. So no tenant's script opens the breaker.
	probeTimeout = 1500 * time.Millisecond
	// A node that nobody has asked for in forgetAfter is probed no more.
	forgetAfter = time.Minute
)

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
		h = &health{cluster: c, addr: addr}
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
	h.doubted.Store(true)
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

// ping returns when a node has answered, or has failed to.
func ping(pool *ConnPool, addr string, deadline time.Time) {
	answer := make(listing, 1)
	pool.Post(addr, &Job{Wire: resp.AppendCommand(nil, "PING"), Deadline: deadline, Receiver: answer})
	<-answer
}

// probe asks the node until it answers, nobody wants it any more, or ctx ends.
func (h *health) probe(ctx context.Context, ask func(deadline time.Time)) {
	rest := backoff.NewExponentialBackOff()
	rest.InitialInterval, rest.MaxInterval = 50*time.Millisecond, 400*time.Millisecond
	for began := time.Now(); ; {
		h.mu.Lock()
		cleared := h.cleared
		h.mu.Unlock()
		// The probe's own connection may be one that has just broken, so it gets a second.
		for deadline, tries := time.Now().Add(probeTimeout), 2; tries > 0 && h.doubted.Load() && time.Now().Before(deadline); tries-- {
			h.cluster.probes.Add(1)
			ask(deadline)
			if h.open.Load() {
				break
			}
		}
		unwanted := min(time.Since(began), time.Since(h.cluster.LastRefused(h.addr)))
		// A node that has left the cluster is probed only until its connections are given up.
		gone := h.open.Load() && !h.cluster.Topology().Lists(h.addr)
		if !h.finishProbe(cleared, ctx.Err() == nil && unwanted < forgetAfter && !gone) {
			return
		}
		select {
		case <-ctx.Done():
		case <-time.After(rest.NextBackOff()):
		}
	}
}

// finishProbe opens the breaker if a probe got no answer, and reports whether to probe again. cleared is h.cleared from
// before the probe. If matters is false, nobody needs the node any more, and the breaker is reset.
func (h *health) finishProbe(cleared int, matters bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.probing = h.doubted.Load() && matters
	if !h.probing {
		h.releaseLocked()
		h.doubted.Store(false)
		h.open.Store(false)
		return false
	}
	if h.cleared != cleared {
		return true // it answered, and this is a new doubt
	}
	if !h.open.Swap(true) {
		h.counts.Trips.Add(1)
		h.cluster.log.Warn("a node does not answer, so its commands fail at once", "node", h.addr)
		h.cluster.Refresh("")
	}
	h.releaseLocked()
	return true
}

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
	if h.open.Load() && !slices.Contains(h.cluster.Topology().Primaries, h.addr) {
		h.dropConns()
		h.connsCtx, h.dropConns = context.WithCancel(context.Background())
	}
}
