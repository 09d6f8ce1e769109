package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "example.com/leasehold/"

// layers lists the product from the top down. A package imports only from later lines,
// and one that is not named has the line of the nearest folder above it.
var layers = []string{
	"cmd/leasehold",
	"cmd/leasehold/cli",
	"cmd/leasehold/manifest cmd/leasehold/transfer",
	"cmd/leasehold/devstack",
	"cmd/leasehold/devstack/tools",
	"web",

	"tenantd",
	"tenantd/api",
	"tenantd/metrics",
	"tenantd/service",
	"tenantd/migrate tenantd/feed tenantd/health",
	"tenantd/provision tenantd/mover tenantd/browse",
	"tenantd/lease",
	"tenantd/store tenantd/survey",
	"tenantd/placement tenantd/advice tenantd/loss tenantd/auth migrations",

	"gateway",
	"gateway/handler",
	"gateway/introspect",
	"gateway/admission",
	"gateway/session",
	"gateway/tenant gateway/connection",
	"gateway/script gateway/nodetime gateway/quota gateway/memory gateway/hotkey gateway/mirror gateway/events gateway/slowlog gateway/hitrate",
	"gateway/pubsub gateway/tracking gateway/ledger gateway/lending",
	"gateway/keyspace",
	"gateway/route",
	"gateway/backend gateway/fault gateway/cost",
	"gateway/metrics gateway/loop gateway/refusal",
	"gateway/script/lua gateway/resp gateway/dump gateway/budget gateway/periodic gateway/fifo gateway/glob",

	"internal",
}

func within(path, folder string) bool { return strings.HasPrefix(path+"/", folder+"/") }

func layerOf(path string) (line int, named bool) {
	for ; ; path = path[:strings.LastIndexByte(path, '/')] {
		line = slices.IndexFunc(layers, func(layer string) bool { return slices.Contains(strings.Fields(layer), path) })
		if line >= 0 || !strings.Contains(path, "/") {
			return line, line >= 0
		}
	}
}

// listed returns a field of `go list` for the packages that match, and all that they need.
func listed(t *testing.T, field, pattern string) map[string][]string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, module+pattern).Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	all := map[string][]string{}
	for line := range strings.Lines(string(output)) {
		words := strings.Fields(line)
		if path, ours := strings.CutPrefix(words[0], module); ours {
			all[path] = words[1:]
		}
	}
	if len(all) == 0 {
		t.Fatalf("no package matches %s", pattern)
	}
	return all
}

func TestImportsPointDown(t *testing.T) {
	for path, imports := range listed(t, "Imports", "cmd/leasehold") {
		own, named := layerOf(path)
		if !named {
			t.Errorf("%s is in no layer", path)
		}
		for _, imported := range imports {
			imported, ours := strings.CutPrefix(imported, module)
			bothInternal := within(path, "internal") && within(imported, "internal")
			if line, _ := layerOf(imported); ours && line <= own && !bothInternal {
				t.Errorf("%s imports %s, which is not below it", path, imported)
			}
		}
	}
}

func TestPartsThatMustStandApart(t *testing.T) {
	for _, rule := range []struct {
		part   string
		barred []string
	}{
		{"gateway", []string{module + "tenantd", module + "web", module + "cmd/leasehold/devstack", "github.com/jackc/pgx"}},
		{"tenantd", []string{module + "gateway", module + "web", module + "cmd/leasehold/devstack"}},
		{"web", []string{module + "gateway", module + "cmd/leasehold/devstack"}},
		{"cmd/leasehold/cli", []string{module + "gateway", module + "cmd/leasehold/devstack"}},
		{"cmd/leasehold", []string{module + "cmd/leasehold/e2e", module + "cmd/bench", module + "cmd/leasehold/devstack/devtest"}},
		{"gateway/client", []string{strings.TrimSuffix(module, "/")}},
	} {
		for _, needed := range listed(t, "Deps", rule.part)[rule.part] {
			if slices.ContainsFunc(rule.barred, func(folder string) bool { return within(needed, folder) }) {
				t.Errorf("%s depends on %s", rule.part, needed)
			}
		}
	}
}
