package migration

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// overfill writes four times a quota of 4 MiB in keys that expire, and returns how many were refused.
func overfill(c *wire.Conn) (refused int) {
	value := strings.Repeat("v", 32<<10)
	for i := range 512 {
		if reply := c.Do("SET", key(i), value, "EX", "1000"); strings.HasPrefix(reply.Text, "OOM") {
			if refused++; refused == 3 {
				break
			}
		}
	}
	return refused
}

func pushJobs(t *testing.T, c *wire.Conn) {
	t.Helper()
	run(t, c, 100, func(i int) []string { return []string{"RPUSH", "jobs", key(i)} })
}

func TestANewTenantIsSingleWhereItFitsAndKeepsItsQueue(t *testing.T) {
	t.Parallel()
	stack := platform(t, "alpha", "solo")
	create := func(wanted api.NewTenant, mode snapshot.Mode, note string) api.CreatedTenant {
		t.Helper()
		wanted.Team = devstack.Demo
		got, err := stack.API.CreateTenant(t.Context(), wanted)
		devtest.Check(t, err)
		if notes := strings.Join(got.Notes, " "); got.Mode != mode || !strings.Contains(notes, note) || (note == "") != (notes == "") ||
			got.Policy.Eviction != snapshot.EvictVolatileLRU || got.Policy.PartialReads != snapshot.PartialFail {
			t.Fatalf("got %+v, want mode %s with the note %q", got, mode, note)
		}
		return got
	}
	plain := create(api.NewTenant{Name: "plain", Quota: api.QuotaPatch{MemoryBytes: new(int64(4 * mib))}, Policy: api.PolicyPatch{TimeoutMS: new(int64(20_000))}}, snapshot.ModeSingle, "")
	create(api.NewTenant{Name: "on-alpha", Clusters: words("alpha")}, snapshot.ModeSharded, "")
	create(api.NewTenant{Name: "on-solo", Clusters: words("solo")}, snapshot.ModeSingle, "")
	create(api.NewTenant{Name: "large", Quota: api.QuotaPatch{MemoryBytes: new(int64(400 * mib))}}, snapshot.ModeSharded, "CROSSSLOT")

	c := wire.SignIn(t, stack.Gateways[0].Addr, plain.Credential, 2)
	pushJobs(t, c)
	overfill(c)
	c.Want(":100", "LLEN", "jobs")
	if keys := c.Do("DBSIZE"); len(keys.String()) > 4 || keys.String() == ":513" {
		t.Errorf("nothing was evicted: %s", keys)
	}
}

func TestAnAdoptedTenantKeepsItsSourcesEviction(t *testing.T) {
	t.Parallel()
	stack := platform(t, "solo")
	source := external(t, stack, devstack.ClusterOptions{Name: "redis", Redis: true, Kind: snapshot.KindStandalone})
	adopt := func(policy string, want snapshot.Eviction) *tenant {
		devtest.Check(t, source.Primaries()[0].Do(t.Context(), "CONFIG", "SET", "maxmemory-policy", policy).Error())
		n := createTenant(t, stack, api.NewTenant{Clusters: words("redis"), Quota: api.QuotaPatch{MemoryBytes: new(int64(4 * mib))}})
		if n.Policy.Eviction != want || !strings.Contains(fmt.Sprint(n.Notes), policy) {
			t.Fatalf("%s gave %+v", policy, n.CreatedTenant)
		}
		return n
	}
	for policy, want := range map[string]snapshot.Eviction{"allkeys-lfu": snapshot.EvictLRU, "volatile-ttl": snapshot.EvictVolatileLRU} {
		_, err := stack.API.DeleteTenant(t.Context(), adopt(policy, want).Name)
		devtest.Check(t, err)
	}
	n := adopt("noeviction", snapshot.EvictNone)
	c := n.signIn(0)
	pushJobs(t, c)
	n.move("solo")
	n.step("switch")
	n.step("decommission")
	if overfill(c) == 0 {
		t.Error("no write was refused")
	}
	c.Want(":100", "LLEN", "jobs")
	c.Want(":1", "EXISTS", key(0))
}

