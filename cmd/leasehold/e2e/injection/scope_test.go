package injection

import (
	"slices"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func label(t *testing.T, stack *devstack.Stack, cluster string, nodes ...api.NodeLabel) {
	t.Helper()
	_, err := stack.API.UpdateCluster(t.Context(), cluster, api.ClusterPatch{Nodes: nodes})
	devtest.Check(t, err)
}

func TestEachScopeHarmsOnlyItsOwnKeys(t *testing.T) {
	s, neighbour := on(t, "alpha", "beta"), on(t, "alpha", "beta")
	alpha, beta := s.stack.Cluster("alpha").Addrs(), s.stack.Cluster("beta").Addrs()
	label(t, s.stack, "alpha", api.NodeLabel{Addr: alpha[0], Zone: "east", Rack: "r1"}, api.NodeLabel{Addr: alpha[1], Zone: "east", Rack: "r2"})
	label(t, s.stack, "beta", api.NodeLabel{Addr: beta[0], Zone: "east", Rack: "r2"}, api.NodeLabel{Addr: beta[1], Zone: "west", Rack: "r2"})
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
		scope  api.NewFault
		harmed []string
	}{
		{api.NewFault{FaultScope: api.FaultScope{Tenant: s.tenant.Name}}, slices.Concat(alpha, beta)},
		{api.NewFault{FaultScope: api.FaultScope{Cluster: "beta"}}, beta},
		{api.NewFault{FaultScope: api.FaultScope{Node: alpha[2]}}, alpha[2:]},
		{api.NewFault{FaultScope: api.FaultScope{Zone: "east"}}, []string{alpha[0], alpha[1], beta[0]}},
		{api.NewFault{FaultScope: api.FaultScope{Rack: "r2"}}, []string{alpha[1], beta[0], beta[1]}},
		{api.NewFault{FaultScope: api.FaultScope{Zone: "east", Rack: "r2"}}, []string{alpha[1], beta[0]}},
		{api.NewFault{FaultScope: api.FaultScope{Tenant: s.tenant.Name, Cluster: "alpha", Zone: "east"}}, alpha[:2]},
		{api.NewFault{FaultScope: api.FaultScope{Cluster: "alpha", Command: "get"}}, alpha},
		{api.NewFault{FaultScope: api.FaultScope{Cluster: "alpha", Command: "set"}}, nil},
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
	s := onStack(t, stack, api.NewTenant{Mode: snapshot.ModeSingle, Policy: api.PolicyPatch{ReadFrom: new(snapshot.ReadReplica)}})
	s.Want("+OK", "SET", "k", "v")
	end := s.harm(api.NewFault{Kind: snapshot.FaultOutage, FaultScope: api.FaultScope{Node: primary.Addr}})
	s.Want(down, "SET", "k", "lost")
	s.await(`"v"`, "GET", "k")
	end()
	s.harm(api.NewFault{Kind: snapshot.FaultOutage, FaultScope: api.FaultScope{Node: replica.Addr}})
	s.Want(`"v"`, "GET", "k")
}
