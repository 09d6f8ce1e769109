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
)

// pingJob returns a probe, and the channel that gets its outcome.
func pingJob(deadline time.Time) (*Job, listing) {
	answer := make(listing, 1)
	return &Job{Wire: resp.AppendCommand(nil, "PING"), Deadline: deadline, Receiver: answer}, answer
}

// ping returns when a node has answered, or has failed to.
func ping(pool *ConnPool, addr string, deadline time.Time) {
	job, answer := pingJob(deadline)
	pool.Post(addr, job)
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
		time.AfterFunc(silence, h.pingOnSharedConn)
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

// pingOnSharedConn probes a node that is still in doubt on one of the connections that are open already, chosen at
// random. A node may serve those while the probe's own connection cannot be made, as when its certificate has expired.
func (h *health) pingOnSharedConn() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.doubted.Load() || !h.isPrimary() {
		return
	}
	for c := range h.sharedConns {
		c.loop.Post(c.pingIfIdle)
		return
	}
}

// pingIfIdle sends a PING even where the breaker is open. A connection that is owed a reply needs none. Nobody waits
// for the outcome, and the deadline is a late one, since a connection that misses a deadline is closed with its jobs.
func (c *Conn) pingIfIdle() {
	if s := c.stream; s != nil && c.hasRoom(s) && c.oldest() == nil {
		job, _ := pingJob(c.loop.Now().Add(idleAfter))
		c.watchDeadline(job.Deadline)
		pending := c.sent.Add()
		pending.set(job, c.loop.Now())
		c.write(s, pending, job.Wire)
		c.flushLater()
	}
}
