package selfservice

import (
	"fmt"
	"net/http"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/tenantd/api"
)

func TestATeamCannotEscapeAScriptsLockThroughAnotherTenant(t *testing.T) {
	t.Parallel()
	const name = "locked-out"
	ctx, stack := t.Context(), devtest.SharedStack(t)
	devtest.Check(t, devstack.EnsureTeam(ctx, stack.API, name))
	team := devtest.TeamClient(t, stack.API, name, "ci", api.RoleOwner)
	create := func(tenant string, scripts *bool) (api.CreatedTenant, error) {
		return team.CreateTenant(ctx, api.NewTenant{
			Name: name + tenant, Team: name, Quota: api.QuotaPatch{MemoryBytes: new(int64(1 << 20))}, Policy: api.PolicyPatch{Scripts: scripts, TimeoutMS: new(int64(20_000))},
		})
	}
	turn := func(caller api.Client, tenant string, on bool) error {
		_, err := caller.UpdateTenant(ctx, name+tenant, api.TenantPatch{Policy: api.PolicyPatch{Scripts: &on}})
		return err
	}
	refused := func(err error, cause string) {
		t.Helper()
		if api.Status(err) != http.StatusForbidden || wantText(err.Error(), cause) != nil {
			t.Fatalf("got %v, want 403 with %q", err, cause)
		}
	}
	startsWithScripts := func(suffix, reply, note string) {
		t.Helper()
		created, err := create(suffix, nil)
		devtest.Check(t, err)
		devtest.Check(t, wantText(fmt.Sprint(created.Notes), note))
		tenant{created, t, stack}.signIn(created.Credential.Secret).Want(reply, "EVAL", "return 1", "0")
	}
	startsWithScripts("-first", ":1", "")
	_, err := create("-spare", new(false))
	devtest.Check(t, err)
	devtest.Check(t, turn(stack.API, "-first", false))

	for i, cause := range []string{"tenant locked-out-first are locked", "deleted tenant locked-out-first were locked"} {
		_, err = create("-asks", new(true))
		refused(err, cause)
		refused(turn(team, "-spare", true), cause)
		startsWithScripts(fmt.Sprint("-", i), "-NOPERM...", cause)
		refused(turn(team, fmt.Sprint("-", i), true), cause)
		if i == 0 {
			_, err := team.DeleteTenant(ctx, name+"-first")
			devtest.Check(t, err)
		}
	}

	devtest.Check(t, turn(stack.API, "-0", true))
	devtest.Check(t, turn(team, "-spare", true))
	startsWithScripts("-last", ":1", "")
}
