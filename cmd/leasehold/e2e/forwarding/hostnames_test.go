package forwarding

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// namedStack starts a platform whose nodes have a certificate for localhost, and none for an IP address.
func namedStack(t *testing.T, clusters ...devstack.ClusterOptions) *devstack.Stack {
	t.Helper()
	files, err := devtest.Host(t).NewHostnameCertificates()
	devtest.Check(t, err)
	return devtest.Stack(t, devstack.StackOptions{ClusterTLS: files, Clusters: clusters})
}

func tenantIn(t *testing.T, stack *devstack.Stack, mode snapshot.Mode, cluster string) api.CreatedTenant {
	t.Helper()
	tenant := roomy(cluster)
	tenant.Mode = mode
	return devtest.Tenant(t, stack, tenant)
}

// wantHealthyAt checks that tenantd manages every node of a cluster at a host, and that the doctor reaches them.
func wantHealthyAt(t *testing.T, stack *devstack.Stack, cluster *devstack.Cluster, host string) {
	t.Helper()
	devtest.Eventually(t, func() error {
		shown := devtest.Must(stack.API.GetCluster(t.Context(), cluster.Name))(t)
		for _, node := range shown.Nodes {
			if !strings.HasPrefix(node.Addr, host+":") || node.Problem != "" || len(shown.Nodes) != len(cluster.Nodes()) {
				return fmt.Errorf("the nodes are %+v", shown.Nodes)
			}
		}
		findings, err := stack.API.Text(t.Context(), "/v1/checkup")
		if strings.Contains(findings, `"problem"`) {
			return fmt.Errorf("the doctor finds %s", findings)
		}
		return err
	})
}

func TestRedirectsAreFollowedHoweverNodesNameEachOther(t *testing.T) {
	t.Parallel()
	const preferred, announced = "cluster-preferred-endpoint-type", "cluster-announce-hostname"
	for name, c := range map[string]struct {
		byName   bool
		settings devstack.Settings
		host     string
	}{
		"hostnames":                      {true, nil, "localhost"},
		"redirects give IP addresses":    {true, devstack.Settings{preferred: "ip"}, "localhost"},
		"redirects give no host":         {true, devstack.Settings{preferred: "unknown-endpoint"}, "localhost"},
		"only the certificate has names": {true, devstack.Settings{announced: ""}, "127.0.0.1"},
		"registered by IP address":       {false, devstack.Settings{preferred: "hostname", announced: "localhost"}, "127.0.0.1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var stack *devstack.Stack
			if c.byName {
				stack = namedStack(t, devstack.ClusterOptions{Name: "alpha", Hostnames: true, Settings: c.settings})
			} else {
				stack = alphaOnly(t, c.settings)
			}
			alpha, tenant := stack.Cluster("alpha"), tenantIn(t, stack, snapshot.ModeSharded, "alpha")
			wantHealthyAt(t, stack, alpha, c.host)
			nodes, slots := alpha.Primaries(), engine.SlotRange{First: 0, Last: 4}
			tags, client := tagsIn(slots), signIn(t, stack, tenant)

			// While the move stands still, only a command that follows ASK gets an answer.
			move, err := alpha.BeginMove(t.Context(), slots.First, nodes[0], nodes[1])
			devtest.Check(t, err)
			client.Want("+OK", "SET", tags[0], "asked")
			client.Want(`*["`+tags[0]+`"]`, "KEYS", "*")
			devtest.Check(t, move.Finish(t.Context()))
			devtest.Check(t, alpha.AwaitAgreement(t.Context()))
			client.Want(`"asked"`, "GET", tags[0])

			loading, stop := context.WithCancel(t.Context())
			var load errgroup.Group
			loader := signIn(t, stack, tenant)
			load.Go(func() error {
				_, err := checkedLoad(loading, loader, "load", tags)
				return err
			})
			defer func() {
				stop()
				devtest.Check(t, load.Wait())
			}()
			devtest.Check(t, alpha.MoveSlots(t.Context(), engine.SlotRange{First: 1, Last: slots.Last}, nodes[0], nodes[1]))
			devtest.Check(t, alpha.MigrateSlots(t.Context(), slots, nodes[1], nodes[2]))

			// The console's browser starts at any primary, so it needs a redirect for some of these.
			for _, key := range []string{"a", "b", "c"} {
				client.Want("+OK", "SET", key, "browsed")
				if value, err := stack.API.Text(t.Context(), "/v1/tenants/"+tenant.Name+"/keys/value?key="+key); err != nil || !strings.Contains(value, "browsed") {
					t.Errorf("key %s: got %s (%v)", key, value, err)
				}
			}
		})
	}
}

