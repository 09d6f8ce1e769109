// Package lending shares out the memory of a node that no tenant's quota is using.
//
// Each borrower's meter posts a bid in a hash on the node: what it has borrowed there, and the hits that each
// further step of memory would bring it. Every gateway reads the bids together with the node's own figure for
// its memory, and works out the same division. As owners write, there is less to divide, and the borrowers that
// are then over their part are told to evict. None of this needs tenantd, or any one gateway.
//
// Eviction can be slower than an owner's writes. So every write to such a node first reserves its bytes, and
// waits if the node is nearly full, until borrowers have made room.
package lending

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
)

// linger is how long a cluster is watched after its last borrower has gone, whose keys may not all be deleted yet.
const linger = 5 * time.Minute

// Options tie Nodes to a gateway.
type Options struct {
	// Gateway tells this process from other gateways.
	Gateway string
	Loops   *loop.Set
	// Recall returns what has a tenant's memory read again at once, or nil for a tenant that the gateway does not have.
	Recall func(snapshot.TenantID) func()
	// Borrowers returns the tenants that may borrow on a cluster.
	Borrowers func(cluster string) []snapshot.TenantID
	Log       *slog.Logger
}

// Nodes are the primaries of the clusters that lend, as one gateway sees them. Follow is for one goroutine.
type Nodes struct {
	Options
	watches map[*backend.Cluster]*watch

	// all is replaced under mu, and read without it.
	mu  sync.Mutex
	all atomic.Pointer[map[address]*Node]
}

type address struct {
	cluster *backend.Cluster
	addr    string
}

// watch keeps a Node for each primary of one cluster.
type watch struct {
	stop    context.CancelFunc
	stopped chan struct{}
	// stopTimer ends the watch. It is nil while the cluster lends.
	stopTimer *time.Timer
}

// New returns Nodes that has none yet.
func New(options Options) *Nodes {
	s := &Nodes{Options: options, watches: make(map[*backend.Cluster]*watch)}
	s.all.Store(&map[address]*Node{})
	return s
}

// Any reports whether any node lends.
func (s *Nodes) Any() bool { return len(*s.all.Load()) > 0 }

// Find returns a primary, or nil if its cluster does not lend.
func (s *Nodes) Find(cluster *backend.Cluster, addr string) *Node {
	return (*s.all.Load())[address{cluster, addr}]
}

// Follow watches those of a snapshot's clusters that lend. With none, it ends all work.
func (s *Nodes) Follow(clusters map[string]*backend.Cluster) {
	for cluster, w := range s.watches {
		gone, lends := clusters[cluster.Config().Name] != cluster, cluster.Config().Lends
		lapsed := w.stopTimer != nil && (lends || gone) && !w.stopTimer.Stop()
		switch {
		case gone || lapsed:
			w.stop()
			<-w.stopped
			delete(s.watches, cluster)
		case lends:
			w.stopTimer = nil
		case w.stopTimer == nil:
			w.stopTimer = time.AfterFunc(linger, w.stop)
		}
	}
	for _, cluster := range clusters {
		if cluster.Config().Lends && s.watches[cluster] == nil {
			s.watches[cluster] = s.watch(cluster)
		}
	}
}

func (s *Nodes) watch(cluster *backend.Cluster) *watch {
	ctx, stop := context.WithCancel(context.Background())
	w, group := &watch{stop: stop, stopped: make(chan struct{})}, s.Loops.NewGroup()
	pool := backend.NewConnPool(cluster, group, backend.Profile{
		Version: resp.V2, User: cluster.Config().Gateway, Database: snapshot.LedgerDatabase, MaxReply: maxReply,
	})
	keys := route.MapOf(cluster)
	newRouter := func() *route.Router {
		router := route.NewRouter(keys, []*backend.ConnPool{pool}, route.Settings{Task: group.NewTask(), Version: resp.V2, MaxReply: maxReply})
		router.Follow(&snapshot.Policy{TimeoutMS: pollTimeout.Milliseconds()})
		return router
	}
	view := cluster.Topology()
	s.setPrimaries(cluster, view.Primaries, newRouter)
	go func() {
		defer close(w.stopped)
		for ctx.Err() == nil {
			select {
			case <-view.Outdated():
				view = cluster.Topology()
				s.setPrimaries(cluster, view.Primaries, newRouter)
			case <-ctx.Done():
			}
		}
		pool.Close() // It goes first, so that no look waits for a silent node.
		s.setPrimaries(cluster, nil, nil)
	}()
	return w
}

// setPrimaries leaves a Node for each of a cluster's primaries, and no other.
func (s *Nodes) setPrimaries(cluster *backend.Cluster, primaries []string, newRouter func() *route.Router) {
	var gone []*Node
	s.mu.Lock()
	all := maps.Clone(*s.all.Load())
	for at, n := range all {
		if at.cluster == cluster && !slices.Contains(primaries, at.addr) {
			gone = append(gone, n)
			delete(all, at)
		}
	}
	for _, addr := range primaries {
		if at := (address{cluster, addr}); all[at] == nil {
			all[at] = newNode(s.Options, at, newRouter)
		}
	}
	s.all.Store(&all)
	s.mu.Unlock()
	for _, n := range gone {
		n.close()
	}
}
