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
	// subscribeTimeout is how long SetLayout waits for the nodes to confirm a change of subscriptions.
	subscribeTimeout = 500 * time.Millisecond
	// retryPause separates attempts on a node. One may fail only because tenantd has yet to create the user there.
	retryPause = 10 * time.Millisecond
	// linger is how long the streams stay open after their last use, so that a client that comes and goes does not
	// cause every node to be dialled each time.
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
	// Spend charges the tenant's rate quota for the work of delivering events.
	Spend func(ops int)
}

// Layout says where a tenant's events come from, and which it wants. A Layout never changes.
type Layout struct {
	// Wanted is the policy notify_keyspace_events.
	Wanted engine.Events
	// Leader is the side that serves the keys. Follower is the other side of a migration, and nil outside one.
	Leader, Follower *route.Map
	// Sources has a pool for each cluster of both sides, signed in as the user for events in RESP3. Each pool's map
	// takes the index of one of the tenant's databases to the engine's number for it on that cluster.
	Sources map[*backend.ConnPool]map[int]int
}

// Listener is one gateway's subscriptions to one tenant's events. It is safe for concurrent use. Its methods can block,
// so they must not be called on a loop.
type Listener struct {
	Options
	layout   atomic.Pointer[Layout]
	expiries *expiryChecker
	delivery *deliveryQueue
	watchers sync.WaitGroup

	mu sync.Mutex
	// users counts the calls of Retain that are not yet released.
	users   int
	streams map[primary]*stream
	// stopWatching is nil unless goroutines are following the clusters' topologies.
	stopWatching context.CancelFunc
}

// primary identifies a node that a stream listens to.
type primary struct {
	pool *backend.ConnPool
	node string
}

// New returns a listener that has no sources yet.
func New(options Options) *Listener {
	l := &Listener{Options: options, delivery: newDeliveryQueue(options), streams: make(map[primary]*stream)}
	l.expiries = newExpiryChecker(options.Router, l.delivery)
	l.layout.Store(new(Layout))
	return l
}

// SetLayout changes the layout. It waits briefly for the nodes' subscriptions, so that no event in a new database is
// lost.
func (l *Listener) SetLayout(next *Layout) {
	last := l.layout.Swap(next)
	if !next.Wanted.Has(engine.AllChanges) {
		l.Broadcast.Disable()
	}
	l.mu.Lock()
	l.restartLocked()
	l.mu.Unlock()
	if last.Wanted != next.Wanted || last.Leader != next.Leader || !maps.EqualFunc(last.Sources, next.Sources, maps.Equal) {
		l.Await(time.Now().Add(subscribeTimeout))
	}
	// Each node's confirmation came after its earlier events, so those have been filtered by the old layout. Only now
	// may the streams take the new serving side.
	for _, s := range l.currentStreams() {
		s.setServing(next)
	}
}

// Retain makes the listener listen until linger after release is called.
func (l *Listener) Retain() (release func()) {
	change := func(by int) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.users += by
		if l.users == 0 || l.users == by {
			l.restartLocked()
		}
	}
	change(1)
	return sync.OnceFunc(func() { time.AfterFunc(linger, func() { change(-1) }) })
}

// Await returns once every node that is up has the layout's subscriptions, or at the deadline.
func (l *Listener) Await(deadline time.Time) {
	layout, timeout := l.layout.Load(), time.After(time.Until(deadline))
	for left := slices.DeleteFunc(l.currentStreams(), func(s *stream) bool { return s.hasConfirmed(layout) }); len(left) > 0; {
		results := make([]<-chan []byte, len(left))
		for i, s := range left {
			results[i] = s.subscription.Change(s.SubscribeCommands())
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
			time.Sleep(retryPause)
		}
	}
}

// Close ends the subscriptions for good.
func (l *Listener) Close() {
	l.SetLayout(new(Layout))
	l.watchers.Wait()
	l.delivery.close()
	l.expiries.job.Close()
}

func (l *Listener) currentStreams() []*stream {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.streams))
}

// restartLocked restarts the topology watchers and brings the streams up to date. It is called when the layout changes,
// and when the first user comes or the last one goes.
func (l *Listener) restartLocked() {
	if l.stopWatching != nil {
		l.stopWatching()
		l.stopWatching = nil
	}
	sources := l.layout.Load().Sources
	if l.users > 0 && len(sources) > 0 {
		var ctx context.Context
		ctx, l.stopWatching = context.WithCancel(context.Background())
		for pool := range sources {
			view := pool.Cluster().Topology()
			l.watchers.Go(func() { l.watchTopology(ctx, pool.Cluster(), view) })
		}
	}
	l.syncStreamsLocked()
}

// watchTopology brings the streams up to date after each change of a cluster's topology, until ctx ends.
func (l *Listener) watchTopology(ctx context.Context, cluster *backend.Cluster, view *backend.Topology) {
	for {
		select {
		case <-view.Outdated():
		case <-ctx.Done():
			return
		}
		view = cluster.Topology()
		l.mu.Lock()
		l.syncStreamsLocked()
		l.mu.Unlock()
	}
}

// syncStreamsLocked opens and closes streams so that there is one for each primary while the listener has users, and
// none otherwise.
func (l *Listener) syncStreamsLocked() {
	layout, wanted := l.layout.Load(), make(map[primary]bool)
	for pool := range layout.Sources {
		for _, node := range pool.Cluster().Topology().Primaries {
			wanted[primary{pool, node}] = l.users > 0
		}
	}
	// Old streams are closed first, because a primary that has become a replica repeats its successor's events.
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