// awaitReplicaRead waits until a tenant's read of a key is served by a replica.
func awaitReplicaRead(t *testing.T, stack *devstack.Stack, tenant api.CreatedTenant, replica *devstack.Node, key, want string) {
	t.Helper()
	_, err := stack.API.UpdateTenant(t.Context(), tenant.Name, api.TenantPatch{Policy: api.PolicyPatch{ReadFrom: new(snapshot.ReadReplica)}})
	devtest.Check(t, err)
	reader := signIn(t, stack, tenant)
	devtest.Eventually(t, func() error {
		before := devtest.Calls(t, "get", replica)
		if got := reader.Do("GET", key).String(); got != want || devtest.Calls(t, "get", replica) == before {
			return fmt.Errorf("got %s, and not %s from the replica", got, want)
		}
		return nil
	})
}

func awaitWrite(t *testing.T, client *wire.Conn) {
	t.Helper()
	devtest.Eventually(t, func() error {
		if got := client.Do("SET", "later", "1").String(); got != "+OK" {
			return fmt.Errorf("got %s", got)
		}
		return nil
	})
}

func TestStandaloneNodesAndSentinelsWithHostnames(t *testing.T) {
	t.Parallel()
	for name, monitored := range map[string]bool{"replica": false, "Sentinels": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stack := namedStack(t, devstack.ClusterOptions{Name: "jobs", Kind: snapshot.KindStandalone, Replicas: 1, Sentinel: monitored, Hostnames: true})
			jobs, tenant := stack.Cluster("jobs"), tenantIn(t, stack, snapshot.ModeSingle, "jobs")
			wantHealthyAt(t, stack, jobs, "localhost")
			client, primary, replica := signIn(t, stack, tenant), jobs.Nodes()[0], jobs.Nodes()[1]
			client.Want("+OK", "SET", "k", "kept")
			awaitReplicaRead(t, stack, tenant, replica, "k", `"kept"`)

			devtest.Check(t, primary.Kill())
			if monitored {
				_, err := jobs.AwaitFailover(t.Context(), primary)
				devtest.Check(t, err)
			} else {
				devtest.Check(t, replica.Do(t.Context(), "REPLICAOF", "NO", "ONE").Error())
			}
			awaitWrite(t, client)
			client.Want(`"kept"`, "GET", "k")
		})
	}
}

func TestATenantMigratesToAClusterWithHostnamesWhichThenFailsOver(t *testing.T) {
	t.Parallel()
	stack := namedStack(t,
		devstack.ClusterOptions{Name: "old", Primaries: 2, Hostnames: true, Settings: devstack.Settings{"cluster-announce-hostname": ""}},
		devstack.ClusterOptions{Name: "new", Primaries: 1, Replicas: 1, Hostnames: true})
	tenant := tenantIn(t, stack, snapshot.ModeSharded, "old")
	client := signIn(t, stack, tenant)
	client.Want("+OK", "MSET", "a", "1", "b", "2")
	migration, err := stack.API.CreateMigration(t.Context(), api.NewMigration{
		Tenant: tenant.Name, To: []string{"new"}, MigrationPatch: api.MigrationPatch{Auto: new(true), SoakSeconds: new(int64(0)), PauseLimitMS: new(int64(10_000))},
	})
	devtest.Check(t, err)
	devtest.Eventually(t, func() error {
		if migration, err = stack.API.GetMigration(t.Context(), migration.ID); err == nil && migration.Phase != "done" {
			return fmt.Errorf("the migration is %+v", migration)
		}
		return err
	})
	if at := probe.Locate(t, stack, tenant.Name).Placement.Databases[0].Cluster; at != "new" {
		t.Fatalf("the tenant is on %s", at)
	}
	primary, replica := stack.Cluster("new").Nodes()[0], stack.Cluster("new").Nodes()[1]
	awaitReplicaRead(t, stack, tenant, replica, "b", `"2"`)
	devtest.Check(t, primary.Kill())
	devtest.Check(t, replica.Do(t.Context(), "CLUSTER", "FAILOVER", "TAKEOVER").Error())
	awaitWrite(t, client)
	client.Want(`"2"`, "GET", "b")
}
