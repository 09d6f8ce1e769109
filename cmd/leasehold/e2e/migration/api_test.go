package migration

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func wantReserved(t *testing.T, stack *devstack.Stack, want map[string]int64) {
	t.Helper()
	devtest.Eventually(t, func() error {
		for name, bytes := range want {
			if c := devtest.Must(stack.API.GetCluster(t.Context(), name))(t); c.ReservedBytes != bytes {
				return fmt.Errorf("%s has %d MiB reserved, want %d", name, c.ReservedBytes/mib, bytes/mib)
			}
		}
		return nil
	})
}

func TestEachPhaseAllowsOnlyItsOwnSteps(t *testing.T) {
	t.Parallel()
	stack := platform(t, "alpha", "beta")
	n := newTenant(t, stack, "alpha")
	n.fill(2000)
	refusesAllBut := func(phase string, allowed ...string) {
		t.Helper()
		for _, step := range words("switch rollback decommission cancel") {
			if !slices.Contains(allowed, step) {
				n.refused(step, "in phase "+phase)
			}
		}
	}
	n.start(api.NewMigration{To: words("beta"), MigrationPatch: api.MigrationPatch{KeysPerSecond: new(int64(10))}})
	wantReserved(t, stack, map[string]int64{"alpha": 64 * mib, "beta": 64 * mib})
	n.until(func(m api.Migration) bool { return m.Progress.KeysCopied > 0 })
	copies := n.follower(key(0))
	refusesAllBut("dual_write", "cancel")
	_, err := stack.API.CreateMigration(t.Context(), api.NewMigration{Tenant: n.Name, To: words("alpha beta")})
	wantRefusal(t, err, http.StatusConflict, n.id, "under way")
	wantRefusal(t, stack.API.DeleteCluster(t.Context(), "beta"), http.StatusConflict, "still holds")
	page, err := stack.TenantdHTTP.Text(t.Context(), "/metrics")
	for _, series := range []string{`phase{phase="dual_write",strategy="copy",tenant="` + n.Name + `"} 1`, `keys{tenant="` + n.Name + `"} 2000`, "lag_seconds{", "remaining_seconds{"} {
		if devtest.Check(t, err); !strings.Contains(page, "leasehold_migration_"+series) {
			t.Errorf("the metrics lack %s", series)
		}
	}
	n.step("cancel")
	refusesAllBut("cancelled", "cancel")
	wantReserved(t, stack, map[string]int64{"alpha": 64 * mib, "beta": 0})
	if left := copies.Keys(t); left > 0 {
		t.Errorf("%d copies are left", left)
	}

	n.move("alpha", "beta")
	refusesAllBut("ready", "switch", "cancel")
	n.step("switch")
	refusesAllBut("switched", "switch", "rollback", "decommission")
	wantReserved(t, stack, map[string]int64{"alpha": 64 * mib, "beta": 32 * mib})
	n.step("decommission")
	refusesAllBut("done", "decommission")
	wantReserved(t, stack, map[string]int64{"alpha": 32 * mib, "beta": 32 * mib})

	// Cancelling leaves no copy on a cluster that the tenant keeps.
	n.move("alpha")
	n.step("cancel")
	stored := 0
	for _, db := range n.placed().Databases() {
		stored += db.Keys(t)
	}
	if n.wantFilled(2000); stored != 2000 {
		t.Errorf("the nodes hold %d keys", stored)
	}
	var phases, actions []string
	for _, m := range devtest.Must(stack.API.ListMigrations(t.Context(), api.MigrationFilter{Tenant: n.Name}, api.PageRequest{}))(t).Items {
		phases = append(phases, string(m.Phase))
	}
	for _, entry := range devtest.Must(stack.API.ListAudit(t.Context(), api.AuditFilter{Outcome: api.AuditSucceeded}, api.PageRequest{Limit: 5}))(t).Items {
		actions = append(actions, strings.TrimPrefix(entry.Action, "migration."))
	}
	if !slices.Equal(phases, words("cancelled done cancelled")) || !slices.Equal(actions, words("cancel create decommission tenant.move switch")) {
		t.Errorf("the list has %q, and the audit log %q", phases, actions)
	}

	// Deleting a tenant takes its migration and both of its copies with it.
	n.move("beta")
	databases := n.placed().Databases()
	_, err = stack.API.DeleteTenant(t.Context(), n.Name)
	devtest.Check(t, err)
	wantReserved(t, stack, map[string]int64{"alpha": 0, "beta": 0})
	for _, db := range databases {
		if left := db.Keys(t); left > 0 {
			t.Errorf("%d keys are left on %s", left, db.Node.Name())
		}
	}
}

