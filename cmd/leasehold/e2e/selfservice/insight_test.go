package selfservice

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

func TestRefusedCommandsAreListedWithTheirRemedyAndNoValue(t *testing.T) {
	t.Parallel()
	stack := devtest.SharedStack(t)
	// The limit is in CPU time, and a node on a busy machine must reach it before the script is killed.
	n := newTenant(t, stack, api.NewTenant{Policy: api.PolicyPatch{MaxCommandMS: new(int64(5))}})
	devtest.LimitKey(t, stack.API, n.Name, "hot\xff\x00", 0)
	c := n.signIn(n.Credential.Secret)
	c.Want("+OK", "CLIENT", "SETNAME", "<b>=1+1")
	c.Want(":1", "SADD", "s", "member")
	c.Want("-ERR script stopped...", "EVAL", "while true do end", "1", "private")
	for _, line := range []string{"GET hot\xff\x00", "GET hot\xff\x00", "RENAME a b", "SHUTDOWN", "JSON.SET k private", "lhs_private", "SRANDMEMBER s -9999999", "GET"} {
		if reply := c.Do(strings.Fields(line)...); reply.Kind != '-' {
			t.Fatalf("%q: %s", line, reply)
		}
	}
	devtest.Eventually(t, func() error {
		var listed string
		items := get(n, api.Client.ListRefusedCommands).Items
		for _, r := range items {
			listed += fmt.Sprintln(r.Count, r.Command, r.Code, r.Client, r.Remedy, r.Message)
		}
		if len(items) != 6 || strings.Contains(listed, "private") {
			return fmt.Errorf("got %s", listed)
		}
		return wantText(listed, "2 get THROTTLED <b>=1+1 Cache this key", "1 rename CROSSSLOT <b>=1+1 Give the keys one hash tag",
			"1 shutdown NOPERM", "1 json.set ERR <b>=1+1 Check the spelling", "1 srandmember ERR <b>=1+1 Ask for less",
			"1 eval ERR <b>=1+1 Have the script do less")
	})
}

func TestTheKeyBrowserFindsEachKeyOnceAndReadsEveryType(t *testing.T) {
	t.Parallel()
	const keys = 300
	stack := devtest.SharedStack(t)
	n, other := newTenant(t, stack, api.NewTenant{Clusters: []string{"alpha"}}), newTenant(t, stack, api.NewTenant{Clusters: []string{"alpha"}})
	other.signIn(other.Credential.Secret).Want("+OK", "SET", "key:theirs", "v")
	c := n.signIn(n.Credential.Secret)
	for i := range keys {
		c.Want("+OK", "SET", "key:"+strconv.Itoa(i), "v")
	}
	// After the switch, alpha still has copies of the keys that are now beta's.
	m, err := stack.API.CreateMigration(t.Context(), api.NewMigration{Tenant: n.Name, To: []string{"alpha", "beta"}, MigrationPatch: api.MigrationPatch{Auto: new(true), PauseLimitMS: new(int64(15_000))}})
	devtest.Check(t, err)
	devtest.Eventually(t, func() error {
		m, err = stack.API.GetMigration(t.Context(), m.ID)
		return cmp.Or(err, wantText(string(m.Phase), "switched"))
	})
	for line, want := range map[string]string{
		"SET s\xff \xfe EX 100":                 `string 1 true "" "\xfe"`,
		"SET long " + strings.Repeat("x", 5000): `string 5000 false "" "xxx" cut`,
		"RPUSH l a b":                           `list 2 false "0" "a" "1" "b"`,
		"HSET h f v":                            `hash 1 false "f" "v"`,
		"SADD set b a":                          `set 2 false "" "a" "" "b"`,
		"ZADD z 1.5 a":                          `zset 1 false "1.5" "a"`,
		"XADD x 1-1 f v":                        `stream 1 false "1-1 f" "v"`,
	} {
		words := strings.Fields(line)
		c.Do(words...)
		value := devtest.Must(n.stack.API.GetValue(t.Context(), n.Name, api.ValueRequest{Key: words[1]}))(t)
		got := fmt.Sprint(value.Type, " ", value.Length, value.TTLMS != nil)
		for _, e := range value.Elements {
			got += fmt.Sprintf(" %q %.3q", e.Label.AsKey().Name(), e.Value.AsKey().Name())
			if e.Value.Cut {
				got += " cut"
			}
		}
		if got != want || value.Name() != words[1] {
			t.Errorf("%q: got %s, want %s", value.Name(), got, want)
		}
	}

	found, listed := map[string]bool{}, 0
	for page := (api.Page[api.StoredKey]{Next: "0-0"}); page.Next != ""; {
		page = devtest.Must(n.stack.API.ListKeys(t.Context(), n.Name, api.KeysRequest{Match: "key:*", Cursor: page.Next}))(t).Page
		for _, key := range page.Items {
			found[key.Name()], listed = true, listed+1
		}
	}
	if len(found) != keys || listed != keys {
		t.Errorf("%d keys are listed, of which %d differ; want %d", listed, len(found), keys)
	}
	for below, want := range map[string]string{"/keys/value?key=key:theirs": "404", "/keys?cursor=x": "422", "/keys?match=*a*a*a*a*b": "422"} {
		devtest.Check(t, wantText(fmt.Sprint(stack.API.Do(t.Context(), http.MethodGet, "/v1/tenants/"+n.Name+below, nil, nil)), "status "+want))
	}
}

