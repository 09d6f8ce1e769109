package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	module         = "example.com/leasehold/"
	postgresDriver = "github.com/jackc/pgx"
)

// layers lists every package from the top down. A package imports only from later lines,
// and one that is not named has the line of the nearest folder above it.
var layers = []string{
	// These measure and test the product from outside.
	"cmd/bench cmd/gencommands cmd/leasehold/e2e deploy",
	"cmd/leasehold/e2e/chaos cmd/leasehold/e2e/reuse gateway/client/example",
	"cmd/leasehold/e2e/probe cmd/leasehold/e2e/wire gateway/ledger/ledgertest",
	"cmd/leasehold/devstack/devtest cmd/leasehold/devstack/tools/install gateway/loop/looptest",

	"cmd/leasehold",
	"cmd/leasehold/cli cmd/leasehold/devstack",
	"cmd/leasehold/manifest cmd/leasehold/transfer cmd/leasehold/devstack/tools",
	"web",

	"tenantd",
	"tenantd/rest",
	"tenantd/metrics",
	"tenantd/service",
	"tenantd/service/checkup tenantd/service/recovery",
	"tenantd/service/tenants",
	"tenantd/service/migrations",
	"tenantd/service/clusters tenantd/service/faults tenantd/service/gateways tenantd/service/keys tenantd/service/people tenantd/service/stats tenantd/service/teams",
	"tenantd/service/audit tenantd/service/commit",
	"tenantd/service/access",
	"tenantd/service/present tenantd/service/fleet",
	"tenantd/migrate tenantd/feed tenantd/health",
	"tenantd/provision tenantd/mover tenantd/browse",
	"tenantd/lease",
	"tenantd/store tenantd/survey tenantd/check",
	"tenantd/placement tenantd/advice tenantd/loss tenantd/auth tenantd/refusal tenantd/reference migrations",
	"tenantd/api",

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
	"gateway/script/lua gateway/resp gateway/dump gateway/budget gateway/periodic gateway/fifo gateway/glob gateway/client",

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
	for path, imports := range listed(t, "Imports", "...") {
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
		{"gateway", []string{module + "tenantd", module + "web", postgresDriver}},
		{"tenantd", []string{module + "gateway"}},
		{"web", []string{module + "gateway"}},
		{"cmd/leasehold/cli", []string{module + "gateway", module + "tenantd/service", module + "tenantd/store", postgresDriver}},
		// Users' programs import these two.
		{"gateway/client", []string{strings.TrimSuffix(module, "/")}},
		{"tenantd/api", []string{module + "gateway", module + "internal/engine", postgresDriver}},
	} {
		for _, needed := range listed(t, "Deps", rule.part)[rule.part] {
			if slices.ContainsFunc(rule.barred, func(folder string) bool { return within(needed, folder) }) {
				t.Errorf("%s depends on %s", rule.part, needed)
			}
		}
	}
}

// The tests under internal may start real servers, with the helpers that all tests use.
func TestTheTestsOfInternalImportNeitherPlane(t *testing.T) {
	for _, field := range []string{"TestImports", "XTestImports"} {
		for path, imports := range listed(t, field, "internal/...") {
			for _, imported := range imports {
				if within(imported, module+"gateway") || within(imported, module+"tenantd") {
					t.Errorf("a test of %s imports %s", path, imported)
				}
			}
		}
	}
}
