package tenantd_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd"
	"example.com/leasehold/tenantd/api"
)

func monitored(t *testing.T, replicas int) deployment {
	t.Helper()
	return solo(t, devstack.ClusterOptions{Replicas: replicas, Sentinel: true})
}

// askSentinel asks as a gateway would.
func askSentinel(t *testing.T, c snapshot.Cluster, addr string) (engine.SentinelView, error) {
	client, err := engine.Access{User: c.Gateway}.Dial(addr)
	if err != nil {
		return engine.SentinelView{}, err
	}
	defer client.Close()
	return engine.AskSentinel(t.Context(), client, c.Sentinel.Name)
}

func (d *daemon) awaitPrimary(cluster string, want *devstack.Node) {
	d.t.Helper()
	devtest.Eventually(d.t, func() error {
		primaries := slices.DeleteFunc(d.cluster(cluster).Nodes, func(n api.Node) bool { return !n.Primary })
		if len(primaries) != 1 || primaries[0].Addr != want.Addr || primaries[0].Problem != "" {
			return fmt.Errorf("the primaries are %v, want %s", primaries, want.Addr)
		}
		return nil
	})
}

func TestSentinelRegistrationNamesEachFault(t *testing.T) {
	t.Parallel()
	c := monitored(t, 1)
	d := start(t, tenantd.Config{})
	sentinel := c.Sentinels[0]
	run(t, sentinel, 0, "ACL", "SETUSER", "weak", "on", ">weak-password", "+@all", "-sentinel|failover")
	run(t, sentinel, 0, "ACL", "SETUSER", c.Admin.Name, "on", ">"+c.Admin.Password, "+@all")
	for want, spoil := range map[string]func(r *api.NewCluster){
		"only for kind standalone":          func(r *api.NewCluster) { r.Kind = snapshot.KindCluster },
		"body.sentinel.name":                func(r *api.NewCluster) { r.Sentinel.Name = "" },
		"body.sentinel.username":            func(r *api.NewCluster) { r.Sentinel.Username = "a b" },
		"monitors no primary named":         func(r *api.NewCluster) { r.Sentinel.Name = "other" },
		"refuses sentinel.username":         func(r *api.NewCluster) { r.Sentinel.Password = "wrong" },
		"and sentinel.password":             func(r *api.NewCluster) { r.Sentinel = &api.NewSentinel{Name: c.Name} },
		"refuses the username and password": func(r *api.NewCluster) { r.Password = "wrong" },
		"listed twice":                      func(r *api.NewCluster) { r.Addrs = append(r.Addrs, r.Addrs[0]) },
		"is a Sentinel; give sentinel.name": func(r *api.NewCluster) { r.Addrs, r.Sentinel = r.Addrs[:1], nil },
		"may not run SENTINEL FAILOVER": func(r *api.NewCluster) {
			r.Addrs, r.Sentinel.Username, r.Sentinel.Password = r.Addrs[:1], "weak", "weak-password"
		},
		"is not a Sentinel": func(r *api.NewCluster) {
			r.Addrs, r.Sentinel.Username, r.Sentinel.Password = c.Addrs(), c.Admin.Name, c.Admin.Password
		},
	} {
		request := c.Registration()
		spoil(&request)
		d.refuses(http.MethodPost, "/v1/clusters", request, http.StatusUnprocessableEntity, want)
	}

	run(t, sentinel, 0, "ACL", "SETUSER", "default", "on", "nopass", "+@all")
	request := c.Registration()
	request.Addrs, request.Sentinel = request.Addrs[:1], &api.NewSentinel{Name: c.Name}
	d.must(http.MethodPost, "/v1/clusters", request, nil)
	mentions(t, strings.Join(d.cluster(c.Name).Warnings, "\n"), "the Sentinel needs no password", "knows 3 Sentinels, and addrs lists 1")

	request = c.Registration()
	request.Name = "again"
	d.refuses(http.MethodPost, "/v1/clusters", request, http.StatusConflict, "already registered")
}

