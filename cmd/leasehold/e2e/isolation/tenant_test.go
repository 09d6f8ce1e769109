package isolation

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/command/example"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestMain(m *testing.M) { devtest.Main(m) }

// tenant is a new tenant, as an application that speaks one protocol sees it.
// All those of one mode are on the same nodes, behind the same gateway.
type tenant struct {
	probe.Tenant
	stack      *devstack.Stack
	credential api.IssuedCredential
	protocol   int
}

// newTenant returns one that has some keyspace events, and has used its databases 0 to 2.
func newTenant(t *testing.T, mode snapshot.Mode, protocol int, events string) *tenant {
	t.Helper()
	wanted := api.NewTenant{
		Mode: mode, Clusters: []string{"solo-1"},
		Quota:  api.QuotaPatch{MemoryBytes: new(int64(32 << 20)), OpsPerSecond: new(int64(10_000_000)), BytesPerSecond: new(int64(10 << 30)), Connections: new(int64(10_000))},
		Policy: api.PolicyPatch{TimeoutMS: new(int64(20_000)), ClusterAPI: new(true), NotifyKeyspaceEvents: &events}, // tests share their machine with compilers
	}
	if mode == snapshot.ModeSharded {
		wanted.Clusters = []string{"alpha", "beta"}
	}
	stack := devtest.SharedStack(t)
	created := devtest.Tenant(t, stack, wanted)
	succeed(t, wire.SignIn(t, stack.Gateways[0].Addr, created.Credential, 2), []string{"SELECT", "1"}, []string{"SELECT", "2"}, []string{"QUIT"})
	return &tenant{Tenant: probe.Locate(t, stack, created.Name), stack: stack, credential: created.Credential, protocol: protocol}
}

func everyWay(t *testing.T, test func(*testing.T, *tenant)) {
	for _, mode := range []snapshot.Mode{snapshot.ModeSingle, snapshot.ModeSharded} {
		for _, protocol := range []int{2, 3} {
			t.Run(fmt.Sprintf("%s/RESP%d", mode, protocol), func(t *testing.T) { test(t, newTenant(t, mode, protocol, "KEA")) })
		}
	}
}

func (n *tenant) connect(t *testing.T) *wire.Conn {
	t.Helper()
	return wire.SignIn(t, n.stack.Gateways[0].Addr, n.credential, n.protocol)
}

func (n *tenant) maker(prefix string) example.Maker {
	return example.Maker{Prefixes: []string{prefix}, User: n.credential.Username, Secret: n.credential.Secret}
}

// inLua returns a request that has a script run another on the node of a key.
func inLua(key string, request []string) []string {
	return append([]string{"EVAL", "return redis.call(unpack(ARGV))", "1", key}, request...)
}

func encode(requests ...[]string) string {
	var raw strings.Builder
	for _, request := range requests {
		raw.WriteString(wire.Encode(request...))
	}
	return raw.String()
}

// succeed pipelines requests that each have one reply, which must be no error.
func succeed(t *testing.T, c *wire.Conn, requests ...[]string) []wire.Value {
	t.Helper()
	c.SendRaw(encode(requests...))
	replies := make([]wire.Value, len(requests))
	for i, request := range requests {
		if replies[i] = c.Next(); replies[i].Kind == '-' {
			t.Fatalf("%q: %s", request, replies[i])
		}
	}
	return replies
}

// contents returns each key of a tenant's databases 0 and 1, with its value and expiry.
func contents(t *testing.T, c *wire.Conn) map[string]string {
	t.Helper()
	c.Want("+OK", "SELECT", "1")
	all := make(map[string]string)
	for key, value := range selectedContents(t, c) {
		all[key+" in database 1"] = value
	}
	c.Want("+OK", "SELECT", "0")
	maps.Copy(all, selectedContents(t, c))
	return all
}

func selectedContents(t *testing.T, c *wire.Conn) map[string]string {
	t.Helper()
	keys := c.Want("*[...", "KEYS", "*").Texts()
	var reads [][]string
	for _, key := range keys {
		reads = append(reads, []string{"DUMP", key}, []string{"PEXPIRETIME", key})
	}
	all, replies := make(map[string]string), succeed(t, c, reads...)
	for i, key := range keys {
		all[key] = fmt.Sprint(replies[2*i : 2*i+2])
	}
	return all
}

func wantContents(t *testing.T, c *wire.Conn, want map[string]string) {
	t.Helper()
	got := contents(t, c)
	for key, value := range want {
		if got[key] != value {
			t.Errorf("%s was %s, and is %s", key, value, got[key])
		}
	}
	if len(got) != len(want) {
		t.Errorf("there were %d keys, and are %d", len(want), len(got))
	}
}