func TestAMigrationThatCannotWorkIsRefusedAndReservesNothing(t *testing.T) {
	t.Parallel()
	stack := platform(t, "alpha", "beta", "solo")
	n := createTenant(t, stack, api.NewTenant{Clusters: words("alpha"), Quota: api.QuotaPatch{MemoryBytes: new(int64(400 * mib))}})
	createTenant(t, stack, api.NewTenant{Clusters: words("beta"), Quota: api.QuotaPatch{MemoryBytes: new(int64(400 * mib))}})
	for _, c := range []struct {
		request api.NewMigration
		status  int
		words   string
	}{
		{api.NewMigration{To: words("beta")}, http.StatusConflict, "short by"},
		{api.NewMigration{To: words("alpha")}, http.StatusConflict, "nothing would move"},
		{api.NewMigration{To: words("nowhere")}, http.StatusUnprocessableEntity, "no cluster named"},
		{api.NewMigration{To: words("beta solo")}, http.StatusUnprocessableEntity, "must be the only cluster"},
		{api.NewMigration{To: words("beta beta")}, http.StatusUnprocessableEntity, "twice"},
		{api.NewMigration{To: []string{}}, http.StatusUnprocessableEntity, "body.to"},
		{api.NewMigration{To: words("beta"), Strategy: "fast"}, http.StatusUnprocessableEntity, "body.strategy"},
		{api.NewMigration{To: words("beta"), Tenant: "nobody"}, http.StatusUnprocessableEntity, "no tenant named"},
		{api.NewMigration{To: words("beta"), MigrationPatch: api.MigrationPatch{PauseLimitMS: new(int64(-1))}}, http.StatusUnprocessableEntity, "body.pause_limit_ms"},
	} {
		c.request.Tenant = cmp.Or(c.request.Tenant, n.Name)
		_, err := stack.API.CreateMigration(t.Context(), c.request)
		wantRefusal(t, err, c.status, c.words)
	}
	wantReserved(t, stack, map[string]int64{"alpha": 400 * mib, "beta": 400 * mib, "solo": 0})
}

func TestAnAutomaticMigrationSoaksAndARollbackStopsIt(t *testing.T) {
	t.Parallel()
	n := newTenant(t, sharedPlatform(t), "solo-1")
	n.fill(100)
	settings := automatic()
	settings.SoakSeconds = new(int64(3600))
	n.start(api.NewMigration{To: words("solo-2"), MigrationPatch: settings})
	n.await("switched")
	if m := n.migration(); m.SoakEndsAt == nil || m.SoakEndsAt.Sub(*m.SwitchedAt) != time.Hour {
		t.Errorf("it was switched at %s, and its soak ends at %v", m.SwitchedAt, m.SoakEndsAt)
	}
	n.wantAudited("admin create succeeded", "auto tenant.move succeeded", "auto switch succeeded")
	n.step("rollback")
	if m := n.migration(); m.Auto || m.SoakEndsAt != nil {
		t.Error("it would switch again")
	}
	settings.SoakSeconds = new(int64(2))
	n.update(settings)
	n.await("done")
	if m := n.migration(); m.EndedAt.Sub(*m.SwitchedAt) < 2*time.Second {
		t.Errorf("it was switched at %s and ended at %s", m.SwitchedAt, m.EndedAt)
	}
	n.wantFilled(100)
}

func planFor(t *testing.T, stack *devstack.Stack, goal api.Goal) api.Plan {
	t.Helper()
	return devtest.Must(stack.API.PlanMigrations(t.Context(), goal))(t)
}

// apply starts a plan's migrations, and waits until they are done.
func apply(t *testing.T, stack *devstack.Stack, plan api.Plan) {
	t.Helper()
	request := api.Rebalance{Moves: plan.Moves, Drain: plan.Drain}
	request.SoakSeconds, request.PauseLimitMS = new(int64(0)), new(int64(15_000))
	started, err := stack.API.ApplyPlan(t.Context(), request)
	devtest.Check(t, err)
	if len(started.Items) == 0 || len(started.Items) != len(plan.Moves) {
		t.Fatalf("%d migrations were started for %+v", len(started.Items), plan)
	}
	after := make(map[string]int64)
	for _, c := range plan.Clusters {
		after[c.Name] = c.ReservedBytesAfter
	}
	for _, m := range started.Items {
		(&tenant{t: t, api: stack.API, id: m.ID}).await("done")
	}
	wantReserved(t, stack, after)
}

