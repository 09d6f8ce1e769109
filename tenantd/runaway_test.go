package tenantd_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/store"
)

// endless writes and then loops. It stops after two minutes, in case the test dies.
const endless = `redis.call('SET', KEYS[1], 'x') local stop = redis.call('TIME')[1] + 120 while redis.call('TIME')[1] + 0 < stop do end`

// stall leaves a node in a script that cannot be killed, until the test ends.
func stall(t *testing.T, node *devstack.Node, db snapshot.Database) {
	t.Helper()
	do := signIn(t, node, db.ReadWrite, db.Number)
	go func() { _ = do("EVAL", endless, "1", "key") }() // fails when the node is killed
	t.Cleanup(func() { _ = node.Kill() })
	devtest.Eventually(t, func() error {
		if err := node.Do(t.Context(), "PING").Error(); err == nil || !strings.HasPrefix(err.Error(), "BUSY") {
			return errors.New("the node is not busy")
		}
		return nil
	})
}

func (d *daemon) awaitOutcomes(tenant, want string) {
	d.t.Helper()
	devtest.Eventually(d.t, func() error {
		runaways, err := d.ListRunawayScripts(d.t.Context(), tenant)
		var got []string
		for _, r := range runaways.Items {
			got = append(got, r.SHA+"="+string(r.Outcome))
		}
		if err == nil && strings.Join(got, " ") != want {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return err
	})
}

func (d *daemon) suspension(name string) string {
	d.t.Helper()
	var tenant api.Tenant
	d.must(http.MethodGet, "/v1/tenants/"+name, nil, &tenant)
	devtest.Equal(d.t, "scripts in the snapshot", d.served(name).Policy.Scripts, tenant.ScriptsSuspended == "")
	return tenant.ScriptsSuspended
}

func TestUnkillableScriptIsSuspendedAndItsNodeFailedOver(t *testing.T) {
	c := devtest.Cluster(t, devstack.ClusterOptions{Name: "gamma", Replicas: 1})
	d := start(t, tenantd.Config{}, c)
	cart := d.create(sharded("cart"))
	db, stuck := cart.Placement.Databases[0], owner(t, c, "key")
	replica := c.Replicas(stuck)[0]
	stall(t, stuck, db)
	for _, gateway := range []string{"a", "b"} {
		d.report(gateway, usage.Tenant{ID: cart.ID, Runaways: []usage.Runaway{{SHA: "abc", Cluster: "gamma", Node: stuck.Addr, At: time.Now()}}})
	}
	d.awaitOutcomes("cart", "abc=failed_over")
	mentions(t, d.suspension("cart"), "abc", "policy.scripts")
	do := signIn(t, replica, db.ReadWrite, db.Number)
	mentions(t, fmt.Sprint(do("EVAL", "return 1", "1", "key")), "NOPERM")
	devtest.Check(t, do("SET", "key", "served"))

	// The stuck node holds up neither a create nor the end of the suspension.
	d.create(sharded("next"))
	d.must(http.MethodPatch, "/v1/tenants/cart", raw(`{"quota": {"connections": 5}}`), nil)
	mentions(t, d.suspension("cart"), "abc")
	d.must(http.MethodPatch, "/v1/tenants/cart", raw(`{"policy": {"scripts": true}}`), nil)
	devtest.Equal(t, "the suspension", d.suspension("cart"), "")
	devtest.Check(t, do("EVAL", "return 1", "1", "key"))
	mentions(t, d.metrics(), `leasehold_tenantd_runaway_scripts_total{cluster="gamma",outcome="failed_over"}`)
}

func TestUnkillableScriptWithNoReplicaIsLeftToAnOperator(t *testing.T) {
	for _, kind := range []snapshot.Kind{snapshot.KindStandalone, snapshot.KindCluster} {
		t.Run(string(kind), func(t *testing.T) {
			c := devtest.Cluster(t, devstack.ClusterOptions{Name: "lone", Kind: kind, Primaries: 1})
			d, request := start(t, tenantd.Config{}, c), sharded("cart")
			if kind == snapshot.KindStandalone {
				request = single("cart")
			}
			cart, node := d.create(request), c.Nodes()[0]
			stall(t, node, cart.Placement.Databases[0])
			// The tenantd that deals with it has never had an answer from the node.
			d.stop()
			d = d.peer()
			d.report("a", usage.Tenant{ID: cart.ID, Runaways: []usage.Runaway{{SHA: "abc", Cluster: "lone", Node: node.Addr, At: time.Now()}}})
			d.awaitOutcomes("cart", "abc=needs_restart")
			mentions(t, d.suspension("cart"), "abc")
		})
	}
}

func TestRunawaysThatAreOverOrNotOursSuspendNothing(t *testing.T) {
	t.Parallel()
	c := solo(t, devstack.ClusterOptions{})
	d := start(t, tenantd.Config{}, c)
	id, node, now := d.create(single("cart")).ID, c.Addrs()[0], time.Now()
	stranger, ok := listen(t).(*net.TCPListener)
	devtest.Equal(t, "a TCP listener", ok, true)
	defer func() { devtest.Check(t, stranger.Close()) }()
	for i, gateway := range []string{"a", "b"} {
		killed := usage.Runaway{SHA: "a", Cluster: "solo", Node: node, Killed: true, At: now.Add(time.Duration(i) * time.Millisecond)}
		d.report(gateway, usage.Tenant{ID: id, Runaways: []usage.Runaway{
			killed, killed,
			{SHA: "b", Cluster: "solo", Node: node, At: now.Add(-time.Second)},
			{SHA: "c", Cluster: "solo", Node: stranger.Addr().String(), At: now.Add(-2 * time.Second)},
			{SHA: "d", Cluster: "elsewhere", Node: node, At: now},
		}})
	}
	d.awaitOutcomes("cart", "a=killed b=ended c=unconfirmed")
	devtest.Equal(t, "the suspension", d.suspension("cart"), "")
	mentions(t, d.metrics(), `leasehold_tenantd_runaway_scripts_total{cluster="solo",outcome="killed"} 1`+"\n")
	devtest.Check(t, stranger.SetDeadline(time.Now().Add(interval)))
	if _, err := stranger.Accept(); err == nil {
		t.Error("tenantd dialled a node that the cluster does not list")
	}

	var flood []usage.Runaway
	for i := range 2 * store.MaxRunaways {
		flood = append(flood, usage.Runaway{SHA: fmt.Sprint(i), Cluster: "solo", Node: node, Killed: true, At: now})
	}
	d.report("a", usage.Tenant{ID: id, Runaways: flood})
	d.awaitRow(d.postgres(), `SELECT count(*)::text FROM runaway_scripts`, fmt.Sprint(store.MaxRunaways))
}

func TestSilentNodeIsOnlyRecordedUntilAKillIsRefused(t *testing.T) {
	c := solo(t, devstack.ClusterOptions{})
	d, node, now := start(t, tenantd.Config{}, c), c.Nodes()[0], time.Now()
	cart, innocent := d.create(single("cart")), d.create(single("innocent"))
	stall(t, node, cart.Placement.Databases[0])
	silent := usage.Runaway{SHA: "abc", Cluster: "solo", Node: node.Addr, Silent: true, At: now}
	for _, gateway := range []string{"a", "b"} {
		silent.At = silent.At.Add(time.Millisecond)
		d.report(gateway, usage.Tenant{ID: cart.ID, Runaways: []usage.Runaway{silent}}, usage.Tenant{ID: innocent.ID, Runaways: []usage.Runaway{
			silent,
			{SHA: "d", Command: "sort", Cluster: "solo", Node: node.Addr, Silent: true, At: now.Add(-time.Second)},
			{SHA: "e", Command: "lrem", Cluster: "solo", Node: node.Addr, At: now.Add(-2 * time.Second)},
		}})
	}
	d.awaitOutcomes("cart", "abc=silent")
	mentions(t, d.metrics(), `leasehold_tenantd_runaway_scripts_total{cluster="solo",outcome="silent"} 3`+"\n")

	// One gateway's kill is refused, while another still hears nothing.
	d.report("a", usage.Tenant{ID: cart.ID, Runaways: []usage.Runaway{{SHA: "abc", Cluster: "solo", Node: node.Addr, At: now}}})
	silent.At = now.Add(10 * time.Second)
	d.report("b", usage.Tenant{ID: cart.ID, Runaways: []usage.Runaway{silent}})
	d.awaitOutcomes("cart", "abc=needs_restart")

	d.awaitOutcomes("innocent", "abc=silent d=silent e=ended")
	devtest.Equal(t, "the suspension", d.suspension("innocent"), "")
	mentions(t, d.text("/v1/tenants/innocent/runaway-scripts"), `"command":"sort"`)
}
