package differential

import (
	"flag"
	"fmt"
	"log"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/command/example"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestMain(m *testing.M) {
	// The command line is parsed later, and overrides these.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "40", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	devtest.Main(m)
}

// pair is a tenant, and a plain Valkey that accepts the tenant's credential.
type pair struct {
	tenant         api.CreatedTenant
	gateway, plain string
	// prefixes begin keys. A sharded tenant's are hash tags.
	prefixes []string
}

func (p *pair) sharded() bool { return p.tenant.Mode == snapshot.ModeSharded }

func newTenant(t *testing.T, mode snapshot.Mode, policy api.PolicyPatch) api.CreatedTenant {
	t.Helper()
	policy.TimeoutMS = new(int64(20_000)) // tests share their machine with compilers
	tenant := api.NewTenant{Mode: mode, Policy: policy, Quota: api.QuotaPatch{OpsPerSecond: new(int64(10_000_000)), BytesPerSecond: new(int64(10 << 30)), Connections: new(int64(10_000))}}
	if mode == snapshot.ModeSharded {
		tenant.Clusters = []string{"alpha", "beta"}
	}
	return devtest.Tenant(t, devtest.SharedStack(t), tenant)
}

func newPair(t *testing.T, mode snapshot.Mode) *pair {
	t.Helper()
	p := &pair{
		tenant:  newTenant(t, mode, api.PolicyPatch{}),
		gateway: devtest.SharedStack(t).Gateways[0].Addr, plain: devtest.PlainValkey(t).Addr,
		prefixes: []string{"", "other:"},
	}
	if p.sharded() {
		p.prefixes = []string{"{a}", "{b}", "{c}", "{d}"}
	}
	admin, credential := wire.Dial(t, p.plain), p.tenant.Credential
	admin.Want("+OK", "ACL", "SETUSER", credential.Username, "on", ">"+credential.Secret, "~*", "&*", "+@all")
	admin.Want("+OK", "ACL", "SETUSER", "default", "resetpass", ">"+credential.Secret)
	return p
}

// allowTime keeps a slow machine from having the tenant's scripts stopped, or killed as runaways.
func (p *pair) allowTime(t *testing.T) {
	t.Helper()
	stack := devtest.SharedStack(t)
	_, err := stack.API.UpdateTenant(t.Context(), p.tenant.Name, api.TenantPatch{Policy: api.PolicyPatch{MaxCommandMS: new(int64(10_000))}})
	devtest.Check(t, err)
	for _, cluster := range stack.Clusters {
		for _, node := range cluster.Primaries() {
			devtest.Check(t, node.Do(t.Context(), "CONFIG", "SET", "busy-reply-threshold", "30000").Error())
		}
	}
}

// notify turns on the keyspace events of every change, on both sides.
func (p *pair) notify(t *testing.T) {
	t.Helper()
	_, err := devtest.SharedStack(t).API.UpdateTenant(t.Context(), p.tenant.Name, api.TenantPatch{Policy: api.PolicyPatch{NotifyKeyspaceEvents: new("KEA")}})
	devtest.Check(t, err)
	wire.SignIn(t, p.plain, p.tenant.Credential, 2).Want("+OK", "CONFIG", "SET", "notify-keyspace-events", "KEA")
}

func inBothModes(t *testing.T, test func(*testing.T, *pair)) {
	for _, mode := range []snapshot.Mode{snapshot.ModeSingle, snapshot.ModeSharded} {
		t.Run(string(mode), func(t *testing.T) { test(t, newPair(t, mode)) })
	}
}

func inBothModesAndProtocols(t *testing.T, test func(t *testing.T, p *pair, protocol int)) {
	inBothModes(t, func(t *testing.T, p *pair) {
		for _, protocol := range []int{2, 3} {
			t.Run(fmt.Sprintf("RESP%d", protocol), func(t *testing.T) { test(t, p, protocol) })
		}
	})
}

func (p *pair) maker(prefixes ...string) example.Maker {
	return example.Maker{Prefixes: prefixes, User: p.tenant.Credential.Username, Secret: p.tenant.Credential.Secret}
}

// twins is a connection to each side of a pair.
type twins struct {
	t              wire.T
	gateway, plain *wire.Conn
	judge          judge
	sent           []string
}

func (p *pair) connect(t wire.T, protocol int) *twins {
	t.Helper()
	return &twins{
		t:       t,
		gateway: wire.SignIn(t, p.gateway, p.tenant.Credential, protocol),
		plain:   wire.SignIn(t, p.plain, p.tenant.Credential, protocol),
	}
}

// same sends requests, each with one reply, in one write to each side, and
// returns the gateway's replies once they have matched Valkey's.
func (c *twins) same(requests ...[]string) []wire.Value {
	c.t.Helper()
	var raw strings.Builder
	for _, request := range requests {
		raw.WriteString(wire.Encode(request...))
	}
	c.gateway.SendRaw(raw.String())
	c.plain.SendRaw(raw.String())
	replies := make([]wire.Value, len(requests))
	for i, request := range requests {
		c.sent = append(c.sent, fmt.Sprintf("%q", request))
		got, want := c.gateway.Next(), c.plain.Next()
		if !c.judge.agree(request, got, want) {
			c.t.Fatalf("the last of these differs:\n%s\ngateway: %.2000s\nValkey:  %.2000s", strings.Join(c.sent, "\n"), got, want)
		}
		replies[i] = got
	}
	return replies
}

// each is same, without pipelining, for requests whose words hold no spaces.
func (c *twins) each(requests ...string) {
	c.t.Helper()
	for _, request := range requests {
		c.same(strings.Fields(request))
	}
}

// seed leaves both sides with only the examples' keys and script.
func (c *twins) seed(prefixes ...string) {
	c.t.Helper()
	requests := [][]string{{"FLUSHALL"}, {"SCRIPT", "FLUSH"}}
	for _, prefix := range prefixes {
		requests = append(requests, example.Seed(prefix)...)
	}
	c.same(requests...)
	c.sent = nil
}

// sameKeyspace compares every key's type, content and expiry, in each database that the examples use.
func (c *twins) sameKeyspace() {
	c.t.Helper()
	for _, database := range []string{"2", "1", "0"} {
		c.each("SELECT " + database)
		c.sameDatabase()
	}
}

func (c *twins) sameDatabase() {
	c.t.Helper()
	keys := c.same([]string{"KEYS", "*"})[0].Texts()
	var types, reads [][]string
	for _, key := range keys {
		types = append(types, []string{"TYPE", key})
	}
	for i, kind := range c.same(types...) {
		key := keys[i]
		reads = append(reads, []string{"PEXPIRETIME", key})
		reads = append(reads, map[string][][]string{
			"string": {{"GET", key}},
			"list":   {{"LRANGE", key, "0", "-1"}},
			"set":    {{"SMEMBERS", key}},
			"zset":   {{"ZRANGE", key, "0", "-1", "WITHSCORES"}},
			"hash":   {{"HGETALL", key}, {"HPEXPIRETIME", key, "FIELDS", "4", "a", "b", "c", "n"}},
			"stream": {{"XRANGE", key, "-", "+"}, {"XINFO", "GROUPS", key}},
		}[kind.Text]...)
	}
	c.same(reads...)
}
