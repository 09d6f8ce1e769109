package backend

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"

	"example.com/leasehold/gateway/resp"
)

const (
	// probeTimeout is above a node's busy-reply-threshold, after which even one
	// that runs a script answers. So no tenant's script opens the breaker.
	probeTimeout = 1500 * time.Millisecond
	// A node that nobody has asked for in forgetAfter is probed no more.
	forgetAfter = time.Minute
	// maxSharedPings is how many open connections a probe tries. It is more than one, since any of them may be stuck.
	maxSharedPings = 8
)

var pingCommand = resp.AppendCommand(nil, "PING")

// ping returns when a node has answered, or has failed to.
func ping(pool *ConnPool, addr string, deadline time.Time) {
	answer := make(listing, 1)
	pool.Post(addr, &Job{Wire: pingCommand, Deadline: deadline, Receiver: answer})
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
		// Tenants' connections are tried after a delay, because the probe's own connection usually gets an answer first.
		time.AfterFunc(silence, h.pingOnSharedConns)
		// The probe's own connection may be one that has just broken, so it is tried twice.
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

// finishProbe opens the breaker if a probe got no answer and none can still be expected. It reports whether to probe
// again. cleared is h.cleared from before the probe. If matters is false, nobody needs the node any more, and the
// breaker is reset.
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
	// A primary's open connections get the whole of probeTimeout to answer. A replica's do not, since reads can go elsewhere.
	if len(h.sharedConns) > 0 && h.isPrimary() && time.Since(h.doubtedAt) < probeTimeout {
		return true
	}
	if !h.open.Swap(true) {
		h.counts.Trips.Add(1)
		h.cluster.log.Warn("a node does not answer, so its commands fail at once", "node", h.addr)
		h.cluster.Refresh("")
	}
	h.releaseLocked()
	return true
}

// connOpened and connClosed keep sharedConns up to date.
func (h *health) connOpened(c *Conn) {
	if c.dedicated == nil && !c.pool.profile.probing {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.sharedConns[c] = struct{}{}
	}
}

func (h *health) connClosed(c *Conn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.sharedConns, c)
}

// pingOnSharedConns probes a primary that is still in doubt on some of the connections that are open already. A node
// may serve those while the probe's own connection cannot be made, as when its certificate has expired.
func (h *health) pingOnSharedConns() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.doubted.Load() || !h.isPrimary() {
		return
	}
	asked := 0
	for c := range h.sharedConns {
		c.loop.Post(c.pingIfIdle)
		asked++
		if asked == maxSharedPings {
			return
		}
	}
}

// pingIfIdle writes a PING, even where the breaker is open, unless the connection is owed a reply already. The PING is
// not a job, so it has no deadline, and the connection still counts as idle.
func (c *Conn) pingIfIdle() {
	if s := c.stream; s != nil && c.hasRoom(s) && c.oldest() == nil && !s.pinged {
		s.pinged = true
		s.socket.Append(pingCommand)
		c.Flush()
	}
}
