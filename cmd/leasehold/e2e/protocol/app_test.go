package protocol

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/reuse"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestMain(m *testing.M) { devtest.Main(m) }

const (
	single  = snapshot.ModeSingle
	sharded = snapshot.ModeSharded
)

// second is the gateway that these tests add to the shared stack.
var second struct {
	once    sync.Once
	gateway *devstack.Gateway
	err     error
}

// tenants are those that the tests have finished with.
var tenants reuse.Tenants

// app is an empty tenant, as an application that speaks one protocol sees it.
type app struct {
	*testing.T
	tenant   api.CreatedTenant
	protocol int
	stack    *devstack.Stack
	gateways []*devstack.Gateway
	// discard keeps a tenant that is no longer as it was created from going to another test.
	discard func()
}

// sharedGateways returns both gateways of the shared stack.
func sharedGateways(t *testing.T) []*devstack.Gateway {
	t.Helper()
	stack := devtest.SharedStack(t)
	second.once.Do(func() { second.gateway, second.err = stack.StartGateway(t.Context()) })
	devtest.Check(t, second.err)
	return []*devstack.Gateway{stack.Gateways[0], second.gateway}
}

// inMode returns a tenant on the shared stack's clusters for a mode.
func inMode(mode snapshot.Mode) api.NewTenant {
	if mode == sharded {
		return api.NewTenant{Mode: mode, Clusters: []string{"alpha", "beta"}}
	}
	return api.NewTenant{Mode: mode, Clusters: []string{"solo-1"}}
}

// roomy puts a tenant's quotas and deadline out of the tests' way.
func roomy(tenant api.NewTenant) api.NewTenant {
	tenant.Quota = api.QuotaPatch{MemoryBytes: new(int64(16 << 20)), OpsPerSecond: new(int64(100_000_000)), BytesPerSecond: new(int64(1 << 38)), Connections: new(int64(10_000))}
	tenant.Policy.TimeoutMS = new(int64(20_000))
	return tenant
}

// newApp creates a tenant that no gateway has served yet.
func newApp(t *testing.T, mode snapshot.Mode, protocol int) *app {
	t.Helper()
	gateways := sharedGateways(t)
	a := appOn(t, devtest.SharedStack(t), inMode(mode), protocol)
	a.gateways = gateways
	return a
}

// borrowApp is newApp with a tenant that another test may have used.
func borrowApp(t *testing.T, tenant api.NewTenant, protocol int) *app {
	t.Helper()
	a := &app{T: t, protocol: protocol, stack: devtest.SharedStack(t), gateways: sharedGateways(t)}
	a.tenant, a.discard = tenants.Borrow(t, a.gateways, roomy(tenant))
	return a
}

// appOn creates a tenant on a stack.
func appOn(t *testing.T, stack *devstack.Stack, tenant api.NewTenant, protocol int) *app {
	t.Helper()
	return &app{T: t, tenant: devtest.Tenant(t, stack, roomy(tenant)), protocol: protocol, stack: stack, gateways: stack.Gateways, discard: func() {}}
}

// usedApp is borrowApp for a tenant like newApp's.
func usedApp(t *testing.T, mode snapshot.Mode, protocol int) *app {
	t.Helper()
	return borrowApp(t, inMode(mode), protocol)
}

func inEach(t *testing.T, get func(*testing.T, snapshot.Mode, int) *app, modes []snapshot.Mode, protocols []int, test func(*app)) {
	for _, mode := range modes {
		for _, protocol := range protocols {
			t.Run(fmt.Sprintf("%s/RESP%d", mode, protocol), func(t *testing.T) { test(get(t, mode, protocol)) })
		}
	}
}

// everyWay runs a test in both modes and both protocols.
func everyWay(t *testing.T, test func(*app)) {
	inEach(t, usedApp, []snapshot.Mode{single, sharded}, []int{2, 3}, test)
}

// everyWayAnew is everyWay for a test that must know all of its tenant's backend connections.
func everyWayAnew(t *testing.T, test func(*app)) {
	inEach(t, newApp, []snapshot.Mode{single, sharded}, []int{2, 3}, test)
}

func whenSharded(t *testing.T, test func(*app)) {
	inEach(t, usedApp, []snapshot.Mode{sharded}, []int{2, 3}, test)
}

func inRESP3(t *testing.T, test func(*app)) {
	inEach(t, usedApp, []snapshot.Mode{single, sharded}, []int{3}, test)
}

// neighbour returns another tenant on the same nodes.
func (a *app) neighbour() *app { return usedApp(a.T, a.tenant.Mode, a.protocol) }

// through returns the same tenant behind one gateway only.
func (a *app) through(gateway *devstack.Gateway) *app {
	a.discard()
	other := *a
	other.gateways = []*devstack.Gateway{gateway}
	return &other
}

// in returns the same tenant for a subtest.
func (a *app) in(t *testing.T) *app {
	other := *a
	other.T = t
	return &other
}