func TestPlansEvenOutMakeRoomAndDrain(t *testing.T) {
	t.Parallel()
	stack := platform(t, "alpha", "beta", "gamma")
	var tenants []*tenant
	for i := range 6 {
		n := createTenant(t, stack, api.NewTenant{Clusters: words("alpha"), Quota: api.QuotaPatch{MemoryBytes: new(int64(80 * mib))}})
		tenants = append(tenants, n)
		// The first two hold much more than the rest.
		run(t, n.signIn(0), 100+(5-i)/4*2900, func(i int) []string { return []string{"SET", key(100 + i), strings.Repeat("v", 1000)} })
		n.fill(100)
	}
	for _, n := range tenants[:2] {
		devtest.Eventually(t, func() error {
			use, err := stack.API.GetUsage(t.Context(), n.Name)
			if err == nil && use.MemoryBytes < 2*mib {
				err = errors.New("it has not been measured yet")
			}
			return err
		})
	}
	plan := planFor(t, stack, api.Goal{})
	if heavy := func(m api.Move) bool { return m.Tenant == tenants[0].Name || m.Tenant == tenants[1].Name }; len(plan.Moves) != 4 || slices.ContainsFunc(plan.Moves, heavy) {
		t.Fatalf("want the four light tenants moved: %+v", plan)
	}
	wantReserved(t, stack, map[string]int64{"alpha": 480 * mib, "beta": 0})
	apply(t, stack, plan)
	wantReserved(t, stack, map[string]int64{"alpha": 160 * mib, "beta": 160 * mib, "gamma": 160 * mib})
	if plan = planFor(t, stack, api.Goal{}); len(plan.Moves) > 0 {
		t.Errorf("even clusters get the plan %+v", plan)
	}

	n, raise := tenants[0], api.TenantPatch{Quota: api.QuotaPatch{MemoryBytes: new(int64(600 * mib))}}
	_, err := stack.API.UpdateTenant(t.Context(), n.Name, raise)
	wantRefusal(t, err, http.StatusConflict, "it would fit after a migration to alpha, beta")
	apply(t, stack, planFor(t, stack, api.Goal{Tenant: n.Name, MemoryBytes: 600 * mib}))
	_, err = stack.API.UpdateTenant(t.Context(), n.Name, raise)
	devtest.Check(t, err)
	n.wantOn(snapshot.ModeSharded, "alpha", "beta")

	wantRefusal(t, stack.API.Do(t.Context(), http.MethodGet, "/v1/rebalance?drain=alpha&tenant=x", nil, nil), http.StatusUnprocessableEntity, "either")
	_, err = stack.API.UpdateTenant(t.Context(), n.Name, api.TenantPatch{Quota: api.QuotaPatch{MemoryBytes: new(int64(80 * mib))}})
	devtest.Check(t, err)
	apply(t, stack, planFor(t, stack, api.Goal{Drain: "alpha"}))
	devtest.Check(t, stack.API.DeleteCluster(t.Context(), "alpha"))
	for _, n := range tenants {
		n.wantFilled(100)
	}
}

func TestEndingAMigrationThatBothSweepsAndLeavesAClusterLeavesNoCopies(t *testing.T) {
	t.Parallel()
	const keys = 1000
	options := clusters("alpha", "beta", "gamma", "delta")
	for i := range options {
		options[i].Primaries = 1
	}
	stack := devtest.Stack(t, devstack.StackOptions{Gateways: 2, Clusters: options})
	n := newTenant(t, stack, "beta", "gamma")
	n.fill(keys)
	// In the first, gamma loses keys and beta is left. In the second, gamma gains beside beta.
	for _, move := range []struct{ to, steps string }{{"gamma delta alpha", "switch decommission"}, {"beta gamma", "cancel"}} {
		n.move(words(move.to)...)
		for _, step := range words(move.steps) {
			n.step(step)
		}
		stored := 0
		for _, db := range n.placed().Databases() {
			stored += db.Keys(t)
		}
		if n.wantFilled(keys); stored != keys {
			t.Errorf("after the move to %s, the nodes hold %d keys", move.to, stored)
		}
	}
}