func TestAScriptsNodeTimeIsShownToItsTeamAndOnItsNode(t *testing.T) {
	t.Parallel()
	stack := devtest.SharedStack(t)
	n := newTenant(t, stack, api.NewTenant{Clusters: []string{"beta"}})
	n.signIn(n.Credential.Secret).Want(":1", "EVAL", "local start = os.clock() while os.clock() - start < 0.05 do end return 1", "1", "k")
	devtest.Eventually(t, func() error {
		top, err := stack.API.ListTopTenants(t.Context(), "beta", api.TopTenantsRequest{})
		devtest.Check(t, err)
		named := slices.ContainsFunc(top.Items, func(top api.TopTenant) bool { return top.Tenant == n.Name && top.NodeTimeMS >= 40 })
		if total := get(n, api.Client.GetUsage).Totals.NodeTimeMS; total < 40 || !named {
			return fmt.Errorf("the tenant has %v ms of node time, and the cluster's top tenants are %+v", total, top)
		}
		return nil
	})
}

func TestListsShowGatewaysAndTenantsUse(t *testing.T) {
	t.Parallel()
	stack := devtest.SharedStack(t)
	n := newTenant(t, stack, api.NewTenant{})
	c := n.signIn(n.Credential.Secret)
	devtest.Eventually(t, func() error {
		c.Want("+OK", "SET", "k", "v")
		tenants := devtest.Must(stack.API.ListTenants(t.Context(), api.TenantFilter{Search: strings.ToUpper(n.Name[1:])}, api.PageRequest{}))(t)
		if used := tenants.Items[0].Used; len(tenants.Items) != 1 || used.Keys != 1 || used.MemoryBytes == 0 || used.OpsPerSecond == 0 {
			return fmt.Errorf("got %+v", tenants)
		}
		gateways, err := stack.API.Text(t.Context(), "/v1/gateways")
		return cmp.Or(err, wantText(gateways, stack.Gateways[0].Addr, `"current"`))
	})
}

func TestTheKeyBrowserReadsTheDatabaseThatItIsAskedFor(t *testing.T) {
	t.Parallel()
	n := newTenant(t, devtest.SharedStack(t), api.NewTenant{})
	c := n.signIn(n.Credential.Secret)
	c.Want("+OK", "MSET", "{k}first", "0", "{k}moved", "2")
	c.Want(":1", "MOVE", "{k}moved", "2")
	for database, want := range map[int]string{0: "[{k}first]", 2: "[{k}moved]", 9: "[]"} {
		var names []string
		for page := (api.Page[api.StoredKey]{Next: "0-0"}); page.Next != ""; {
			page = devtest.Must(n.stack.API.ListKeys(t.Context(), n.Name, api.KeysRequest{Database: database, Cursor: page.Next}))(t).Page
			for _, key := range page.Items {
				names = append(names, key.Name())
			}
		}
		if fmt.Sprint(names) != want {
			t.Errorf("database %d has %q", database, names)
		}
	}
	if value := devtest.Must(n.stack.API.GetValue(t.Context(), n.Name, api.ValueRequest{Database: 2, Key: "{k}moved"}))(t); value.Elements[0].Value.Text != "2" {
		t.Errorf("got %+v", value)
	}
	if used := get(n, api.Client.GetTenant).Databases; !slices.Equal(used, []int{0, 2}) {
		t.Errorf("the tenant has used %v", used)
	}
}
