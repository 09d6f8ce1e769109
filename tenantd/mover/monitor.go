package mover

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// monitorInterval is the time between the monitor's rounds.
	monitorInterval = 200 * time.Millisecond
	// monitorTimeout is how long the nodes may take over one round.
	monitorTimeout = 3 * time.Second
)

// monitor adapts the pacer to the nodes' latency, and ends cooldowns. It fails as soon as a node may have lost
// keys or hidden a change. Each round times every node, and checks one of them in full.
func (s *Syncer) monitor(ctx context.Context) error {
	nodes := slices.Concat(s.leaders, s.followers)
	latencies := make(map[*primary]*latency, len(nodes))
	for _, p := range nodes {
		latencies[p] = new(latency)
	}
	for round := 0; sleep(ctx, monitorInterval); round++ {
		roundCtx, cancel := context.WithTimeout(ctx, monitorTimeout)
		began := time.Now()
		slow, err := timeNodes(roundCtx, nodes, latencies)
		if err == nil {
			err = cmp.Or(s.checkNode(roundCtx, nodes[round%len(nodes)]), s.awaitNotifications(roundCtx))
		}
		cancel()
		if err != nil {
			return err
		}
		s.counters.notifiedUpTo.Store(&began)
		s.pacer.adapt(slow)
		s.backlog.endCooldowns(false)
	}
	return ctx.Err()
}

// timeNodes checks the connection to every node, and reports whether any of them has become slow.
func timeNodes(ctx context.Context, nodes []*primary, latencies map[*primary]*latency) (bool, error) {
	var slow atomic.Bool
	err := inParallel(nodes, func(p *primary) error {
		began := time.Now()
		err := p.checkConnection(ctx)
		if latencies[p].slow(time.Since(began)) {
			slow.Store(true)
		}
		return err
	})
	return slow.Load(), err
}

// checkConnection fails if the admin connection has been lost, even if it has been made again since.
func (p *primary) checkConnection(ctx context.Context) error {
	id, err := p.admin.integer(ctx, "CLIENT", "ID")
	if err == nil && id != p.adminID {
		err = fmt.Errorf("the connection to %s was lost", p.member.Addr)
	}
	return err
}

// checkNode fails if a node has lost keys, has turned notifications off, or has another role or other slots
// than when the mover connected.
func (s *Syncer) checkNode(ctx context.Context, p *primary) error {
	if err := p.checkNoLoss(ctx); err != nil {
		return err
	}
	if !s.Mirrored && slices.Contains(s.leaders, p) {
		if err := p.checkNotifications(ctx); err != nil {
			return err
		}
	}
	return p.cluster.checkTopology(ctx, p.admin, p.member)
}
