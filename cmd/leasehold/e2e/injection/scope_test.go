package injection

import (
	"net/http"
	"slices"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/rest"
	"example.com/leasehold/internal/snapshot"
)

func label(t *testing.T, stack *devstack.Stack, cluster string, nodes ...snapshot.NodeLabel) {
	t.Helper()
	devtest.Check(t, stack.API.Do(t.Context(), http.MethodPatch, "/v1/clusters/"+cluster, map[string][]snapshot.NodeLabel{"nodes": nodes}, nil))
}

func TestEachScopeHarmsOnlyItsOwnKeys(t *testing.T) {
	s, neighbour := on(t, "alpha", "beta"), on(t, "alpha", "beta")
	alpha, beta := s.stack.Cluster("alpha").Addrs(), s.stack.Cluster("beta").Addrs()
	label(t, s.stack, "alpha", snapshot.NodeLabel{Addr: alpha[0], Zone: "east", Rack: "r1"}, snapshot.NodeLabel{Addr: alpha[1], Zone: "east", Rack: "r2"})
	label(t, s.stack, "beta", snapshot.NodeLabel{Addr: beta[0], Zone: "east", Rack: "r2"}, snapshot.NodeLabel{Addr: beta[1], Zone: "west", Rack: "r2"})
	keys, neighbours := s.keys(), neighbour.keys()
	check := func(s subject, keys map[string]string, harmed []string) {
		t.Helper()
		for node, key := range keys {
			if slices.Contains(harmed, node) {
				s.Want(down, "GET", key)
			} else {
				s.Want(`"v"`, "GET", key)
			}
		}
	}
	for _, c := range []struct {
		scope  rest.Fault
		harmed []string
	}{
		{rest.Fault{Tenant: s.tenant.Name}, slices.Concat(alpha, beta)},
		{rest.Fault{Cluster: "beta"}, beta},
		{rest.Fault{Node: alpha[2]}, alpha[2:]},
		{rest.Fault{Zone: "east"}, []string{alpha[0], alpha[1], beta[0]}},
		{rest.Fault{Rack: "r2"}, []string{alpha[1], beta[0], beta[1]}},
		{rest.Fault{Zone: "east", Rack: "r2"}, []string{alpha[1], beta[0]}},
		{rest.Fault{Tenant: s.tenant.Name, Cluster: "alpha", Zone: "east"}, alpha[:2]},
		{rest.Fault{Cluster: "alpha", Command: "get"}, alpha},
		{rest.Fault{Cluster: "alpha", Command: "set"}, nil},
	} {
		t.Logf("%+v", c.scope)
		c.scope.Kind = snapshot.FaultOutage
		end := s.inject(c.scope)
		if check(s, keys, c.harmed); c.scope.Tenant != "" {
			c.harmed = nil
		}
		check(neighbour, neighbours, c.harmed)
		end()
	}
	check(s, keys, nil)
}

func TestReplicaReadsGoAroundAnOutage(t *testing.T) {
	t.Parallel()
	stack, primary, replica := replicated(t)
	s := onStack(t, stack, rest.Tenant{Mode: snapshot.ModeSingle, Policy: rest.Policy{ReadFrom: snapshot.ReadReplica}})
	s.Want("+OK", "SET", "k", "v")
	end := s.harm(rest.Fault{Kind: snapshot.FaultOutage, Node: primary.Addr})
	s.Want(down, "SET", "k", "lost")
	s.await(`"v"`, "GET", "k")
	end()
	s.harm(rest.Fault{Kind: snapshot.FaultOutage, Node: replica.Addr})
	s.Want(`"v"`, "GET", "k")
}
