package mover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/engine"
)

const (
	// monitorInterval is the time between looks at the nodes. Each look times them all, and
	// asks one for its role, its slots and its keys.
	monitorInterval = 200 * time.Millisecond
	// monitorTimeout is how long a node may take over a look.
	monitorTimeout = 3 * time.Second
)

// subscription is a connection that hears of the changes on one node.
type subscription struct {
	owner  conn
	client valkey.DedicatedClient
}

func (s *subscription) close() {
	if s.client != nil {
		s.client.Close()
	}
	s.owner.close()
}

func (s *Syncer) subscribeToLeaders(ctx context.Context) error {
	if s.Mirrored {
		return nil
	}
	s.subscriptions = make(map[*primary]*subscription)
	for _, p := range s.leaders {
		s.subscriptions[p] = new(subscription)
	}
	return inParallel(s.leaders, func(p *primary) (err error) {
		sub, byChannel, patterns := s.subscriptions[p], map[string]*dbConn{}, []string{}
		for index, number := range p.cluster.Databases {
			channel := "__keyspace@" + decimal(number) + "__"
			byChannel[channel], patterns = p.databases[index], append(patterns, channel+":*")
		}
		sub.owner, err = dial(ctx, p.cluster.moverAccess(0), p.member.Addr)
		if err != nil {
			return err
		}
		sub.client, _ = sub.owner.client.Dedicate()
		sub.client.SetPubSubHooks(valkey.PubSubHooks{OnMessage: func(m valkey.PubSubMessage) {
			channel, name, _ := strings.Cut(m.Channel, ":")
			in := byChannel[channel]
			if key := (keyID{in.database, name}); s.leaderOf(key) == in {
				s.onKeyEvent(key, m.Message)
			}
		}})
		// A flush has no keyspace event. A tracking client hears of it, and here that comes
		// ahead of the events of later writes, which would replace the follower's keys.
		lost := sub.client.SetOnInvalidations(func([]valkey.ValkeyMessage) {
			if err := p.checkNoLoss(s.ctx); err != nil {
				s.fail(err)
			}
		})
		s.running.Go(func() {
			select {
			case err := <-lost:
				s.fail(fmt.Errorf("the subscription on %s was lost: %w", p.member.Addr, cmp.Or(err, valkey.ErrClosing)))
			case <-s.ctx.Done():
			}
		})
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		if err := sub.client.Do(ctx, sub.client.B().ClientTracking().On().Build()).Error(); err != nil {
			return p.admin.wrapError("CLIENT TRACKING", err)
		}
		if err := sub.client.Do(ctx, sub.client.B().Psubscribe().Pattern(patterns...).Build()).Error(); err != nil {
			return p.admin.wrapError("PSUBSCRIBE", err)
		}
		return cmp.Or(p.checkNoLoss(ctx), p.checkNotifications(ctx))
	})
}

// ErrNoNotifications says that a node's keyspace notifications are not all on.
var ErrNoNotifications = errors.New("keyspace notifications are off")

func (p *primary) checkNotifications(ctx context.Context) error {
	reply, err := p.admin.do(ctx, "CONFIG", "GET", engine.NotificationsSetting)
	if err == nil && !engine.Events(fieldsOf(reply)(engine.NotificationsSetting)).Has(engine.KeyspaceChannels+engine.AllChanges) {
		err = fmt.Errorf("%w on %s", ErrNoNotifications, p.member.Addr)
	}
	return err
}

func (s *Syncer) onKeyEvent(key keyID, event string) {
	if s.fenced.Load() {
		// Keys go on expiring, on both sides. A hash whose last field does is deleted.
		if strings.HasSuffix(event, "expired") || event == "evicted" {
			return
		} else if event != "del" {
			s.writtenBehindFence.Store(new(quote(key)))
		}
	}
	if err := s.backlog.markChanged(key); err != nil {
		s.fail(err)
	}
}

// awaitNotifications returns once the backlog has every change that was made before the call.
func (s *Syncer) awaitNotifications(ctx context.Context) error {
	return inParallel(slices.Collect(maps.Values(s.subscriptions)), func(sub *subscription) error { return sub.ping(ctx) })
}

// ping returns once the events that were due to the subscription have been handled, since
// a node answers behind those.
func (s *subscription) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return s.owner.wrapError("PING", s.client.Do(ctx, s.client.B().Ping().Build()).Error())
}

// checkLeaderKeptKeys fails if keys that have just been read may have been lost before that. It
// comes before they are written, since a read can overtake the news of a flush.
func (s *Syncer) checkLeaderKeptKeys(ctx context.Context, keys ...keyID) error {
	err := forEachDatabase(keys, s.leaderOf, func(db *dbConn, _ []int) error { return s.subscriptions[db.primary].ping(ctx) })
	return cmp.Or(s.Err(), err)
}

// monitor sets the pace by the nodes' latency, and fails when one may have lost or
// hidden a change.
func (s *Syncer) monitor(ctx context.Context) error {
	nodes := slices.Concat(s.leaders, s.followers)
	latencies := make(map[*primary]*latency, len(nodes))
	for _, p := range nodes {
		latencies[p] = new(latency)
	}
	for turn := 0; sleep(ctx, monitorInterval); turn++ {
		lookCtx, cancel := context.WithTimeout(ctx, monitorTimeout)
		var slow atomic.Bool
		looked := time.Now()
		err := inParallel(nodes, func(p *primary) error {
			began := time.Now()
			err := p.checkConnection(lookCtx)
			if latencies[p].slow(time.Since(began)) {
				slow.Store(true)
			}
			return err
		})
		if err == nil {
			err = cmp.Or(s.checkNode(lookCtx, nodes[turn%len(nodes)]), s.awaitNotifications(lookCtx))
		}
		if cancel(); err != nil {
			return err
		}
		s.counters.notifiedUpTo.Store(&looked)
		s.pacer.adapt(slow.Load())
		s.backlog.endCooldowns(false)
	}
	return ctx.Err()
}

func (p *primary) checkConnection(ctx context.Context) error {
	id, err := p.admin.integer(ctx, "CLIENT", "ID")
	if err == nil && id != p.adminID {
		err = fmt.Errorf("the connection to %s was lost", p.member.Addr)
	}
	return err
}

// checkNode checks that a node is what it was when the syncer began.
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
