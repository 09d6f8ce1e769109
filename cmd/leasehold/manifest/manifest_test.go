package manifest_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/manifest"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

const clean = `teams:
  - name: shop
    budget:
      memory_bytes: 1GiB
    members:
      - {email: dev@example.com, role: owner}
tenants:
  - name: cart
    team: shop
    quota:
      memory_bytes: 256MiB
      ops_per_second: 20000
    policy:
      timeout_ms: 250
      scripts: false
      max_command_ms: 100
      script_memory_bytes: 8MiB
      cluster_api: true
`

func plan(text string, registry manifest.Registry) ([]manifest.Step, error) {
	file, err := manifest.Parse([]byte(text))
	if err != nil {
		return nil, err
	}
	return file.Plan(registry, true)
}

func requests(t *testing.T, text string) (all string) {
	t.Helper()
	steps, err := plan(text, manifest.Registry{})
	if err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	for _, step := range steps {
		body, err := json.Marshal(step.Body)
		if err != nil {
			t.Fatal(err)
		}
		all += step.Path + " " + string(body) + "\n"
	}
	return all
}

func TestFileMeansTheSameHoweverItIsSavedOrTyped(t *testing.T) {
	want := requests(t, clean)
	for _, part := range []string{
		`"memory_bytes":268435456`, `"timeout_ms":250`, `"scripts":false`, `"max_command_ms":100`, `"script_memory_bytes":8388608`,
		`"cluster_api":true`, "/v1/teams/shop/members",
	} {
		if !strings.Contains(want, part) {
			t.Fatalf("%s is not in %s", part, want)
		}
	}
	utf16 := "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00"
	for _, text := range []string{
		strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "  \n\n"), "\ufeff" + clean, utf16, strings.ToUpper(clean),
		"---\n" + strings.Replace(clean, "tenants:", "---\n# the caches\ntenants:", 1) + "---\n",
		strings.NewReplacer("1GiB", "1024 mib", "20000", "20,000", "250", "0.25s", "false", "No").Replace(clean),
		"x-small: &small {ops_per_second: 20000}\n" + strings.Replace(clean, "ops_per_second: 20000", "<<: *small", 1),
	} {
		if got := requests(t, text); got != want {
			t.Errorf("%q gives\n%swant\n%s", text, got, want)
		}
	}
}

func TestFaultsComeWithTheirLines(t *testing.T) {
	for _, c := range []struct{ old, changed, want string }{
		{"budget:", "budgets:", `line 3: unknown field "budgets"`},
		{"timeout_ms:", "timeout:", `line 14: unknown field "policy.timeout"`},
		{"256MiB", "lots", "line 11: quota.memory_bytes: "},
		{"256MiB", "1KiB", "line 11: quota.memory_bytes: must be from 1MiB"},
		{"256MiB", "", "line 11: quota.memory_bytes needs one value"},
		{"256MiB", "2GiB", "line 4: the memory quotas of team shop would come to 2GiB"},
		{"false", "maybe", `line 15: policy.scripts: "maybe" is neither true nor false`},
		{"scripts: false", "notify_keyspace_events: EX", "line 15: policy.notify_keyspace_events: must have only Valkey's letters"},
		{"owner", "boss", "line 6: role: "},
		{"name: cart", "name: my cart", "line 8: name: "},
		{"    team: shop\n", "", "line 8: team is missing"},
		{"    team: shop\n", "    team: shop\n    team: shop\n", "line 10: "},
		{"    team: shop\n", "    team: shop\n    Team: shop\n", "given twice"},
		{"    team: shop", "\tteam: shop", "tab"},
		{"tenants:\n", "tenants:\n  - {name: Cart, team: shop}\n", `line 9: tenant "cart" is on line 8 already`},
		{"  - name: cart", "    name: cart", "line 8: tenants must be a list"},
		{"    policy:", "   policy:", "line 13: "},
		{"256MiB", "*large", "line 11: "},
		{"256MiB", "caf\xe9", "line 11: "},
		{"    policy:", "    ~:", `line 13: unknown field "~"`},
		{"      - {email: dev@example.com, role: owner}\n", "", "line 5: members has no entry"},
		{clean, "tenants: [{name: cart, team: shop}]", "--prune deletes only"},
		{clean, "# nothing\n", "no teams and no tenants"},
		{clean, strings.Repeat("#", manifest.MaxBytes+1), "larger than 4MiB"},
	} {
		if _, err := plan(strings.Replace(clean, c.old, c.changed, 1), manifest.Registry{}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %.40q: got %v, want %q", c.changed, err, c.want)
		}
	}
}

func TestAliasesCannotBlowAFileUp(t *testing.T) {
	text := "x-c: &c [" + strings.Repeat("a,", 5000) + "]\nx-t: &t {name: a, team: b, clusters: *c}\ntenants: [" + strings.Repeat("*t,", 5000) + "]"
	if _, err := manifest.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), "with its aliases") {
		t.Errorf("got %v", err)
	}
}

