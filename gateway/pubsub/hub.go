package pubsub

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
)

// Kind is a kind of subscription. Its value follows the tenant's prefix in the
// name of an engine channel.
type Kind string

const (
	// Channels are those of SUBSCRIBE and PUBLISH.
	Channels Kind = "c:"
	// ShardChannels are those of SSUBSCRIBE and SPUBLISH. They are ordinary
	// channels in the engine, so that resharding does not end subscriptions.
	ShardChannels Kind = "s:"
	// Patterns are those of PSUBSCRIBE, and match Channels. The engine cannot count one tenant's patterns, so a
	// subscriber to a pattern also subscribes to a marker channel of this kind, on which nothing is published.
	Patterns Kind = "p:"
	// signals carry each Signal between gateways.
	signals Kind = "g:"
	// redirects carry invalidations to one client, whose ID is the channel's name.
	redirects Kind = "i:"
)

// Hub is one tenant's channels. It is safe for concurrent use.
type Hub struct {
	// SubscribeBarrier holds back the tenant's commands while subscriptions are being made.
	SubscribeBarrier Barrier
	// Events must be set before there is any subscriber.
	Events           EventSource
	eventSubscribers eventSubscribers
	// nameBytes is the memory of all subscriptions on this gateway, which Limits.SubscriptionBytes bounds.
	nameBytes atomic.Int64
	patterns  patternSet
	// listingLock holds a value during a PUBSUB CHANNELS on the node, and during the pause that follows it.
	listingLock chan struct{}

	limits Limits
	prefix string
	// router returns a new router that is signed in as the gateway user.
	router   func() *route.Router
	chosen   atomic.Pointer[chosenNode]
	clusters atomic.Pointer[Clusters]

	mu   sync.Mutex
	sets map[*subscriptionSet]struct{} // It holds the sets that are open.
}

// Clusters are the clusters on which a tenant's messages can be published.
type Clusters struct {
	// Pools has a pool for each cluster, signed in as the gateway user in RESP3. Home is the pool of the cluster on
	// which clients publish.
	Pools []*backend.ConnPool
	Home  *backend.ConnPool
}

// chosenNode caches the result of Hub.node for one topology of the home cluster.
type chosenNode struct {
	view *backend.Topology
	node string
}

// NewHub returns a tenant's hub. SetClusters must be called before the hub is used. The routers that router returns
// must be signed in as the gateway user.
func NewHub(tenant snapshot.TenantID, router func() *route.Router, limits Limits) *Hub {
	h := &Hub{
		limits: limits, prefix: tenant.ChannelPrefix(), router: router,
		listingLock: make(chan struct{}, 1), sets: make(map[*subscriptionSet]struct{}),
	}
	h.patterns.limit = limits.Patterns
	h.patterns.list = func() ([]string, []byte) { return h.list(Patterns, "*") }
	h.patterns.busy = func() bool { return len(h.listingLock) > 0 }
	return h
}

// SetClusters makes subscribers listen on these clusters and no others. It waits briefly for the subscriptions on new
// clusters, so that a migration's switch to them loses no message.
func (h *Hub) SetClusters(clusters *Clusters) {
	const subscribeTimeout = 500 * time.Millisecond
	h.clusters.Store(clusters)
	h.mu.Lock()
	sets := slices.Collect(maps.Keys(h.sets))
	h.mu.Unlock()
	var results []<-chan []byte
	for _, set := range sets {
		results = append(results, set.syncClusters()...)
	}
	deadline := time.Now().Add(subscribeTimeout)
	for _, result := range results {
		await(result, deadline)
	}
}

// engineName returns the name that one of the tenant's channels has on the nodes.
func (h *Hub) engineName(kind Kind, channel string) string { return h.prefix + string(kind) + channel }

func (h *Hub) timeout() time.Duration { return h.router().Timeout() }

// node picks the subscribers' node by rendezvous hashing. The choice changes only when that node leaves or one with a
// higher score joins, and not when slots move.
func (h *Hub) node(view *backend.Topology) string {
	var best string
	var highest uint64
	for _, addr := range view.Primaries {
		if score := xxhash.Sum64String(h.prefix + addr); score >= highest {
			best, highest = addr, score
		}
	}
	return best
}

// Target returns the node on which clients' messages are published: the subscribers' node of the home cluster.
func (h *Hub) Target(keys *route.Map) route.Target {
	view, c := keys.Clusters[keys.Home].Topology(), h.chosen.Load()
	if c == nil || c.view != view {
		c = &chosenNode{view, h.node(view)}
		h.chosen.Store(c)
	}
	return route.Target{Cluster: keys.Home, Node: c.node}
}

// PublishCommand returns the command that publishes a client's message under the engine's name for its channel.
func (h *Hub) PublishCommand(kind Kind, channel, message []byte) []byte {
	return resp.AppendCommand(nil, []byte("PUBLISH"), []byte(h.engineName(kind, string(channel))), message)
}
