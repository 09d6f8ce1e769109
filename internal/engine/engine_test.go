package engine_test

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
)

func dial(t *testing.T, access engine.Access, addr string) valkey.Client {
	t.Helper()
	client, err := access.Dial(addr)
	devtest.Check(t, err)
	t.Cleanup(client.Close)
	return client
}

func refused(t *testing.T, access engine.Access, addr, cause string) {
	t.Helper()
	client, err := access.Dial(addr)
	if client != nil || err == nil || !strings.Contains(err.Error(), addr) || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got %v, want an error with the address and %q", err, cause)
	}
	if strings.Contains(err.Error(), access.User.Password) {
		t.Errorf("the password shows in: %v", err)
	}
}

func TestClientIsInItsDatabaseAgainAfterARestart(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), devtest.Cluster(t, devstack.ClusterOptions{Kind: snapshot.KindStandalone})
	node := c.Nodes()[0]
	client := dial(t, engine.Access{User: c.Admin, Database: 7}, node.Addr)
	for range 2 {
		devtest.Eventually(t, func() error { return client.Do(ctx, client.B().Set().Key("k").Value("v").Build()).Error() })
		devtest.Check(t, node.DoIn(ctx, 7, "GET", "k").Error())
		devtest.Check(t, node.Restart(ctx))
	}
}

func TestFailedSignInGivesNoClient(t *testing.T) {
	t.Parallel()
	c := devtest.Cluster(t, devstack.ClusterOptions{Kind: snapshot.KindStandalone})
	node, pinned := c.Nodes()[0], snapshot.User{Name: "pinned", Password: "hunter2"}
	devtest.Check(t, node.Do(t.Context(), "ACL", "SETUSER", pinned.Name, "on", ">"+pinned.Password, "+@all", "db=1").Error())

	refused(t, engine.Access{User: snapshot.User{Name: c.Admin.Name, Password: "hunter2"}}, node.Addr, "WRONGPASS")
	refused(t, engine.Access{User: pinned, Database: 2}, node.Addr, "NOPERM")
	devtest.Check(t, node.Kill())
	refused(t, engine.Access{User: pinned}, node.Addr, "refused")
}

func TestSilentNodeCostsAboutOneDialTimeout(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	devtest.Check(t, err)
	defer func() { devtest.Check(t, listener.Close()) }()
	begin := time.Now()
	refused(t, engine.Access{User: snapshot.User{Name: "u", Password: "hunter2"}}, listener.Addr().String(), "deadline")
	if took := time.Since(begin); took > 2*engine.DialTimeout {
		t.Errorf("it took %v", took)
	}
}

func TestTLSChecksTheNodesCertificate(t *testing.T) {
	t.Parallel()
	files := devtest.Certificates(t)
	c := devtest.Cluster(t, devstack.ClusterOptions{Kind: snapshot.KindStandalone, TLS: files})
	client := dial(t, engine.Access{User: c.Admin, TLS: files.ClientConfig}, c.Addrs()[0])
	devtest.Check(t, client.Do(t.Context(), client.B().Ping().Build()).Error())
	refused(t, engine.Access{User: c.Admin, TLS: devtest.Certificates(t).ClientConfig}, c.Addrs()[0], "unknown authority")
}

func TestClusterIsReportedAsItIsAndRedirectsAreNotFollowed(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), devtest.Cluster(t, devstack.ClusterOptions{Primaries: 2, Replicas: 1})
	first, last := c.Primaries()[0], c.Primaries()[1]
	_, err := c.BeginMove(ctx, 0, first, last)
	devtest.Check(t, err)
	client := dial(t, c.Access(), first.Addr)

	nodes, err := engine.ClusterNodes(ctx, client, first.Addr)
	if err != nil || len(nodes) != 4 {
		t.Fatalf("got %+v (error %v)", nodes, err)
	}
	covered := 0
	for _, node := range nodes {
		if primary := node.Addr == first.Addr || node.Addr == last.Addr; node.Primary != primary || len(node.ID) != 40 || node.Failed {
			t.Errorf("got %+v", node)
		}
		for _, slots := range node.Slots {
			covered += slots.Last - slots.First + 1
		}
	}
	if covered != keyhash.Slots {
		t.Errorf("%d slots are covered by %+v", covered, nodes)
	}

	err = client.Do(ctx, client.B().Get().Key("foo").Build()).Error()
	if err == nil || err.Error() != "MOVED 12182 "+last.Addr {
		t.Errorf("a key of the other primary gave: %v", err)
	}
}
