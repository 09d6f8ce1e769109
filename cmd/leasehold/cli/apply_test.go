package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

func (s shell) reading(text string) shell {
	s.stdin = text
	return s
}

func TestApplyMakesTheRegistryMatchAndDeletesOnlyWhenTold(t *testing.T) {
	const file = `
teams:
  - name: filed
    budget: {memory_bytes: %s}
    members: [%s]
tenants:
%s`
	const two = `
  - {name: filed-a, team: filed, quota: {memory_bytes: %s}, policy: {timeout_ms: 2s}}
  - {name: filed-b, team: filed, quota: {memory_bytes: %s}, mode: single}`
	sh := admin(t)
	first := sh.reading(fmt.Sprintf(file, "30MiB", "{group: devs, role: member}", fmt.Sprintf(two, "10MiB", "20MiB")))
	first.prints("apply -f - --dry-run", "create team filed\n", "create tenant filed-b\n", "quota.memory_bytes 20MiB\n", "Changes to make: 4.")
	sh.fails("teams show filed", "no team")
	if out := first.prints("apply -f -", "Changes made: 4 of 4."); strings.Contains(out, "lhs_") {
		t.Errorf("a secret is in %q", out)
	}
	sh.prints("tenants show filed-a", "memory 10MiB\n", "timeout 2s\n")
	first.prints("apply -f - --prune", "There is nothing to change.")

	t.Log("A full budget shrinks while its tenants trade memory, and what the file leaves out stays")
	sh.prints("tenants update filed-a --connections 7")
	sh.reading(fmt.Sprintf(file, "25MiB", "{group: devs, role: owner}", fmt.Sprintf(two, "24MiB", "1MiB"))).
		prints("apply -f -", "quota.memory_bytes 10MiB -> 24MiB\n", "role member -> owner\n", "Changes made: 4 of 4.")
	sh.prints("tenants show filed-a", "memory 24MiB\n", "connections 7\n")

	last := sh.reading(fmt.Sprintf(file, "25MiB", "", "  - {name: filed-a, team: filed}"))
	last.prints("apply -f -", "keep tenant filed-b", "keep member group devs", "There is nothing to change.")
	last.prints("apply -f - --prune --dry-run", "delete tenant filed-b")
	sh.prints("tenants show filed-b")
	last.prints("apply -f - --prune", "Changes made: 2 of 2.")
	sh.fails("tenants show filed-b", "no tenant")
	devtest.Equal(t, "members", strings.Count(sh.prints("members list filed"), "\n"), 1)
}

func TestApplyChangesNothingIfAnyLineIsWrong(t *testing.T) {
	sh := admin(t)
	const start = "teams: [{name: unborn, budget: {memory_bytes: 8MiB}}]\ntenants:\n  - name: x\n"
	sh.reading(start+"    team: unborn\n    qouta: {}\n").fails("apply -f -", `-:5: unknown field "qouta"`, "nothing was changed")
	sh.reading(start+"    team: nobody\n").fails("apply -f -", "-:4: there is no team nobody")
	sh.reading(start+"    team: unborn\n").fails("apply -f -", "-:1: the memory quotas of team unborn would come to 64MiB")
	sh.fails("apply -f missing.yaml", "missing.yaml")
	sh.fails("teams show unborn", "no team")
}

func TestApplySaysHowFarItGot(t *testing.T) {
	sh := admin(t)
	sh.prints("teams create halted")
	member := sh.as("halted", "member").reading(`tenants:
  - {name: halted-a, team: halted, quota: {memory_bytes: 1MiB}}
  - {name: halted-b, team: halted, quota: {memory_bytes: 1TiB}}
  - {name: halted-c, team: halted, quota: {memory_bytes: 1MiB}}`)
	stdout, stderr, ok := member.run("apply -f - --show-secrets")
	devtest.Equal(t, "success", ok, false)
	mentions(t, stderr, "-:3: create tenant halted-b: ")
	mentions(t, stdout, "url redis://halted-a:lhs_", "@"+devtest.SharedStack(t).Gateways[0].Addr, "halted-c (not done)", "Changes made: 1 of 3.")
}
