// Package events brings a tenant's keyspace events from its nodes to one gateway.
//
// While a client there wants any, the gateway listens on every primary, as a user that the engine
// confines to the tenant's own databases. It passes on what the tenant itself has done: not the copies
// of a migration, and not the commands by which the gateway does what Valkey has another for.
// Events are lost while a connection is being replaced, as they are to any Valkey subscriber.
package events

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/pubsub"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/gateway/tracking"
	"example.com/leasehold/internal/engine"
)

const (
	// followPatience is how long Follow waits for nodes to have a change of subscriptions.
	followPatience = 500 * time.Millisecond
	// retryRest separates attempts at a node, which may be about to get the user.
	retryRest = 10 * time.Millisecond
	// linger keeps the subscriptions after their last use, so that a client which comes and goes does not have every node dialled each time.
	linger = 2 * time.Second
)

// Options tie a Listener to its tenant.
type Options struct {
	Hub       *pubsub.Hub
	Broadcast *tracking.Broadcast
	// Router returns a new router to the tenant's keys, on the side that serves them.
	Router func() *route.Router
	// Channel is the tenant's snapshot.TenantID.EventsChannel.
	Channel string
	// Spend charges operations for the work of passing events on.
	Spend func(ops int)
}

// Layout is where a tenant's events come from. It never changes.
type Layout struct {
	// Wanted is the policy notify_keyspace_events.
	Wanted engine.Events
	// Leader serves the keys. Follower is nil outside a migration.
	Leader, Follower *route.Map
	// Sources has the engine's number for each of the tenant's databases, by index, on each cluster of
	// both. Its pools are signed in as the user for events, in RESP3.
	Sources map[*backend.ConnPool]map[int]int
}

// Listener is one gateway's subscriptions to one tenant's events. It is safe for concurrent use, but not on a loop.
type Listener struct {
	Options
	layout   atomic.Pointer[Layout]
	expiries *expiries
	delivery *delivery
	watchers sync.WaitGroup

	mu      sync.Mutex
	holds   int
	streams map[origin]*stream
	// stopWatching is nil unless goroutines are following the clusters' topologies.
	stopWatching context.CancelFunc
}

// origin is a primary.
type origin struct {
	pool *backend.ConnPool
	node string
}

// New returns a listener that has no sources yet.
func New(options Options) *Listener {
	l := &Listener{Options: options, delivery: newDelivery(options), streams: make(map[origin]*stream)}
	l.expiries = newExpiries(options.Router, l.delivery)
	l.layout.Store(new(Layout))
	return l
}

// Follow changes the layout. It waits a moment for the nodes, so that no event is lost in a database that is new.
func (l *Listener) Follow(next *Layout) {
	last := l.layout.Swap(next)
	if !next.Wanted.Has(engine.AllChanges) {
		l.Broadcast.Withdraw()
	}
	l.mu.Lock()
	l.restartLocked()
	l.mu.Unlock()
	if last.Wanted != next.Wanted || last.Leader != next.Leader || !maps.EqualFunc(last.Sources, next.Sources, maps.Equal) {
		l.Await(time.Now().Add(followPatience))
	}
	// Each node has now answered behind the events that the last layout is to judge.
	for _, s := range l.current() {
		s.follow(next)
	}
}

// Hold has the listener listen until release is called.
func (l *Listener) Hold() (release func()) {
	change := func(by int) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.holds += by
		if l.holds == 0 || l.holds == by {
			l.restartLocked()
		}
	}
	change(1)
	return sync.OnceFunc(func() { time.AfterFunc(linger, func() { change(-1) }) })
}

// Await returns once every node that is up has the layout's subscriptions, or at the deadline.
func (l *Listener) Await(deadline time.Time) {
	layout, timeout := l.layout.Load(), time.After(time.Until(deadline))
	for left := slices.DeleteFunc(l.current(), func(s *stream) bool { return s.has(layout) }); len(left) > 0; {
		results := make([]<-chan []byte, len(left))
		for i, s := range left {
			results[i] = s.subscription.Change(s.Subscriptions())
		}
		var failed []*stream
		for i, s := range left {
			select {
			case failure := <-results[i]:
				if failure == nil {
					s.confirm(layout)
				} else if !s.pool.Cluster().Refuses(s.node) {
					failed = append(failed, s)
				}
			case <-s.closed:
			case <-timeout:
				return
			}
		}
		left = failed
		if len(left) > 0 {
			time.Sleep(retryRest)
		}
	}
}

// Close ends the subscriptions for good.
func (l *Listener) Close() {
	l.Follow(new(Layout))
	l.watchers.Wait()
	l.delivery.close()
	l.expiries.job.Close()
}

func (l *Listener) current() []*stream {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.streams))
}

// restartLocked follows a change of the layout, or of whether anyone wants events.
func (l *Listener) restartLocked() {
	if l.stopWatching != nil {
		l.stopWatching()
		l.stopWatching = nil
	}
	sources := l.layout.Load().Sources
	if l.holds > 0 && len(sources) > 0 {
		var ctx context.Context
		ctx, l.stopWatching = context.WithCancel(context.Background())
		for pool := range sources {
			view := pool.Cluster().Topology()
			l.watchers.Go(func() { l.watch(ctx, pool.Cluster(), view) })
		}
	}
	l.connectLocked()
}

func (l *Listener) watch(ctx context.Context, cluster *backend.Cluster, view *backend.Topology) {
	for {
		select {
		case <-view.Outdated():
		case <-ctx.Done():
			return
		}
		view = cluster.Topology()
		l.mu.Lock()
		l.connectLocked()
		l.mu.Unlock()
	}
}

// connectLocked leaves a stream for each primary, if anyone wants events, and no other.
func (l *Listener) connectLocked() {
	layout, wanted := l.layout.Load(), make(map[origin]bool)
	for pool := range layout.Sources {
		for _, node := range pool.Cluster().Topology().Primaries {
			wanted[origin{pool, node}] = l.holds > 0
		}
	}
	// These go first, since a primary that has become a replica repeats its successor's events.
	for from, s := range l.streams {
		if !wanted[from] {
			s.close()
			delete(l.streams, from)
		}
	}
	for from := range wanted {
		if wanted[from] && l.streams[from] == nil {
			l.streams[from] = l.newStream(from, layout)
		}
	}
}
