// Package migration tests that tenants move, grow and are imported with nothing
// lost and nothing noticed, also while parts of the platform fail.
package migration

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

const mib = 1 << 20

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "tenantd" {
		runTrappedTenantd()
	}
	debug.SetGCPercent(400) // The heap is small, and would be collected all the time.
	devtest.Main(m)
}

// patient keeps a loaded machine's pauses from being taken for failures.
var patient = devstack.Settings{"busy-reply-threshold": "30000", "cluster-node-timeout": "30000"}

// clusters returns one for each name: standalone where that starts with "solo".
func clusters(names ...string) (all []devstack.ClusterOptions) {
	for _, name := range names {
		options := devstack.ClusterOptions{Name: name, Primaries: 2, Settings: patient}
		if strings.HasPrefix(name, "solo") {
			options.Kind, options.Primaries = snapshot.KindStandalone, 1
		}
		all = append(all, options)
	}
	return all
}

// platform starts two gateways before the named clusters.
func platform(t *testing.T, names ...string) *devstack.Stack {
	t.Helper()
	return devtest.Stack(t, devstack.StackOptions{Gateways: 2, Clusters: clusters(names...)})
}

// sharedPlatform has alpha, beta, solo-1 and solo-2, with room for the tenants of all the tests that use it.
// Those must not harm its processes, change its nodes, or look at anything but their own tenants.
func sharedPlatform(t *testing.T) *devstack.Stack {
	t.Helper()
	options := clusters("alpha", "beta", "solo-1", "solo-2")
	for i := range options {
		options[i].MaxMemory = 4 << 30
	}
	return devtest.SharedStackWith(t, "migration", devstack.StackOptions{Gateways: 2, Clusters: options})
}

// tenant is a tenant with the platform that serves it.
type tenant struct {
	api.CreatedTenant
	t     *testing.T
	stack *devstack.Stack
	api   api.Client
	// id is that of its latest migration.
	id string
	// hurried counts the calls of hurry that have not been ended.
	hurried atomic.Int32
}

// hurry has the tenant's clients send at their full rate, until the function returned is called.
// It is for the moments at which a write could be lost.
func (n *tenant) hurry() (relax func()) {
	n.hurried.Add(1)
	return func() { n.hurried.Add(-1) }
}

// pace is a client's rest between two requests. It is the one given while the tenant is hurried, and
// longer otherwise, so that the test's own waits do not fill the machine with traffic.
func (n *tenant) pace(hurried time.Duration) {
	if n.hurried.Load() > 0 {
		time.Sleep(hurried)
	} else {
		time.Sleep(15 * time.Millisecond)
	}
}

func newTenant(t *testing.T, stack *devstack.Stack, on ...string) *tenant {
	t.Helper()
	return createTenant(t, stack, api.NewTenant{Clusters: on})
}

// createTenant creates a tenant that meets no rate and no deadline but those given.
func createTenant(t *testing.T, stack *devstack.Stack, wanted api.NewTenant) *tenant {
	t.Helper()
	wanted.Quota.OpsPerSecond = cmp.Or(wanted.Quota.OpsPerSecond, new(int64(10_000_000)))
	wanted.Quota.BytesPerSecond, wanted.Policy.TimeoutMS = new(int64(10<<30)), cmp.Or(wanted.Policy.TimeoutMS, new(int64(20_000)))
	if strings.HasPrefix(wanted.Clusters[0], "solo") {
		wanted.Mode = snapshot.ModeSingle
	}
	n := &tenant{CreatedTenant: devtest.Tenant(t, stack, wanted), t: t, stack: stack, api: stack.API}
	// tenantd does not wait long for a slow gateway.
	for _, gateway := range stack.Gateways {
		devtest.Eventually(t, func() error {
			c := wire.Dial(t, gateway.Addr)
			defer func() { _ = c.Close() }()
			return asError(c.Do("AUTH", n.Credential.Secret))
		})
	}
	return n
}

func asError(reply wire.Value) error {
	if reply.Kind == '-' {
		return fmt.Errorf("%s", reply)
	}
	return nil
}