func TestSentinelsKeepAGatewayUserThatCanOnlyAsk(t *testing.T) {
	t.Parallel()
	c := monitored(t, 1)
	d := start(t, tenantd.Config{}, c)
	entry := d.snapshot().Clusters[0]
	devtest.Equal(t, "the Sentinels in the snapshot", fmt.Sprint(*entry.Sentinel), fmt.Sprint(snapshot.Sentinel{Name: c.Name, Addrs: c.Registration().Addrs}))
	devtest.Equal(t, "the nodes in the snapshot", fmt.Sprint(entry.Addrs), fmt.Sprint(c.Addrs()))
	for _, sentinel := range c.Sentinels {
		view, err := askSentinel(t, entry, sentinel.Addr)
		devtest.Check(t, err)
		devtest.Equal(t, "the primary", view.Primary, c.Addrs()[0])
		do := signIn(t, sentinel, entry.Gateway, 0)
		for _, command := range []string{"SENTINEL FAILOVER solo", "SENTINEL SET solo quorum 1", "SENTINEL CONFIG GET *", "ACL LIST", "PUBLISH __sentinel__:hello x"} {
			mentions(t, fmt.Sprint(do(strings.Fields(command)...)), "NOPERM")
		}
	}

	shown, err := d.Text(t.Context(), "/v1/clusters/solo")
	devtest.Check(t, err)
	var stored string
	devtest.Check(t, d.postgres().QueryRow(t.Context(), `SELECT c::text || encode(decode(sentinel->>'sealed_password', 'base64'), 'escape') FROM clusters c`).Scan(&stored))
	for _, text := range []string{shown, stored, fmt.Sprintf("%+v %+v", d.snapshot(), entry.Sentinel)} {
		devtest.Equal(t, "the password is readable", strings.Contains(text, c.SentinelAdmin.Password), false)
	}

	// It is restored when it is changed.
	sentinel := c.Sentinels[0]
	run(t, sentinel, 0, "ACL", "SETUSER", entry.Gateway.Name, "resetpass", "+@all")
	devtest.Eventually(t, func() error { _, err := askSentinel(t, entry, sentinel.Addr); return err })
	mentions(t, fmt.Sprint(signIn(t, sentinel, entry.Gateway, 0)("ACL", "LIST")), "NOPERM")

	// It outlasts a restart while no tenantd runs.
	d.stop()
	devtest.Check(t, c.Sentinels[1].Restart(t.Context()))
	_, err = askSentinel(t, entry, c.Sentinels[1].Addr)
	devtest.Check(t, err)

	d = d.peer()
	awaitCalls(t, c.Primaries()[0], "acl|users", 5)
	devtest.Equal(t, "an unchanged user was rewritten", strings.Contains(d.metrics(), "backend_users_written_total{"), false)
	d.must(http.MethodDelete, "/v1/clusters/solo", nil, nil)
	for _, sentinel := range c.Sentinels {
		devtest.Equal(t, "users left", len(backendUsers(t, sentinel)), 0)
	}
}

func TestARegisteredClusterCanStartAndStopUsingSentinel(t *testing.T) {
	t.Parallel()
	c := monitored(t, 1)
	d, plain := start(t, tenantd.Config{}), c.Registration()
	plain.Addrs, plain.Sentinel = c.Addrs(), nil
	d.must(http.MethodPost, "/v1/clusters", plain, nil)
	d.create(single("cart"))

	const path = "/v1/clusters/solo"
	admin := c.SentinelAdmin
	d.refuses(http.MethodPatch, path, raw(`{"sentinel": {"password": "x"}}`), http.StatusUnprocessableEntity, "sentinel.name")
	d.must(http.MethodPatch, path, api.ClusterPatch{
		Addrs: c.Registration().Addrs, Sentinel: &api.SentinelPatch{Name: &c.Name, Username: &admin.Name, Password: &admin.Password},
	}, nil)
	_, err := askSentinel(t, d.snapshot().Clusters[0], c.Sentinels[0].Addr)
	devtest.Check(t, err)
	d.refuses(http.MethodPatch, path, raw(`{"sentinel": {"password": "x"}}`), http.StatusUnprocessableEntity, "refuses sentinel.username")
	d.must(http.MethodPatch, path, api.ClusterPatch{Addrs: c.Registration().Addrs[1:]}, nil)
	devtest.Equal(t, "Sentinels shown", len(d.cluster("solo").Sentinel.Nodes), 2)

	d.must(http.MethodPatch, path, api.ClusterPatch{Addrs: c.Addrs(), Sentinel: &api.SentinelPatch{Name: new("")}}, nil)
	devtest.Equal(t, "sentinel in the snapshot", d.snapshot().Clusters[0].Sentinel, nil)
	devtest.Equal(t, "sentinel in the answer", d.cluster("solo").Sentinel, nil)
}

