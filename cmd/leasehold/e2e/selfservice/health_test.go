package selfservice

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func kinds(h api.Health) string {
	text := string(h.Status)
	for _, r := range h.Reasons {
		text += " " + string(r.Kind)
	}
	return text
}

// becomes waits until the tenant, its list and the metrics all have a status and reasons of some kinds.
func (n tenant) becomes(want string) {
	n.t.Helper()
	status, _, _ := strings.Cut(want, " ")
	devtest.Eventually(n.t, func() error {
		if got := get(n, api.Client.GetTenant).Health; kinds(got) != want {
			return fmt.Errorf("got %+v, want %s", got, want)
		}
		listed, err := n.stack.API.Text(n.t.Context(), "/v1/tenants?health="+status)
		devtest.Check(n.t, err)
		metrics, err := n.stack.TenantdHTTP.Text(n.t.Context(), "/metrics")
		devtest.Check(n.t, err)
		return wantText(listed+metrics, `"name":"`+n.Name+`"`, fmt.Sprintf(`leasehold_tenant_health{status=%q,team=%q,tenant=%q} 1`, status, n.Team, n.Name))
	})
}

// clusterBecomes waits until a cluster has a status and reasons of some kinds.
func clusterBecomes(t *testing.T, stack *devstack.Stack, cluster *devstack.Cluster, want string) {
	t.Helper()
	devtest.Eventually(t, func() error {
		if got := devtest.Must(stack.API.GetCluster(t.Context(), cluster.Name))(t).Health; kinds(got) != want {
			return fmt.Errorf("got %+v, want %s", got, want)
		}
		return nil
	})
}

func TestATenantWithoutTrafficFollowsItsNodes(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{{Name: "solo", Kind: snapshot.KindStandalone}, {Name: "alpha", Replicas: 1}}})
	single, sharded := newTenant(t, stack, api.NewTenant{Clusters: []string{"solo"}}), newTenant(t, stack, api.NewTenant{Clusters: []string{"alpha"}})
	node := stack.Cluster("solo").Nodes()[0]
	single.becomes("ok")
	devtest.Check(t, node.Pause())
	single.becomes("down shard_lost")
	sharded.becomes("ok")

	team := devtest.TeamClient(t, stack.API, single.Team, "prometheus", api.RoleViewer)
	for client, named := range map[*api.Client]bool{&stack.API: true, &team: false} {
		problem := devtest.Must(client.GetHealth(t.Context(), api.TeamFilter{}))(t).Problems[0]
		if fmt.Sprint(problem.Tenants) != "["+single.Name+"]" || strings.Contains(problem.Cause, node.Addr) != named {
			t.Errorf("got %+v", problem)
		}
	}
	scraped, err := team.ScrapeTenants(t.Context(), api.TeamFilter{})
	devtest.Check(t, err)
	devtest.Check(t, wantText(scraped, `leasehold_tenant_health_reason{kind="shard_lost"`, "leasehold_tenant_command_duration_seconds_bucket"))
	for _, filter := range []api.TenantFilter{{Node: node.Addr}, {Cluster: "solo"}, {Pool: "default", Health: api.HealthDown}} {
		if got := devtest.Must(stack.API.ListTenants(t.Context(), filter, api.PageRequest{}))(t).Items; len(got) != 1 || got[0].Name != single.Name {
			t.Errorf("%+v: got %+v", filter, got)
		}
	}
	if _, err := team.ListTenants(t.Context(), api.TenantFilter{Node: node.Addr}, api.PageRequest{}); api.Status(err) != http.StatusForbidden {
		t.Errorf("a team can try for nodes' addresses: %v", err)
	}
	devtest.Check(t, node.Resume())
	single.becomes("ok")

	alpha := stack.Cluster("alpha")
	primary := alpha.Primaries()[0]
	replica := alpha.Replicas(primary)[0]
	devtest.Check(t, primary.Kill())
	clusterBecomes(t, stack, alpha, "degraded failed_over")
	sharded.becomes("ok")
	devtest.Check(t, replica.Kill())
	clusterBecomes(t, stack, alpha, "down shard_lost failed_over")
	sharded.becomes("degraded shard_lost")
}

func TestANodeThatRefusesTenantdCountsAgainstTenantsOnlyIfItLacksTheirUsers(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{{Name: "solo", Kind: snapshot.KindStandalone}}})
	solo, n := stack.Cluster("solo"), newTenant(t, stack, api.NewTenant{Clusters: []string{"solo"}})
	node := solo.Nodes()[0]
	run := func(command ...string) {
		t.Helper()
		devtest.Check(t, node.Do(t.Context(), command...).Error())
	}
	// The test's own connection to the node stays signed in throughout.
	run("ACL", "SETUSER", solo.Admin.Name, "resetpass", ">another")
	run("CLIENT", "KILL", "TYPE", "normal", "SKIPME", "yes")
	clusterBecomes(t, stack, solo, "degraded node_unmanaged")
	n.becomes("ok")

	// Without its users, the node is like a new one that was started with the wrong password.
	for _, user := range devtest.Must(node.Do(t.Context(), "ACL", "USERS").AsStrSlice())(t) {
		if strings.HasPrefix(user, "lh-") {
			run("ACL", "DELUSER", user)
		}
	}
	clusterBecomes(t, stack, solo, "down node_unmanaged")
	n.becomes("down node_unmanaged")

	run("ACL", "SETUSER", solo.Admin.Name, ">"+solo.Admin.Password)
	clusterBecomes(t, stack, solo, "ok")
	n.becomes("ok")
	c := n.signIn(n.Credential.Secret)
	devtest.Eventually(t, func() error { return wantText(c.Do("SET", "k", "v").Text, "OK") })
}