func TestAMoveToShardedIsRefusedWhileOperationsSpanHashTags(t *testing.T) {
	t.Parallel()
	stack := platform(t, "alpha")
	external(t, stack, devstack.ClusterOptions{Name: "redis", Redis: true, Kind: snapshot.KindStandalone})
	n := createTenant(t, stack, api.NewTenant{Clusters: words("redis")})
	c := n.signIn(0)
	pushJobs(t, c)
	c.Want(":100", "SORT", "jobs", "ALPHA", "STORE", "{jobs}:sorted")
	c.Want("+OK", "MSET", "a", "1", "b", "2")

	// Those would work on a sharded tenant. What begins during the migration stops its switch.
	n.move("alpha")
	c.Want(`"key:0"`, "LMOVE", "jobs", "taken", "LEFT", "RIGHT")
	devtest.Eventually(t, func() error {
		if _, err := n.api.SwitchMigration(t.Context(), n.id, api.Step{}); err != nil {
			wantRefusal(t, err, http.StatusConflict, "LMOVE", "force")
			return nil
		}
		n.step("rollback")
		return errors.New("the gateway has not reported LMOVE yet")
	})
	n.step("cancel")
	_, err := n.api.CreateMigration(t.Context(), api.NewMigration{Tenant: n.Name, To: words("alpha")})
	if wantRefusal(t, err, http.StatusConflict, "LMOVE", "CROSSSLOT"); strings.Contains(err.Error(), "SORT") {
		t.Error(err)
	}
	c.Want(`"key:1"`, "LMOVE", "jobs", "taken", "LEFT", "RIGHT")

	forced := unhindered()
	forced.Force = new(true)
	n.start(api.NewMigration{To: words("alpha"), MigrationPatch: forced})
	n.await("ready")
	n.step("switch")
	c.Want("-CROSSSLOT...", "LMOVE", "jobs", "taken", "LEFT", "RIGHT")
}

// member returns the API as a member of the tenant's team has it.
func (n *tenant) member() api.Client {
	n.t.Helper()
	return devtest.TeamClient(n.t, n.api, n.Team, "ci", api.RoleMember)
}

func TestATeamCanForceItsMoveButNotKeepAnAdminsMigrationRunning(t *testing.T) {
	t.Parallel()
	n := newTenant(t, platform(t, "alpha", "solo"), "solo")
	team, c := n.member(), n.signIn(0)
	_, err := team.UpdateTenant(t.Context(), n.Name, api.TenantPatch{Mode: new(snapshot.ModeSharded), Quota: api.QuotaPatch{MemoryBytes: new(int64(400 * mib))}})
	wantRefusal(t, err, http.StatusConflict, "change the mode first")
	_, err = team.UpdateTenant(t.Context(), n.Name, api.TenantPatch{Quota: api.QuotaPatch{MemoryBytes: new(int64(400 * mib))}})
	wantRefusal(t, err, http.StatusConflict, "it would fit in mode sharded")
	_, err = team.UpdateTenant(t.Context(), n.Name, api.TenantPatch{Quota: api.QuotaPatch{MemoryBytes: new(int64(1100 * mib))}})
	if wantRefusal(t, err, http.StatusConflict, "short by"); strings.Contains(err.Error(), "sharded") {
		t.Errorf("a mode that has no room either is proposed: %v", err)
	}
	_, err = team.UpdateTenant(t.Context(), n.Name, api.TenantPatch{Force: new(true)})
	wantRefusal(t, err, http.StatusUnprocessableEntity, "force")

	pushJobs(t, c)
	n.move("alpha")
	n.update(api.MigrationPatch{IdleLimitSeconds: new(int64(1))})
	n.until(func(m api.Migration) bool { return m.Paused })
	_, err = team.UpdateTenant(t.Context(), n.Name, api.TenantPatch{Mode: new(snapshot.ModeSharded)})
	devtest.Check(t, err)
	if m, err := n.api.GetMigration(t.Context(), n.id); err != nil || !m.Paused {
		t.Fatalf("the team has ended the pause: %+v, %v", m, err)
	}
	_, err = team.UpdateTenant(t.Context(), n.Name, api.TenantPatch{Mode: new(snapshot.ModeSingle)})
	wantRefusal(t, err, http.StatusConflict, "is moving to mode sharded")

	c.Want(`"key:0"`, "LMOVE", "jobs", "taken", "LEFT", "RIGHT")
	devtest.Eventually(t, func() error {
		if _, err := team.UpdateTenant(t.Context(), n.Name, api.TenantPatch{Mode: new(snapshot.ModeSharded)}); !strings.Contains(fmt.Sprint(err), "LMOVE") {
			return fmt.Errorf("the request got %w", err)
		}
		return nil
	})
	// The console sends only what was changed, so force comes without the mode.
	_, err = team.UpdateTenant(t.Context(), n.Name, api.TenantPatch{Force: new(true)})
	devtest.Check(t, err)
	_, err = n.api.SwitchMigration(t.Context(), n.id, api.Step{})
	devtest.Check(t, err)
	n.wantOn(snapshot.ModeSharded, "alpha")
}

