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
	// lookEvery is the time between looks at the nodes. Each look times them all, and
	// asks one for its role, its slots and its keys.
	lookEvery = 200 * time.Millisecond
	// silenceLimit is how long a node may take over a look.
	silenceLimit = 3 * time.Second
)

// subscription is a connection that hears of the changes on one node.
type subscription struct {
	owner  peer
	client valkey.DedicatedClient
}

func (s *subscription) close() {
	if s.client != nil {
		s.client.Close()
	}
	s.owner.close()
}

func (l *Leg) subscribe(ctx context.Context) error {
	if l.Mirrored {
		return nil
	}
	l.subscriptions = make(map[*primary]*subscription)
	for _, n := range l.leaders {
		l.subscriptions[n] = new(subscription)
	}
	return each(l.leaders, func(n *primary) (err error) {
		s, byChannel, patterns := l.subscriptions[n], map[string]*node{}, []string{}
		for index, number := range n.cluster.Databases {
			channel := "__keyspace@" + decimal(number) + "__"
			byChannel[channel], patterns = n.databases[index], append(patterns, channel+":*")
		}
		s.owner, err = dial(ctx, n.cluster.moverAccess(0), n.member.Addr)
		if err != nil {
			return err
		}
		s.client, _ = s.owner.client.Dedicate()
		s.client.SetPubSubHooks(valkey.PubSubHooks{OnMessage: func(m valkey.PubSubMessage) {
			channel, name, _ := strings.Cut(m.Channel, ":")
			in := byChannel[channel]
			if key := (keyID{in.database, name}); l.leaderOf(key) == in {
				l.heard(key, m.Message)
			}
		}})
		// A flush has no keyspace event. A tracking client hears of it, and here that comes
		// ahead of the events of later writes, which would replace the follower's keys.
		lost := s.client.SetOnInvalidations(func([]valkey.ValkeyMessage) {
			if err := n.confirmKeys(l.ctx); err != nil {
				l.fail(err)
			}
		})
		l.running.Go(func() {
			select {
			case err := <-lost:
				l.fail(fmt.Errorf("the subscription on %s was lost: %w", n.member.Addr, cmp.Or(err, valkey.ErrClosing)))
			case <-l.ctx.Done():
			}
		})
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		if err := s.client.Do(ctx, s.client.B().ClientTracking().On().Build()).Error(); err != nil {
			return n.admin.describe("CLIENT TRACKING", err)
		}
		if err := s.client.Do(ctx, s.client.B().Psubscribe().Pattern(patterns...).Build()).Error(); err != nil {
			return n.admin.describe("PSUBSCRIBE", err)
		}
		return cmp.Or(n.confirmKeys(ctx), n.confirmNotifications(ctx))
	})
}

// ErrNoNotifications says that a node's keyspace notifications are not all on.
var ErrNoNotifications = errors.New("keyspace notifications are off")

func (n *primary) confirmNotifications(ctx context.Context) error {
	reply, err := n.admin.do(ctx, "CONFIG", "GET", engine.NotificationsSetting)
	if err == nil && !engine.Events(fieldsOf(reply)(engine.NotificationsSetting)).Has(engine.KeyspaceChannels+engine.AllChanges) {
		err = fmt.Errorf("%w on %s", ErrNoNotifications, n.member.Addr)
	}
	return err
}

func (l *Leg) heard(key keyID, event string) {
	if l.sealed.Load() {
		// Keys go on expiring, on both sides. A hash whose last field does is deleted.
		if strings.HasSuffix(event, "expired") || event == "evicted" {
			return
		} else if event != "del" {
			l.intruder.Store(new(quote(key)))
		}
	}
	if err := l.backlog.mark(key); err != nil {
		l.fail(err)
	}
}

// catchUp returns once the backlog has every change that was made before the call.
func (l *Leg) catchUp(ctx context.Context) error {
	return each(slices.Collect(maps.Values(l.subscriptions)), func(s *subscription) error { return s.ping(ctx) })
}

// ping returns once the events that were due to the subscription have been handled, since
// a node answers behind those.
func (s *subscription) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return s.owner.describe("PING", s.client.Do(ctx, s.client.B().Ping().Build()).Error())
}

// confirmRead fails if keys that have just been read may have been lost before that. It
// comes before they are written, since a read can overtake the news of a flush.
func (l *Leg) confirmRead(ctx context.Context, keys ...keyID) error {
	err := eachNode(keys, l.leaderOf, func(n *node, _ []int) error { return l.subscriptions[n.primary].ping(ctx) })
	return cmp.Or(l.Err(), err)
}

// monitor sets the pace by the nodes' latency, and fails when one may have lost or
// hidden a change.
func (l *Leg) monitor(ctx context.Context) error {
	nodes := slices.Concat(l.leaders, l.followers)
	latencies := make(map[*primary]*latency, len(nodes))
	for _, n := range nodes {
		latencies[n] = new(latency)
	}
	for turn := 0; sleep(ctx, lookEvery); turn++ {
		lookCtx, cancel := context.WithTimeout(ctx, silenceLimit)
		var slow atomic.Bool
		looked := time.Now()
		err := each(nodes, func(n *primary) error {
			began := time.Now()
			err := n.confirmConnection(lookCtx)
			if latencies[n].slow(time.Since(began)) {
				slow.Store(true)
			}
			return err
		})
		if err == nil {
			err = cmp.Or(l.confirm(lookCtx, nodes[turn%len(nodes)]), l.catchUp(lookCtx))
		}
		if cancel(); err != nil {
			return err
		}
		l.tally.heardUpTo.Store(&looked)
		l.pace.heed(slow.Load())
		l.backlog.rouse(false)
	}
	return ctx.Err()
}

func (n *primary) confirmConnection(ctx context.Context) error {
	id, err := n.admin.integer(ctx, "CLIENT", "ID")
	if err == nil && id != n.adminID {
		err = fmt.Errorf("the connection to %s was lost", n.member.Addr)
	}
	return err
}

// confirm checks that a node is what it was when the leg began.
func (l *Leg) confirm(ctx context.Context, n *primary) error {
	if err := n.confirmKeys(ctx); err != nil {
		return err
	}
	if !l.Mirrored && slices.Contains(l.leaders, n) {
		if err := n.confirmNotifications(ctx); err != nil {
			return err
		}
	}
	return n.cluster.confirm(ctx, n.admin, n.member)
}