func (n *tenant) signIn(gateway int) *wire.Conn { return n.signInWith(gateway, 2) }

func (n *tenant) signInWith(gateway, protocol int) *wire.Conn {
	n.t.Helper()
	return wire.SignIn(n.t, n.stack.Gateways[gateway].Addr, n.Credential, protocol)
}

func (n *tenant) placed() probe.Tenant { return probe.Locate(n.t, n.stack, n.Name) }

// unhindered are settings under which a loaded machine slows nothing down to a failure.
func unhindered() api.MigrationPatch {
	return api.MigrationPatch{PauseLimitMS: new(int64(40_000)), KeysPerSecond: new(int64(0)), BytesPerSecond: new(int64(0))}
}

// move starts a migration, and returns once it is ready.
func (n *tenant) move(to ...string) api.Migration {
	n.t.Helper()
	n.start(api.NewMigration{To: to, MigrationPatch: unhindered()})
	defer n.hurry()()
	return n.await("ready")
}

func (n *tenant) start(request api.NewMigration) {
	n.t.Helper()
	request.Tenant = n.Name
	m, err := n.api.CreateMigration(n.t.Context(), request)
	devtest.Check(n.t, err)
	n.id = m.ID
}

// migration returns the latest migration as it is now.
func (n *tenant) migration() api.Migration {
	n.t.Helper()
	return devtest.Must(n.api.GetMigration(n.t.Context(), n.id))(n.t)
}

// update changes the migration's settings.
func (n *tenant) update(settings api.MigrationPatch) {
	n.t.Helper()
	_, err := n.api.UpdateMigration(n.t.Context(), n.id, settings)
	devtest.Check(n.t, err)
}

// try asks once for the step with the given name.
func (n *tenant) try(step string) (api.Migration, error) {
	return devstack.StepMigration(n.t.Context(), n.api, n.id, step, api.Step{})
}

// await returns the migration once it is in a phase, and in sync or else cleaned up.
func (n *tenant) await(phase api.Phase) api.Migration {
	n.t.Helper()
	return n.until(func(m api.Migration) bool {
		return m.Phase == phase && m.Pending == "" && !m.Cleaning && (m.Progress.InSync || phase == "done" || phase == "cancelled")
	})
}

func (n *tenant) until(reached func(api.Migration) bool) (m api.Migration) {
	n.t.Helper()
	devtest.EventuallyWithin(n.t, 90*time.Second, func() (err error) {
		if m, err = n.api.GetMigration(n.t.Context(), n.id); err == nil && !reached(m) {
			time.Sleep(40 * time.Millisecond)
			err = fmt.Errorf("the migration is at %+v", m)
		}
		return err
	})
	return m
}

// step takes a step that must lead to its phase.
func (n *tenant) step(step string) api.Migration {
	n.t.Helper()
	relax := n.hurry()
	m, err := n.try(step)
	relax()
	devtest.Check(n.t, err)
	phase := map[string]api.Phase{"switch": "switched", "rollback": "ready", "decommission": "done", "cancel": "cancelled"}[step]
	if m.Phase != phase {
		n.t.Fatalf("after %s the migration is at %+v", step, m)
	}
	return n.await(phase)
}

// stepOnceAllowed asks for a step until it is taken, as after a change that has both sides scanned again.
func (n *tenant) stepOnceAllowed(step string) {
	n.t.Helper()
	devtest.Eventually(n.t, func() error {
		_, err := n.try(step)
		return err
	})
}

// stepAcceptingLoss takes a step that must say what it has lost, and lead to a phase.
func (n *tenant) stepAcceptingLoss(step string, phase api.Phase) api.Migration {
	n.t.Helper()
	m, err := devstack.StepMigration(n.t.Context(), n.api, n.id, step, api.Step{AcceptLoss: true})
	if devtest.Check(n.t, err); m.AcceptedLoss == "" || m.Phase != phase && (phase != "ready" || m.Phase != "dual_write") {
		n.t.Fatalf("after %s the migration is at %+v", step, m)
	}
	return m
}