func TestPruneKeepsToListedTeamsAndNothingIsMoved(t *testing.T) {
	tenant := func(name, team string) api.Tenant {
		return api.Tenant{Name: name, Team: team, Mode: snapshot.ModeSharded, Clusters: []string{"alpha"}}
	}
	registry := manifest.Registry{
		Teams:   []api.Team{{Name: "shop"}, {Name: "rivals"}, {Name: "unlisted"}},
		Tenants: []api.Tenant{tenant("old", "shop"), tenant("theirs", "rivals"), tenant("unlisted", "rivals")},
	}
	steps, err := plan("teams: [{name: shop}]\ntenants: [{name: theirs, team: rivals}]", registry)
	if err != nil || len(steps) != 1 || steps[0].Action != manifest.Delete || steps[0].Name != "old" {
		t.Errorf("got %+v, %v", steps, err)
	}
	for fields, want := range map[string]string{"team: rivals": "team shop", "team: shop, mode: single, clusters: [alpha]": "leave clusters out", "team: shop, clusters: [beta]": "migration"} {
		if _, err := plan(fmt.Sprintf("teams: [{name: shop}]\ntenants: [{name: old, %s}]", fields), registry); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %s: got %v, want %q", fields, err, want)
		}
	}
}

func TestAnotherModeIsAskedForOnce(t *testing.T) {
	const file = "teams: [{name: shop}]\ntenants: [{name: cart, team: shop, mode: single}]"
	cart := api.Tenant{Name: "cart", Team: "shop", Mode: snapshot.ModeSharded}
	steps, err := plan(file, manifest.Registry{Teams: []api.Team{{Name: "shop"}}, Tenants: []api.Tenant{cart}})
	if err != nil || len(steps) != 1 || len(steps[0].Changes) != 1 || !strings.Contains(fmt.Sprint(steps[0].Changes), "mode") {
		t.Errorf("got %+v, %v", steps, err)
	}
	cart.NextMode = snapshot.ModeSingle
	if steps, err = plan(file, manifest.Registry{Teams: []api.Team{{Name: "shop"}}, Tenants: []api.Tenant{cart}}); err != nil || len(steps) > 0 {
		t.Errorf("during the move: got %+v, %v", steps, err)
	}
}

func TestKeysAreWipedLastUnlessTheBudgetNeedsTheRoom(t *testing.T) {
	old := snapshot.Quota{MemoryBytes: 64 << 20}
	for file, want := range map[string]string{
		"teams: [{name: shop}]": "",
		"teams: [{name: shop}]\ntenants: [{name: new, team: shop, quota: {memory_bytes: 36MiB}}]":                                "create delete ",
		"teams: [{name: shop}]\ntenants: [{name: new, team: shop, quota: {memory_bytes: 37MiB}}]":                                "delete create ",
		"teams: [{name: shop, budget: {memory_bytes: 40MiB}}]\ntenants: [{name: new, team: shop, quota: {memory_bytes: 36MiB}}]": "create delete update ",
	} {
		steps, err := plan(file, manifest.Registry{
			Teams:   []api.Team{{Name: "shop", Budget: api.Budget{MemoryBytes: new(int64(100 << 20))}, Reserved: api.Reserved{MemoryBytes: old.MemoryBytes}}},
			Tenants: []api.Tenant{{Name: "old", Team: "shop", Quota: old}},
		})
		var got string
		for _, step := range steps {
			got += string(step.Action) + " "
		}
		if err != nil || got != want {
			t.Errorf("%q: got %q, %v; want %q", file, got, err, want)
		}
	}
}

func TestBurstIsPlannedAsTenantdChangesIt(t *testing.T) {
	for _, c := range []struct {
		burstMiB    int64
		quota, want string
	}{
		{32, "memory_bytes: 16MiB", `{"quota":{"memory_bytes":16777216}}`},
		{32, "memory_bytes: 16MiB, burst_memory_bytes: 16MiB", `{"quota":{"memory_bytes":16777216,"burst_memory_bytes":16777216}}`},
		{32, "memory_bytes: 16MiB, burst_memory_bytes: 32MiB", `{"quota":{"memory_bytes":16777216,"burst_memory_bytes":33554432}}`},
		{32, "burst_memory_bytes: 48MiB", `{"quota":{"burst_memory_bytes":50331648}}`},
		{48, "memory_bytes: 32MiB, burst_memory_bytes: 48MiB", ""},
		{48, "burst_memory_bytes: 16MiB", "line 1: quota.burst_memory_bytes: must be from the memory quota of 32MiB"},
	} {
		steps, err := plan("tenants: [{name: cart, team: shop, quota: {"+c.quota+"}}]\nteams: [{name: shop}]", manifest.Registry{
			Teams:   []api.Team{{Name: "shop"}},
			Tenants: []api.Tenant{{Name: "cart", Team: "shop", Quota: snapshot.Quota{MemoryBytes: 32 << 20, BurstMemoryBytes: c.burstMiB << 20}}},
		})
		var got string
		for _, step := range steps {
			body, _ := json.Marshal(step.Body)
			got += string(body)
		}
		if err != nil {
			got, _, _ = strings.Cut(err.Error(), " to ")
		}
		if got != c.want {
			t.Errorf("with %s: got %s, want %s", c.quota, got, c.want)
		}
	}
}

func TestPurposeCountsOnlyForANewTenant(t *testing.T) {
	steps, err := plan("tenants: [{name: old, team: shop, purpose: queues}, {name: new, team: shop, purpose: queues}]\nteams: [{name: shop}]", manifest.Registry{
		Teams:   []api.Team{{Name: "shop"}},
		Tenants: []api.Tenant{{Name: "old", Team: "shop", Quota: snapshot.Quota{MemoryBytes: 32 << 20, BurstMemoryBytes: 32 << 20}}},
	})
	if err != nil || len(steps) != 1 {
		t.Fatalf("got %v, %v", steps, err)
	}
	if body, _ := json.Marshal(steps[0].Body); string(body) != `{"name":"new","team":"shop","purpose":"queues"}` {
		t.Errorf("got %s", body)
	}
}