func TestHealthFollowsSentinelsAnAdoptedServerAndAFullNode(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{{Name: "watched", Kind: snapshot.KindStandalone, Replicas: 1, Sentinel: true}}})
	watched, legacy := stack.Cluster("watched"), devtest.Cluster(t, devstack.ClusterOptions{Name: "legacy", Kind: snapshot.KindStandalone, Redis: true})
	devtest.RegisterExternal(t, stack, legacy)
	n, adopted := newTenant(t, stack, api.NewTenant{Clusters: []string{watched.Name}}), newTenant(t, stack, api.NewTenant{Clusters: []string{legacy.Name}})

	adopted.becomes("ok")
	devtest.Check(t, legacy.Nodes()[0].Kill())
	adopted.becomes("down shard_lost")
	devtest.Check(t, legacy.Nodes()[0].Restart(t.Context()))
	adopted.becomes("ok")
	clusterBecomes(t, stack, legacy, "ok")

	primary := watched.Primaries()[0]
	devtest.Check(t, primary.Kill())
	n.becomes("down failing_over")
	successor, err := watched.AwaitFailover(t.Context(), primary)
	devtest.Check(t, err)
	n.becomes("ok")
	clusterBecomes(t, stack, watched, "degraded failed_over")
	devtest.Check(t, watched.Sentinels[0].Kill())
	clusterBecomes(t, stack, watched, "degraded failed_over sentinel_down")

	c := n.signIn(n.Credential.Secret)
	devtest.Eventually(t, func() error { return wantText(c.Do("SET", "k", "v").Text, "OK") })
	// The limit on clients is a part of maxmemory, and would otherwise close every connection.
	devtest.Check(t, successor.Do(t.Context(), "CONFIG", "SET", "maxmemory-clients", "0", "maxmemory", "1").Error())
	c.Want("-OOM ...", "SET", "k", "v")
	n.becomes("degraded node_full")
	devtest.Eventually(t, func() error {
		metrics, err := stack.TenantdHTTP.Text(t.Context(), "/metrics")
		devtest.Check(t, err)
		return wantText(metrics, fmt.Sprintf(`leasehold_tenant_errors_total{reason="node_full",team=%q,tenant=%q} 1`, n.Team, n.Name))
	})
}

func TestAGatewayThatDiesStaysListedAndOneThatDrainsDoesNot(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Gateways: 2, Clusters: []devstack.ClusterOptions{{Kind: snapshot.KindStandalone}}})
	n := newTenant(t, stack, api.NewTenant{Mode: snapshot.ModeSingle})
	first, second := stack.Gateways[0], stack.Gateways[1]
	var firstID string
	listed := func(wantFirst, wantSecond string) {
		t.Helper()
		devtest.Eventually(t, func() error {
			var got [2]string
			for _, g := range devtest.Must(stack.API.ListGateways(t.Context()))(t).Items {
				if g.Status == "serving" && !g.HeardAt.After(g.PolledAt) {
					return fmt.Errorf("%s has sent no heartbeat since its poll", g.Name)
				} else if strings.HasSuffix(g.Name, first.Addr) {
					got[0], firstID = got[0]+string(g.Status), g.ID
				} else {
					got[1] += string(g.Status)
				}
			}
			if got != [2]string{wantFirst, wantSecond} {
				return fmt.Errorf("got %q", got)
			}
			return nil
		})
	}
	forget := func() error { return stack.API.ForgetGateway(t.Context(), firstID) }
	listed("serving", "serving")
	if err := forget(); api.Status(err) != http.StatusConflict {
		t.Errorf("one that serves was forgotten: %v", err)
	}
	devtest.Check(t, first.Pause())
	listed("silent", "serving")
	n.becomes("degraded gateway_silent")
	devtest.Check(t, first.Kill())
	listed("lost", "serving")
	n.becomes("degraded gateway_lost")
	devtest.Check(t, second.Kill())
	n.becomes("down no_gateway")

	// One that is restarted makes up for itself, and not for the other.
	devtest.Check(t, second.Restart(t.Context()))
	listed("lost", "serving")
	n.becomes("degraded gateway_lost")
	devtest.Check(t, forget())
	n.becomes("ok")
	devtest.Check(t, second.Stop())
	listed("", "")
	n.becomes("down no_gateway")
}
