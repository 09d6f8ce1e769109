package mover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/engine"
)

// subscription is a connection that receives one primary's keyspace notifications.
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

// subscribeToLeaders subscribes on each of the leader's primaries. A mirrored follower needs no notifications.
func (s *Syncer) subscribeToLeaders(ctx context.Context) error {
	if s.Mirrored {
		return nil
	}
	s.subscriptions = make(map[*primary]*subscription)
	for _, p := range s.leaders {
		s.subscriptions[p] = new(subscription)
	}
	return inParallel(s.leaders, func(p *primary) error { return s.subscribeTo(ctx, p, s.subscriptions[p]) })
}

// subscribeTo opens sub, and has it report the changes to the tenant's moving keys on one primary.
func (s *Syncer) subscribeTo(ctx context.Context, p *primary, sub *subscription) (err error) {
	byChannel := map[string]*dbConn{}
	var patterns []string
	for index, number := range p.cluster.Databases {
		channel := "__keyspace@" + decimal(number) + "__"
		byChannel[channel] = p.databases[index]
		patterns = append(patterns, channel+":*")
	}
	sub.owner, err = dial(ctx, p.cluster.moverAccess(0), p.member.Addr)
	if err != nil {
		return err
	}
	sub.client, _ = sub.owner.client.Dedicate()
	sub.client.SetPubSubHooks(valkey.PubSubHooks{OnMessage: func(m valkey.PubSubMessage) {
		channel, name, _ := strings.Cut(m.Channel, ":")
		db := byChannel[channel]
		if key := (keyID{db.database, name}); s.leaderOf(key) == db {
			s.onKeyEvent(key, m.Message)
		}
	}})
	// A flush sends no keyspace notification, but it does send an invalidation to tracking clients. On this
	// connection the invalidation arrives before the notifications of later writes, so the syncer stops before
	// those can overwrite the follower's keys.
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

// onKeyEvent adds a key to the backlog after a notification.
func (s *Syncer) onKeyEvent(key keyID, event string) {
	if s.fenced.Load() {
		switch {
		case strings.HasSuffix(event, "expired"), event == "evicted":
			return // The node did this itself, and keys expire on the follower too.
		case event == "del":
			// This need not be a client's: a node also sends it when a hash's last field expires.
		default:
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

// ping returns once the notifications of all earlier writes have been handled, since the node's reply follows
// them on the connection.
func (s *subscription) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return s.owner.wrapError("PING", s.client.Do(ctx, s.client.B().Ping().Build()).Error())
}

// checkLeaderKeptKeys fails if the leader may have been flushed before keys were read from it. It must be
// called between reading keys and writing them. The read uses another connection than the subscription, so it
// can see an empty database before the syncer has heard of the flush.
func (s *Syncer) checkLeaderKeptKeys(ctx context.Context, keys ...keyID) error {
	err := forEachDatabase(keys, s.leaderOf, func(db *dbConn, _ []int) error { return s.subscriptions[db.primary].ping(ctx) })
	return cmp.Or(s.Err(), err)
}