func TestATeamChangesItsOwnTenantsMode(t *testing.T) {
	t.Parallel()
	stack := platform(t, "alpha", "solo")
	n := newTenant(t, stack, "solo")
	team := n.member()
	change := func(wanted api.TenantPatch, on string) {
		t.Helper()
		old := n.placed().Placement.Databases[0]
		var got api.Tenant
		var err error
		devtest.Eventually(t, func() error {
			if got, err = team.UpdateTenant(t.Context(), n.Name, wanted); err != nil && strings.Contains(err.Error(), "still being wiped") {
				return err
			}
			return nil
		})
		if devtest.Check(t, err); got.NextMode != *wanted.Mode {
			t.Fatalf("the answer is %+v", got)
		}
		listed := devtest.Must(stack.API.ListMigrations(t.Context(), api.MigrationFilter{Tenant: n.Name}, api.PageRequest{}))(t)
		n.id = listed.Items[0].ID
		n.await("done")
		devtest.Eventually(t, func() error {
			if keys := (copyOn{stack.Cluster(old.Cluster), old.Number}).keys(t); keys > 0 {
				return fmt.Errorf("the old copy has %d keys", keys)
			}
			return nil
		})
		n.wantOn(*wanted.Mode, on)
		n.wantFilled(200)
	}
	n.fill(200)
	for range 2 {
		change(api.TenantPatch{Mode: new(snapshot.ModeSharded)}, "alpha")
		change(api.TenantPatch{Mode: new(snapshot.ModeSingle)}, "solo")
	}
	_, err := team.UpdateTenant(t.Context(), n.Name, api.TenantPatch{Mode: new(snapshot.ModeSharded)})
	wantRefusal(t, err, http.StatusConflict, "4 times in the last day")

	n = newTenant(t, stack, "solo")
	n.fill(200)
	c := n.signIn(0)
	_, err = succeed(c, words("MULTI"), words("INCR a"), words("INCR b"), words("EXEC"))
	devtest.Check(t, err)
	c.Want(`"1"`, "GET", "a") // This is the tenant's first hit.
	devtest.Eventually(t, func() error {
		if used := devtest.Must(stack.API.GetUsage(t.Context(), n.Name))(t); used.Totals.Hits == 0 {
			return errors.New("the gateway has not reported the transaction yet")
		}
		return nil
	})
	_, err = team.UpdateTenant(t.Context(), n.Name, api.TenantPatch{Mode: new(snapshot.ModeSharded)})
	wantRefusal(t, err, http.StatusConflict, "EXEC", "split_transactions")
	change(api.TenantPatch{Mode: new(snapshot.ModeSharded), Policy: api.PolicyPatch{SplitTransactions: new(true)}}, "alpha")
}