func TestSentinelsAreReachedOverTLS(t *testing.T) {
	t.Parallel()
	files := devtest.Certificates(t)
	c := solo(t, devstack.ClusterOptions{Replicas: 1, Sentinel: true, TLS: files})
	d := start(t, tenantd.Config{ClusterTLS: files.ClientConfig}, c)
	d.create(single("cart"))
	for _, sentinel := range c.Sentinels {
		devtest.Equal(t, "users on a Sentinel", len(backendUsers(t, sentinel)), 1)
	}
}

func TestTenantsAreCreatedAndWipedAcrossASentinelFailover(t *testing.T) {
	t.Parallel()
	c := monitored(t, 2)
	d, old := start(t, tenantd.Config{}, c), c.Primaries()[0]
	cart := d.create(single("cart")).Placement.Databases[0]
	devtest.Check(t, canSignIn(cart, c.Nodes()...))
	fill(t, c, cart.Number)

	devtest.Check(t, old.Kill())
	heir, err := c.AwaitFailover(t.Context(), old)
	devtest.Check(t, err)
	d.awaitPrimary("solo", heir)
	d.awaitProblem("solo", old.Addr)
	run(t, heir, cart.Number, "SET", "after", "the failover")

	devtest.Check(t, c.Sentinels[0].Kill())
	next := d.create(single("next")).Placement.Databases[0]
	devtest.Check(t, canSignIn(next, c.Replicas(old)...))

	// It comes back as a primary, with the users that it had.
	devtest.Check(t, old.Restart(t.Context()))
	devtest.Eventually(t, func() error { return canSignIn(next, old) })
	d.awaitPrimary("solo", heir)
	_, err = d.DeleteTenant(t.Context(), "cart")
	devtest.Check(t, err)
	d.awaitGone("cart")
	checkRevoked(t, cart, c.Nodes()...)
	devtest.Equal(t, "keys left", keyCount(t, cart.Number, heir), 0)
	if shown := d.cluster("solo").Sentinel.Nodes; shown[0].Problem == "" || shown[1].Problem != "" {
		t.Errorf("the Sentinels are shown as %v, and only the first is down", shown)
	}
}

func TestUnkillableScriptIsFailedOverThroughSentinel(t *testing.T) {
	for replicas, outcome := range []string{"needs_restart", "failed_over"} {
		t.Run(outcome, func(t *testing.T) {
			c := monitored(t, replicas)
			d, stuck := start(t, tenantd.Config{}, c), c.Primaries()[0]
			cart := d.create(single("cart"))
			db := cart.Placement.Databases[0]
			stall(t, stuck, db)
			d.report("a", usage.Tenant{ID: cart.ID, Runaways: []usage.Runaway{{SHA: "abc", Cluster: "solo", Node: stuck.Addr, At: time.Now()}}})
			d.awaitOutcomes("cart", "abc="+outcome)
			mentions(t, d.suspension("cart"), "abc")
			for _, heir := range c.Replicas(stuck) {
				d.awaitPrimary("solo", heir)
				do := signIn(t, heir, db.ReadWrite, db.Number)
				devtest.Check(t, do("SET", "key", "served"))
				mentions(t, fmt.Sprint(do("EVAL", "return 1", "1", "key")), "NOPERM")
			}
		})
	}
}
