package route

import (
	"log/slog"
	"testing"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/devstack"
	"example.com/leasehold/internal/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
)

func TestMain(m *testing.M) { devtest.Main(m) }

// A command of many steps can outlast the fenced users, whose refusal would have sent it on.
func TestACallIsHandedOverWhenTheOldPlacementsUserIsGone(t *testing.T) {
	nodes := devtest.Cluster(t, devstack.ClusterOptions{Kind: snapshot.KindStandalone})
	cluster := backend.NewCluster(snapshot.Cluster{Kind: nodes.Kind, Addrs: nodes.Addrs(), Gateway: nodes.Admin}, nil, slog.New(slog.DiscardHandler))
	t.Cleanup(cluster.Close)
	lineAs := func(user snapshot.User) *Line {
		link := backend.NewLink(cluster, backend.Profile{Version: resp.V2, User: user, MaxReply: 1 << 10})
		t.Cleanup(link.Close)
		line := NewLine(&Map{Clusters: []*backend.Cluster{cluster}}, []*backend.Link{link}, Settings{Version: resp.V2, MaxReply: 1 << 10})
		line.Follow(&snapshot.Policy{TimeoutMS: 30_000})
		return line
	}
	old, replaced := lineAs(snapshot.User{Name: "deleted", Password: "any"}), make(chan struct{})
	old.Succession = &Succession{Replaced: replaced, Line: func() *Line { return lineAs(nodes.Admin) }, Overdue: func() {}}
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
	count := func(l *Line) []byte { return l.Do(Call{Wire: resp.AppendCommand(nil, "DBSIZE"), Scope: OnNode})[0] }
	if got := string(old.Across(count)); got != ":1\r\n" {
		t.Errorf("work on all keys got %q", got)
	}
}
