// Package pubsub gives a tenant its own channels on servers whose channels are
// global, by prefixing their names.
//
// On each of a tenant's clusters, every gateway picks the same node for the
// tenant's subscribers, and each subscriber has its own connection to it. So the
// engine's counts are the tenant's, across gateways, and a gateway that dies
// leaves nothing behind. Clients publish on the home cluster; the others carry
// only what scripts publish. During a migration subscribers listen on both sides.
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
	// Patterns match Channels. The engine cannot count one tenant's patterns, so
	// each is also a channel of this kind, on which nothing is published.
	Patterns Kind = "p:"
	// signals are between gateways.
	signals Kind = "g:"
	// redirects carry invalidations to one client, whose ID is the channel's name.
	redirects Kind = "i:"
)

// Hub is one tenant's channels. It is safe for concurrent use.
type Hub struct {
	// Joining holds back the tenant's commands while subscriptions are being made.
	Joining Barrier
	// Events must be set before there is any subscriber.
	Events    EventSource
	onEvents  eventSubscribers
	nameBytes atomic.Int64
	patterns  patternSet
	// listing is full during a listing, and during the rest that follows it.
	listing chan struct{}

	limits Limits
	prefix string
	// router returns a router as the gateway user.
	router    func() *route.Router
	chosen    atomic.Pointer[choice]
	listening atomic.Pointer[Clusters]

	mu   sync.Mutex
	sets map[*subscriptionSet]struct{} // those that have subscriptions
}

// Clusters are the clusters on which a tenant's messages can be published.
type Clusters struct {
	// Pools are signed in as the gateway user, in RESP3. Home is the one of them
	// on which clients publish.
	Pools []*backend.ConnPool
	Home  *backend.ConnPool
}

// choice is the tenant's node in one view of the home cluster.
type choice struct {
	view *backend.Topology
	node string
}

// NewHub returns a tenant's hub, which needs a call of Follow. The routers that router
// returns must be signed in as the gateway user.
func NewHub(tenant snapshot.TenantID, router func() *route.Router, limits Limits) *Hub {
	h := &Hub{
		limits: limits, prefix: tenant.ChannelPrefix(), router: router,
		listing: make(chan struct{}, 1), sets: make(map[*subscriptionSet]struct{}),
	}
	h.patterns.limit = limits.Patterns
	h.patterns.list = func() ([]string, []byte) { return h.list(Patterns, "*") }
	h.patterns.busy = func() bool { return len(h.listing) > 0 }
	return h
}

// Follow has subscribers listen on these clusters and no others. It waits a
// moment for those that are new, so that a switch to them loses no message.
func (h *Hub) Follow(listening *Clusters) {
	const patience = 500 * time.Millisecond
	h.listening.Store(listening)
	h.mu.Lock()
	sets := slices.Collect(maps.Keys(h.sets))
	h.mu.Unlock()
	var results []<-chan []byte
	for _, m := range sets {
		results = append(results, m.followClusters()...)
	}
	deadline := time.Now().Add(patience)
	for _, result := range results {
		await(result, deadline)
	}
}

func (h *Hub) name(kind Kind, channel string) string { return h.prefix + string(kind) + channel }

func (h *Hub) timeout() time.Duration { return h.router().Timeout() }

// node picks the tenant's node by rendezvous hashing, so that it changes only
// when that node leaves or a better one joins, and not when slots move.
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

// Target returns where clients' messages are published, on a placement.
func (h *Hub) Target(keys *route.Map) route.Target {
	view, c := keys.Clusters[keys.Home].Topology(), h.chosen.Load()
	if c == nil || c.view != view {
		c = &choice{view, h.node(view)}
		h.chosen.Store(c)
	}
	return route.Target{Cluster: keys.Home, Node: c.node}
}

// Publish returns the command that publishes a message.
func (h *Hub) Publish(kind Kind, channel, message []byte) []byte {
	return resp.AppendCommand(nil, []byte("PUBLISH"), []byte(h.name(kind, string(channel))), message)
}
