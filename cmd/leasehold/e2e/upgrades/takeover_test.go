//go:build upgrade

package upgrades

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

var released = flag.String("released", "", "the binary of the release to upgrade from")

// settings returns what the API says of everything that users have set. It leaves out the
// revisions of tenants and migrations, which are hashes of settings of which there are now more.
func (p platform) settings(tenants []api.CreatedTenant) map[string]any {
	p.t.Helper()
	answers := map[string]any{}
	read := func(path string, changing ...string) {
		var answer map[string]any
		devtest.Check(p.t, p.API.Do(p.t.Context(), http.MethodGet, path, nil, &answer))
		items, _ := answer["items"].([]any)
		for _, item := range append(items, answer) {
			for _, field := range changing {
				object, _ := item.(map[string]any)
				delete(object, field)
			}
		}
		answers[path] = answer
	}
	for _, below := range []string{"", "/members", "/tokens"} {
		read("/v1/teams/"+devstack.Demo+below, "last_used_at")
	}
	for _, tenant := range tenants {
		for _, below := range []string{"", "/credentials", "/key-limits"} {
			read("/v1/tenants/"+tenant.Name+below, "last_used_at", "revision")
		}
	}
	read("/v1/clusters", "nodes", "warnings", "used_bytes", "capacity_bytes") // Quotas can book more of a node than in the release.
	read("/v1/migrations", "progress", "revision")
	return answers
}

func TestAnInstallationOfTheReleaseIsTakenOverDuringMigrations(t *testing.T) {
	const keys = 500
	ctx, binary := t.Context(), filepath.Join(t.TempDir(), "leasehold")
	devtest.Check(t, os.Symlink(*released, binary))
	patient := devstack.Settings{"cluster-node-timeout": "30000"}
	stack, err := devtest.Host(t).StartStack(ctx, devstack.StackOptions{
		Binary: binary, Gateways: 2, SpareTenantd: true,
		Clusters: []devstack.ClusterOptions{standalone("solo", 1), {Name: "alpha", Primaries: 2, Settings: patient}, {Name: "beta", Primaries: 2, Settings: patient}},
	})
	devtest.Check(t, err)
	p := platform{stack, t}

	tenants := []api.CreatedTenant{p.create("resting", "alpha"), p.create("copying", "solo"), p.create("ready", "alpha"), p.create("switched", "beta")}
	if policy := tenants[0].Policy; policy.Eviction != snapshot.EvictLRU || policy.PartialReads != snapshot.PartialNil {
		t.Fatalf("%s is not the release: a tenant gets %+v", *released, policy)
	}
	var token struct{ Secret string }
	post := func(path string, body map[string]any, answer any) {
		devtest.Check(t, p.API.Do(ctx, http.MethodPost, "/v1/teams/"+devstack.Demo+path, body, answer))
	}
	post("/tokens", map[string]any{"name": "ci", "role": "member"}, &token)
	post("/members", map[string]any{"group": "devs", "role": "viewer"}, nil)
	var readers, revoked []api.IssuedCredential
	var script string
	for _, tenant := range tenants {
		c := p.signIn(tenant)
		for i := range keys {
			c.Want("+OK", "SET", strconv.Itoa(i), tenant.Name, "EX", "10000")
		}
		c.Want(":2", "RPUSH", "jobs", "a", "b")
		script = c.Do("SCRIPT", "LOAD", "return 7").Text
		for _, list := range []*[]api.IssuedCredential{&readers, &revoked} {
			credential, err := p.API.CreateCredential(ctx, tenant.Name, api.NewCredential{ReadOnly: true})
			devtest.Check(t, err)
			*list = append(*list, credential)
		}
		devtest.Check(t, p.API.RevokeCredential(ctx, tenant.Name, revoked[len(revoked)-1].ID))
		devtest.Check(t, p.API.Do(ctx, http.MethodPut, "/v1/tenants/"+tenant.Name+"/key-limits", map[string]any{"key": "hot", "ops_per_second": 5}, nil))
	}
	copying, err := p.API.CreateMigration(ctx, api.NewMigration{
		Tenant: "copying", To: []string{"beta"}, MigrationPatch: api.MigrationPatch{PauseLimitMS: new(int64(15_000)), KeysPerSecond: new(int64(1))},
	})
	devtest.Check(t, err)
	ready, switched := p.migrate("ready", "solo"), p.migrate("switched", "alpha")
	p.step(switched, "switch")
	p.awaitSync(ready)
	before := p.settings(tenants)

	writes := 0
	check := func() {
		t.Helper()
		writes++
		for i, tenant := range tenants {
			p.awaitReply(tenant.Credential, `*["a" "b"]`, "LRANGE", "jobs", "0", "-1")
			p.awaitReply(readers[i], "-NOPERM", "SET", "k", "v")
			p.awaitReply(revoked[i], "-WRONGPASS", "PING")
			c := p.signIn(tenant)
			c.Want(fmt.Sprint(":", writes), "INCR", "writes")
			c.Want(":7", "EVALSHA", script, "0")
			c.Want(fmt.Sprint(":", keys+2), "DBSIZE")
			for key := range keys {
				c.Want(strconv.Quote(tenant.Name), "GET", strconv.Itoa(key))
				c.Want(":0", "EXPIRE", strconv.Itoa(key), "10000", "NX")
			}
		}
	}
	devtest.Check(t, os.Remove(binary))
	devtest.Check(t, os.Symlink(devtest.Binary(t), binary))
	for _, process := range []*devstack.Process{p.Gateways[0].Process, p.Gateways[1].Process, p.Tenantd, p.Spare} {
		devtest.Check(t, process.Restart(ctx))
		check()
	}
	devtest.Eventually(t, func() error {
		if where, found := lacking(p.settings(tenants), before); found {
			return fmt.Errorf("%s", where)
		}
		return nil
	})
	team := p.API
	team.Token = token.Secret
	created, err := team.CreateTenant(ctx, api.NewTenant{Name: "new", Team: devstack.Demo})
	if devtest.Check(t, err); created.Policy.Eviction != snapshot.EvictVolatileLRU {
		t.Errorf("after the upgrade a tenant gets %+v", created.Policy)
	}

	_, err = p.API.UpdateMigration(ctx, copying.ID, api.MigrationPatch{KeysPerSecond: new(int64(0))})
	devtest.Check(t, err)
	p.step(copying.ID, "switch", "decommission")
	p.step(ready, "switch", "decommission")
	p.step(switched, "rollback", "cancel")
	check()
	for _, cluster := range p.Clusters {
		if p.health(cluster.Name).StaleRegistry {
			t.Errorf("the upgrade was taken for a restore on %s", cluster.Name)
		}
	}
}
