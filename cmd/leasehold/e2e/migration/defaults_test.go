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
	"example.com/leasehold/internal/rest"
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
	create := func(wanted rest.Tenant, mode snapshot.Mode, note string) rest.Tenant {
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
	plain := create(rest.Tenant{Name: "plain", Quota: rest.Quota{MemoryBytes: 4 * mib}, Policy: rest.Policy{TimeoutMS: 20_000}}, snapshot.ModeSingle, "")
	create(rest.Tenant{Name: "on-alpha", Clusters: words("alpha")}, snapshot.ModeSharded, "")
	create(rest.Tenant{Name: "on-solo", Clusters: words("solo")}, snapshot.ModeSingle, "")
	create(rest.Tenant{Name: "large", Quota: rest.Quota{MemoryBytes: 400 * mib}}, snapshot.ModeSharded, "CROSSSLOT")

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
		n := createTenant(t, stack, rest.Tenant{Clusters: words("redis"), Quota: rest.Quota{MemoryBytes: 4 * mib}})
		if n.Policy.Eviction != want || !strings.Contains(fmt.Sprint(n.Notes), policy) {
			t.Fatalf("%s gave %+v", policy, n.Tenant)
		}
		return n
	}
	for policy, want := range map[string]snapshot.Eviction{"allkeys-lfu": snapshot.EvictLRU, "volatile-ttl": snapshot.EvictVolatileLRU} {
		devtest.Check(t, stack.API.DeleteTenant(t.Context(), adopt(policy, want).Name))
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
	n := createTenant(t, stack, rest.Tenant{Clusters: words("redis")})
	c := n.signIn(0)
	pushJobs(t, c)
	c.Want(":100", "SORT", "jobs", "ALPHA", "STORE", "{jobs}:sorted")
	c.Want("+OK", "MSET", "a", "1", "b", "2")

	// Those would work on a sharded tenant. What begins during the migration stops its switch.
	n.move("alpha")
	c.Want(`"key:0"`, "LMOVE", "jobs", "taken", "LEFT", "RIGHT")
	devtest.Eventually(t, func() error {
		if _, err := n.api.StepMigration(t.Context(), n.id, "switch"); err != nil {
			wantRefusal(t, err, http.StatusConflict, "LMOVE", "force")
			return nil
		}
		n.step("rollback")
		return errors.New("the gateway has not reported LMOVE yet")
	})
	n.step("cancel")
	_, err := n.api.CreateMigration(t.Context(), rest.NewMigration{Tenant: n.Name, To: words("alpha")})
	if wantRefusal(t, err, http.StatusConflict, "LMOVE", "CROSSSLOT"); strings.Contains(err.Error(), "SORT") {
		t.Error(err)
	}
	c.Want(`"key:1"`, "LMOVE", "jobs", "taken", "LEFT", "RIGHT")

	forced := unhindered()
	forced.Force = true
	n.start(rest.NewMigration{To: words("alpha"), MigrationSettings: forced})
	n.await("ready")
	n.step("switch")
	c.Want("-CROSSSLOT...", "LMOVE", "jobs", "taken", "LEFT", "RIGHT")
}

// member returns the API as a member of the tenant's team has it.
func (n *tenant) member() rest.Client {
	n.t.Helper()
	var token struct{ Secret string }
	devtest.Check(n.t, n.api.Do(n.t.Context(), http.MethodPost, "/v1/teams/"+n.Team+"/tokens", map[string]string{"name": "ci", "role": "member"}, &token))
	team := n.api
	team.Token = token.Secret
	return team
}

