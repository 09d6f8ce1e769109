package selfservice

import (
	"fmt"
	"net/http"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/rest"
)

func TestATeamCannotEscapeAScriptsLockThroughAnotherTenant(t *testing.T) {
	t.Parallel()
	const name = "locked-out"
	ctx, stack := t.Context(), devtest.SharedStack(t)
	devtest.Check(t, stack.API.EnsureTeam(ctx, name))
	var token struct{ Secret string }
	devtest.Check(t, stack.API.Do(ctx, http.MethodPost, "/v1/teams/"+name+"/tokens", map[string]string{"name": "ci", "role": "owner"}, &token))
	team := stack.API
	team.Token = token.Secret
	create := func(tenant string, scripts *bool) (rest.Tenant, error) {
		return team.CreateTenant(ctx, rest.Tenant{
			Name: name + tenant, Team: name, Quota: rest.Quota{MemoryBytes: 1 << 20}, Policy: rest.Policy{Scripts: scripts, TimeoutMS: 20_000},
		})
	}
	turn := func(api rest.Client, tenant string, on bool) error {
		_, err := api.PatchTenant(ctx, name+tenant, rest.TenantChange{Policy: rest.Policy{Scripts: &on}})
		return err
	}
	refused := func(err error, cause string) {
		t.Helper()
		if rest.Status(err) != http.StatusForbidden || wantText(err.Error(), cause) != nil {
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
			devtest.Check(t, team.DeleteTenant(ctx, name+"-first"))
		}
	}

	devtest.Check(t, turn(stack.API, "-0", true))
	devtest.Check(t, turn(team, "-spare", true))
	startsWithScripts("-last", ":1", "")
}
