package route

import (
	"log/slog"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/loop/looptest"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/snapshot"
)

func TestMain(m *testing.M) { devtest.Main(m) }

// A command of many steps can outlast the fenced users, whose refusal would have sent it on.
func TestACallIsHandedOverWhenTheOldPlacementsUserIsGone(t *testing.T) {
	nodes := devtest.Cluster(t, devstack.ClusterOptions{Kind: snapshot.KindStandalone})
	group := looptest.Group(t)
	cluster := backend.NewCluster(snapshot.Cluster{Kind: nodes.Kind, Addrs: nodes.Addrs(), Gateway: nodes.Admin}, group, nil, slog.New(slog.DiscardHandler))
	t.Cleanup(cluster.Close)
	routerAs := func(user snapshot.User) *Router {
		pool := backend.NewConnPool(cluster, group, backend.Profile{Version: resp.V2, User: user, MaxReply: 1 << 10})
		t.Cleanup(pool.Close)
		router := NewRouter(&Map{Clusters: []*backend.Cluster{cluster}}, []*backend.ConnPool{pool}, Settings{Task: group.NewTask(), Version: resp.V2, MaxReply: 1 << 10})
		router.Follow(&snapshot.Policy{TimeoutMS: 30_000})
		return router
	}
	old, replaced := routerAs(snapshot.User{Name: "deleted", Password: "any"}), make(chan struct{})
	old.Succession = &Succession{Replaced: replaced, Router: func() *Router { return routerAs(nodes.Admin) }, Overdue: func() {}}
	write := func() string {
		return string(old.Do(Call{Wire: resp.AppendCommand(nil, "INCR", "k"), Writes: true})[0])
	}

	if got := write(); got != string(FailureReply(backend.Unreachable)) {
		t.Errorf("with no later placement, got %q", got)
	}
	close(replaced)
	if got := write(); got != ":1\r\n" {
		t.Errorf("a write got %q", got)
	}
	count := func(r *Router) []byte { return r.Do(Call{Wire: resp.AppendCommand(nil, "DBSIZE"), Scope: OnNode})[0] }
	if got := string(old.Across(count)); got != ":1\r\n" {
		t.Errorf("work on all keys got %q", got)
	}
}