func TestATeamCanForceItsMoveButNotKeepAnAdminsMigrationRunning(t *testing.T) {
	t.Parallel()
	n := newTenant(t, platform(t, "alpha", "solo"), "solo")
	team, c := n.member(), n.signIn(0)
	_, err := team.PatchTenant(t.Context(), n.Name, rest.TenantChange{Mode: snapshot.ModeSharded, Quota: rest.Quota{MemoryBytes: 400 * mib}})
	wantRefusal(t, err, http.StatusConflict, "change the mode first")
	_, err = team.PatchTenant(t.Context(), n.Name, rest.TenantChange{Quota: rest.Quota{MemoryBytes: 400 * mib}})
	wantRefusal(t, err, http.StatusConflict, "it would fit in mode sharded")
	_, err = team.PatchTenant(t.Context(), n.Name, rest.TenantChange{Quota: rest.Quota{MemoryBytes: 1100 * mib}})
	if wantRefusal(t, err, http.StatusConflict, "short by"); strings.Contains(err.Error(), "sharded") {
		t.Errorf("a mode that has no room either is proposed: %v", err)
	}
	_, err = team.PatchTenant(t.Context(), n.Name, rest.TenantChange{Force: true})
	wantRefusal(t, err, http.StatusUnprocessableEntity, "force")

	pushJobs(t, c)
	n.move("alpha")
	devtest.Check(t, n.api.PatchMigration(t.Context(), n.id, rest.MigrationSettings{IdleLimitSeconds: 1}))
	n.until(func(m rest.Migration) bool { return m.Paused })
	_, err = team.PatchTenant(t.Context(), n.Name, rest.TenantChange{Mode: snapshot.ModeSharded})
	devtest.Check(t, err)
	if m, err := n.api.Migration(t.Context(), n.id); err != nil || !m.Paused {
		t.Fatalf("the team has ended the pause: %+v, %v", m, err)
	}
	_, err = team.PatchTenant(t.Context(), n.Name, rest.TenantChange{Mode: snapshot.ModeSingle})
	wantRefusal(t, err, http.StatusConflict, "is moving to mode sharded")

	c.Want(`"key:0"`, "LMOVE", "jobs", "taken", "LEFT", "RIGHT")
	devtest.Eventually(t, func() error {
		if _, err := team.PatchTenant(t.Context(), n.Name, rest.TenantChange{Mode: snapshot.ModeSharded}); !strings.Contains(fmt.Sprint(err), "LMOVE") {
			return fmt.Errorf("the request got %w", err)
		}
		return nil
	})
	// The console sends only what was changed, so force comes without the mode.
	_, err = team.PatchTenant(t.Context(), n.Name, rest.TenantChange{Force: true})
	devtest.Check(t, err)
	_, err = n.api.StepMigration(t.Context(), n.id, "switch")
	devtest.Check(t, err)
	n.wantOn(snapshot.ModeSharded, "alpha")
}

func TestATeamChangesItsOwnTenantsMode(t *testing.T) {
	t.Parallel()
	stack := platform(t, "alpha", "solo")
	n := newTenant(t, stack, "solo")
	team := n.member()
	change := func(wanted rest.TenantChange, on string) {
		t.Helper()
		old := n.placed().Placement.Databases[0]
		var got rest.Tenant
		var err error
		devtest.Eventually(t, func() error {
			if got, err = team.PatchTenant(t.Context(), n.Name, wanted); err != nil && strings.Contains(err.Error(), "still being wiped") {
				return err
			}
			return nil
		})
		if devtest.Check(t, err); got.NextMode != wanted.Mode {
			t.Fatalf("the answer is %+v", got)
		}
		var listed struct{ Items []rest.Migration }
		devtest.Check(t, stack.API.Do(t.Context(), http.MethodGet, "/v1/migrations?tenant="+n.Name, nil, &listed))
		n.id = listed.Items[0].ID
		n.await("done")
		devtest.Eventually(t, func() error {
			if keys := (copyOn{stack.Cluster(old.Cluster), old.Number}).keys(t); keys > 0 {
				return fmt.Errorf("the old copy has %d keys", keys)
			}
			return nil
		})
		n.wantOn(wanted.Mode, on)
		n.wantFilled(200)
	}
	n.fill(200)
	for range 2 {
		change(rest.TenantChange{Mode: snapshot.ModeSharded}, "alpha")
		change(rest.TenantChange{Mode: snapshot.ModeSingle}, "solo")
	}
	_, err := team.PatchTenant(t.Context(), n.Name, rest.TenantChange{Mode: snapshot.ModeSharded})
	wantRefusal(t, err, http.StatusConflict, "4 times in the last day")

	n = newTenant(t, stack, "solo")
	n.fill(200)
	c := n.signIn(0)
	_, err = succeed(c, words("MULTI"), words("INCR a"), words("INCR b"), words("EXEC"))
	devtest.Check(t, err)
	c.Want(`"1"`, "GET", "a") // This is the tenant's first hit.
	devtest.Eventually(t, func() error {
		if used := get[api.Usage](t, stack, "/v1/tenants/"+n.Name+"/usage"); used.Totals.Hits == 0 {
			return errors.New("the gateway has not reported the transaction yet")
		}
		return nil
	})
	_, err = team.PatchTenant(t.Context(), n.Name, rest.TenantChange{Mode: snapshot.ModeSharded})
	wantRefusal(t, err, http.StatusConflict, "EXEC", "split_transactions")
	change(rest.TenantChange{Mode: snapshot.ModeSharded, Policy: rest.Policy{SplitTransactions: new(true)}}, "alpha")
}
