// Package ledgertest starts a home cluster for tests that need a tenant's ledger but no gateway.
package ledgertest

import (
	"log/slog"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/loop/looptest"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
)

const maxReply = 1 << 26

// Home is a standalone node, and a pool of connections to its database 0.
type Home struct {
	Node  *devstack.Node
	Keys  *route.Map
	Pool  *backend.ConnPool
	group *loop.Group
}

// Start returns a home cluster that is stopped when the test ends.
func Start(t *testing.T) *Home {
	deployment, group := devtest.Cluster(t, devstack.ClusterOptions{Kind: snapshot.KindStandalone}), looptest.Group(t)
	config := snapshot.Cluster{Kind: snapshot.KindStandalone, Addrs: deployment.Addrs(), Gateway: deployment.Admin}
	cluster := backend.NewCluster(config, group, nil, slog.New(slog.DiscardHandler))
	t.Cleanup(cluster.Close)
	pool := backend.NewConnPool(cluster, group, backend.Profile{Version: resp.V2, User: deployment.Admin, MaxReply: maxReply})
	t.Cleanup(pool.Close)
	return &Home{Node: deployment.Nodes()[0], Keys: &route.Map{Clusters: []*backend.Cluster{cluster}}, Pool: pool, group: group}
}

// Router returns a new router to the node.
func (h *Home) Router() *route.Router {
	return route.NewRouter(h.Keys, []*backend.ConnPool{h.Pool}, route.Settings{Task: h.group.NewTask(), Version: resp.V2, MaxReply: maxReply})
}
