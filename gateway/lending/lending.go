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

// linger is how long a cluster is still watched after its last borrower has gone, since that borrower's keys may
// not all be deleted yet.
const linger = 5 * time.Minute

// Options tie Nodes to a gateway.
type Options struct {
	// Gateway tells this process from other gateways.
	Gateway string
	Loops   *loop.Set
	// Recall returns the function that has a tenant's memory measured at once, or nil if the gateway does not have
	// the tenant.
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
	// stopTimer ends the watch after linger. It is nil while the cluster lends.
	stopTimer *time.Timer
}

// New returns an empty set of nodes.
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

// Follow watches those of a snapshot's clusters that lend. With no clusters, it stops all watches.
func (s *Nodes) Follow(clusters map[string]*backend.Cluster) {
	for cluster, w := range s.watches {
		gone, lends := clusters[cluster.Config().Name] != cluster, cluster.Config().Lends
		stopped := w.stopTimer != nil && (lends || gone) && !w.stopTimer.Stop()
		switch {
		case gone || stopped:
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
		pool.Close() // This comes first, so that no poll waits for a silent node.
		s.setPrimaries(cluster, nil, nil)
	}()
	return w
}

// setPrimaries keeps a Node for each of a cluster's primaries, and closes the cluster's other Nodes.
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
