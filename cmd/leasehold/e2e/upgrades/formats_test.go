package upgrades

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/store"
)

// The dump was taken with this key, and has a token of its team with this secret. It and
// the answers beside it must never be changed to suit the code.
const (
	dumpKey   = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"
	dumpToken = "lht_fd1f8bbbe5ed19dcc7440af22a735b247f31aeca1738ff36"
)

// lacking returns the path of the first thing that one decoded JSON value has, and another has not.
func lacking(got, want any) (path string, found bool) {
	switch want := want.(type) {
	case map[string]any:
		got, _ := got.(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(want)) {
			if path, found := lacking(got[name], want[name]); found {
				return "." + name + path, true
			}
		}
		return "", false
	case []any:
		got, _ := got.([]any)
		if len(got) != len(want) {
			return fmt.Sprintf(" has %d items, want %d", len(got), len(want)), true
		}
		for i := range want {
			if path, found := lacking(got[i], want[i]); found {
				return fmt.Sprintf("[%d]%s", i, path), true
			}
		}
		return "", false
	}
	return fmt.Sprintf(" is %v, want %v", got, want), got != want
}

func TestFirstReleasesRegistryOpensWithNothingLost(t *testing.T) {
	t.Parallel()
	const adminToken, gatewayToken = "admin-token-for-tests", "gateway-token-for-tests"
	ctx, database, host := t.Context(), devtest.Database(t), devtest.Host(t)
	// With leases that never end, nothing looks for the nodes.
	psql(t, database, "--single-transaction", "--file", "testdata/registry-schema-10.sql",
		"--command", "UPDATE public.clusters SET lease_expires_at = 'infinity'",
		"--command", "UPDATE public.migrations SET lease_expires_at = 'infinity'",
		"--command", `INSERT INTO public.refused_commands SELECT id, 'get', 'THROTTLED', 7, now(), 'hot key k is limited', 'web' FROM public.tenants`)
	port, err := host.ReservePorts(1)
	devtest.Check(t, err)
	client := api.Client{URL: "http://" + devstack.Addr(port)}
	_, err = host.Run(ctx, devstack.Program{
		Name: "tenantd", Args: []string{devtest.Binary(t), "tenantd", "--listen", devstack.Addr(port), "--http-listen", "127.0.0.1:0"}, Ready: client.Ready,
		Env: []string{
			"LEASEHOLD_POSTGRES_URL=" + database, "LEASEHOLD_ENCRYPTION_KEY=" + dumpKey,
			"LEASEHOLD_ADMIN_TOKEN=" + adminToken, "LEASEHOLD_GATEWAY_TOKEN=" + gatewayToken, "GORACE=atexit_sleep_ms=0",
		},
	})
	devtest.Check(t, err)

	var answers map[string]any
	devtest.Check(t, json.Unmarshal([]byte(readText(t, "testdata/registry-schema-10.json")), &answers))
	for path, want := range answers {
		if client.Token = adminToken; strings.HasPrefix(path, snapshot.FeedPath) {
			client.Token = gatewayToken
		} else if path == "/v1/me" {
			client.Token = dumpToken
		}
		var got any
		devtest.Check(t, client.Do(ctx, "GET", path, nil, &got))
		if where, found := lacking(got, want); found {
			t.Errorf("%s: %s", path, where)
		}
	}

	client.Token = adminToken
	if cart, err := client.GetTenant(ctx, "cart"); err != nil || cart.Policy.MaxCommandMS != 250 || cart.Policy.ScriptMemoryBytes != 64<<20 {
		t.Errorf("a stored tenant lacks the default limits of a command: %+v (error %v)", cart.Policy, err)
	}

	var refused struct{ Items []map[string]any }
	devtest.Check(t, client.Do(ctx, "GET", "/v1/tenants/cart/refused-commands", nil, &refused))
	if r := refused.Items; len(r) != 1 || r[0]["reason"] != "hot_key" || r[0]["count"] != 7.0 || r[0]["client"] != "web" {
		t.Errorf("the stored refusals are %v", r)
	}

	// No answer has a cluster's password.
	registry, err := store.Open(ctx, database, slog.New(slog.DiscardHandler))
	devtest.Check(t, err)
	defer registry.Close()
	key, err := auth.ParseKey(dumpKey)
	devtest.Check(t, err)
	keyring, err := provision.OpenKeyring(ctx, registry, key, nil)
	devtest.Check(t, err)
	cluster, err := registry.Cluster(ctx, "solo")
	devtest.Check(t, err)
	if admin, err := keyring.Admin(cluster); err != nil || admin.User.Password != "example" {
		t.Errorf("the cluster's password is not the one that was stored (error %v)", err)
	}
}

func TestRegistryWithATenantInTheLedgersDatabaseIsRefused(t *testing.T) {
	t.Parallel()
	database := devtest.Database(t)
	psql(t, database, "--single-transaction", "--file", "testdata/registry-schema-10.sql",
		"--command", "RESET search_path; UPDATE databases SET number = 1 WHERE user_tag = 'edf23db47680'")
	registry, err := store.Open(t.Context(), database, slog.New(slog.DiscardHandler))
	if err == nil {
		registry.Close()
		t.Fatal("it opened")
	}
	mentions(t, err.Error(), "database 1 is for the ledger, and these tenants have it: idle; delete them")
}

func TestGatewayThatMeetsALaterLedgerSaysSoAndServesOn(t *testing.T) {
	t.Parallel()
	const refusal = "the tenant's ledger is in format 2, and this gateway reads 1; upgrade it"
	p := start(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{standalone("solo", 0)}})
	tenant := p.create("cart", "solo")
	key := probe.Locate(t, p.Stack, "cart").ID.LedgerPrefix() + "format"
	devtest.Check(t, p.Cluster("solo").Nodes()[0].DoIn(t.Context(), snapshot.LedgerDatabase, "HSET", key, "version", "2").Error())

	client := p.signIn(tenant)
	devtest.Eventually(t, func() error {
		if client.Want("+OK", "SET", "k", "v"); !strings.Contains(readText(t, p.Gateways[0].LogPath()), refusal) {
			return errors.New("the gateway has not logged the refusal")
		}
		return nil
	})
	client.Want("-UNAVAILABLE "+refusal, "SCRIPT", "LOAD", "return 1")
	p.signIn(tenant).Want("+OK", "SET", "large", strings.Repeat("v", 1<<20))
	client.Want(`"v"`, "EVAL", "return redis.call('GET', KEYS[1])", "1", "k")
}