// connect signs in to a gateway. Numbers past the last one start again.
func (a *app) connect(gateway int) *wire.Conn {
	a.Helper()
	return wire.SignIn(a.T, a.gateways[gateway%len(a.gateways)].Addr, a.tenant.Credential, a.protocol)
}

func (a *app) check(err error) {
	a.Helper()
	devtest.Check(a.T, err)
}

func (a *app) change(change api.TenantPatch) {
	a.Helper()
	a.discard()
	_, err := a.stack.API.UpdateTenant(a.Context(), a.tenant.Name, change)
	a.check(err)
}

func (a *app) setPolicy(policy api.PolicyPatch) {
	a.Helper()
	a.change(api.TenantPatch{Policy: policy})
}

func (a *app) setMemory(bytes int64) {
	a.Helper()
	a.change(api.TenantPatch{Quota: api.QuotaPatch{MemoryBytes: new(bytes)}})
}

// either returns the text for the app's protocol.
func (a *app) either(resp2, resp3 string) string {
	if a.protocol == 2 {
		return resp2
	}
	return resp3
}

func (a *app) nullArray() string { return a.either("*nil", "nil") }

// push returns how wire shows a push with the given items.
func (a *app) push(items string) string { return a.either("*[", ">[") + items + "]" }

// await repeats a command until its reply is want.
func (a *app) await(c *wire.Conn, want string, words ...string) {
	a.Helper()
	devtest.Eventually(a.T, func() error {
		if got := c.Do(words...).String(); got != want {
			return fmt.Errorf("%q: got %s, want %s", words, got, want)
		}
		return nil
	})
}

// metric returns the value of a series on the first gateway, or 0 without one.
func (a *app) metric(series string) float64 {
	a.Helper()
	_, after, _ := strings.Cut(string(probe.Scrape(a, a.gateways[0])), "\n"+series+" ")
	text, _, _ := strings.Cut(after, "\n")
	value, err := strconv.ParseFloat(cmp.Or(text, "0"), 64)
	a.check(err)
	return value
}

// dedicated counts the tenant's dedicated connections on the first gateway,
// those that are kept for the next borrower included.
func (a *app) dedicated() int {
	a.Helper()
	return int(a.metric(fmt.Sprintf("leasehold_gateway_dedicated_connections{tenant=%q}", a.tenant.Name)))
}

func (a *app) awaitDedicated(want int) {
	a.Helper()
	a.awaitCount("dedicated connections", want, a.dedicated)
}

func (a *app) awaitCount(what string, want int, count func() int) {
	a.Helper()
	devtest.Eventually(a.T, func() error {
		if got := count(); got != want {
			return fmt.Errorf("%d %s, want %d", got, what, want)
		}
		return nil
	})
}

// wantSet checks that got holds each of want once, in any order.
func (a *app) wantSet(got, want []string) {
	a.Helper()
	surplus := make(map[string]int)
	for _, item := range got {
		surplus[item]++
	}
	for _, item := range want {
		surplus[item]--
	}
	if maps.DeleteFunc(surplus, func(_ string, n int) bool { return n == 0 }); len(surplus) > 0 {
		a.Fatalf("got %d items, want %d; too many or too few of: %.400s", len(got), len(want), fmt.Sprint(surplus))
	}
}

// wantWords checks that a reply says each of the given things.
func (a *app) wantWords(reply wire.Value, words ...string) {
	a.Helper()
	for _, word := range words {
		if !strings.Contains(reply.Text, word) {
			a.Fatalf("%s does not say %q", reply, word)
		}
	}
}

// pipeline encodes commands whose words have no spaces.
func pipeline(commands ...string) string {
	var out strings.Builder
	for _, command := range commands {
		out.WriteString(wire.Encode(strings.Fields(command)...))
	}
	return out.String()
}

// transact sends commands between MULTI and EXEC in one write, and leaves
// EXEC's reply to be read.
func transact(c *wire.Conn, commands ...string) *wire.Conn {
	c.SendRaw(pipeline(slices.Concat([]string{"MULTI"}, commands, []string{"EXEC"})...))
	c.Want("+OK")
	for range commands {
		c.Want("+QUEUED")
	}
	return c
}

// fill sets count keys that start with prefix, and returns their names.
func fill(c *wire.Conn, prefix string, count int) []string {
	keys, words := make([]string, count), []string{"MSET"}
	for i := range keys {
		keys[i] = prefix + strconv.Itoa(i)
		words = append(words, keys[i], "v")
	}
	c.Want("+OK", words...)
	return keys
}

// repeat calls step in the background with 0, 1, 2 and so on, until stop.
func (a *app) repeat(step func(i int) error) (stop func()) {
	var stopped atomic.Bool
	var running sync.WaitGroup
	running.Go(func() {
		for i := 0; !stopped.Load(); i++ {
			if err := step(i); err != nil {
				a.Error(err)
				return
			}
		}
	})
	return func() {
		stopped.Store(true)
		running.Wait()
	}
}