// refused checks that a step gets 409, with all the words in its answer.
func (n *tenant) refused(step string, words ...string) {
	n.t.Helper()
	_, err := n.try(step)
	wantRefusal(n.t, err, http.StatusConflict, words...)
}

func wantRefusal(t *testing.T, err error, status int, words ...string) {
	t.Helper()
	if api.Status(err) != status || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(err.Error(), word) }) {
		t.Fatalf("got %v, want status %d with %q", err, status, words)
	}
}

// wantOn checks where the tenant is.
func (n *tenant) wantOn(mode snapshot.Mode, clusters ...string) {
	n.t.Helper()
	now, err := n.api.GetTenant(n.t.Context(), n.Name)
	if devtest.Check(n.t, err); now.Mode != mode || !slices.Equal(now.Clusters, clusters) {
		n.t.Fatalf("the tenant is in mode %s on %v, want %s on %v", now.Mode, now.Clusters, mode, clusters)
	}
}

// follower returns the database that has the follower's copy of a key.
func (n *tenant) follower(key string) probe.Database {
	n.t.Helper()
	p := n.placed()
	f := p.Placement.Follower
	p.Mode, p.Placement.Databases, p.Placement.Partitions = f.Mode, f.Databases, f.Partitions
	return p.Holder(n.t, key)
}

func (n *tenant) direct(db probe.Database, words ...string) valkey.ValkeyResult {
	return db.Node.DoIn(n.t.Context(), db.Number, words...)
}

// run sends count commands in pipelines. None may fail.
func run(t *testing.T, c *wire.Conn, count int, command func(i int) []string) (replies []wire.Value) {
	t.Helper()
	const depth = 500
	for from := 0; from < count; from += depth {
		var raw strings.Builder
		for i := from; i < min(from+depth, count); i++ {
			raw.WriteString(wire.Encode(command(i)...))
		}
		c.SendRaw(raw.String())
		for i := from; i < min(from+depth, count); i++ {
			reply := c.Next()
			if replies = append(replies, reply); reply.Kind == '-' {
				t.Fatalf("%.80q: %s", command(i), reply)
			}
		}
	}
	return replies
}

func key(i int) string { return "key:" + strconv.Itoa(i) }

// fill writes count keys, whose values are their names.
func (n *tenant) fill(count int) {
	n.t.Helper()
	run(n.t, n.signIn(0), count, func(i int) []string { return []string{"SET", key(i), key(i)} })
}

func (n *tenant) wantFilled(count int) {
	n.t.Helper()
	for i, reply := range run(n.t, n.signIn(1), count, func(i int) []string { return []string{"GET", key(i)} }) {
		if reply.Text != key(i) {
			n.t.Fatalf("%s is %s", key(i), reply)
		}
	}
}

// repeat calls step until the function returned is called, or the test ends.
func repeat(t *testing.T, step func(i int) error) (stop func()) {
	var over atomic.Bool
	ended := make(chan error, 1)
	go func() {
		var err error
		for i := 0; err == nil && !over.Load(); i++ {
			err = step(i)
		}
		ended <- err
	}()
	stop = sync.OnceFunc(func() {
		over.Store(true)
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return stop
}

// exchange sends commands in one write, and returns their replies. Any goroutine may call it.
func exchange(c *wire.Conn, commands ...[]string) (replies []wire.Value, err error) {
	var raw strings.Builder
	for _, words := range commands {
		raw.WriteString(wire.Encode(words...))
	}
	err = c.TryWrite(raw.String())
	for range commands {
		var reply wire.Value
		if err == nil {
			reply, err = c.TryRead()
		}
		replies = append(replies, reply)
	}
	return replies, err
}

// succeed is exchange where no command may fail.
func succeed(c *wire.Conn, commands ...[]string) ([]wire.Value, error) {
	replies, err := exchange(c, commands...)
	for i, reply := range replies {
		if err == nil && (reply.Kind == '-' || slices.ContainsFunc(reply.Items, func(v wire.Value) bool { return v.Kind == '-' })) {
			err = fmt.Errorf("%.80q: %s", commands[i], reply)
		}
	}
	return replies, err
}

func words(line string) []string { return strings.Fields(line) }
