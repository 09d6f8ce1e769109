package deploy

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"go.yaml.in/yaml/v3"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/devstack/tools"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

type alert struct {
	Alert, Expr string
	Annotations struct {
		Runbook string `yaml:"runbook_url"`
	}
}

func alerts(t *testing.T) (all []alert) {
	var file struct{ Groups []struct{ Rules []alert } }
	devtest.Check(t, yaml.Unmarshal([]byte(textOf(t, "prometheus/alerts.yml")), &file))
	for _, group := range file.Groups {
		all = append(all, group.Rules...)
	}
	return all
}

func TestEveryAlertFiresWhenItShouldAndHasARunbookEntry(t *testing.T) {
	t.Parallel()
	promtool := programOf(t, tools.Promtool(), "promtool")
	runProgram(t, nil, promtool, "check", "rules", "prometheus/alerts.yml")
	runProgram(t, nil, promtool, "test", "rules", "prometheus/alerts_test.yml")
	cases, runbook := textOf(t, "prometheus/alerts_test.yml"), textOf(t, "../docs/runbook.md")
	for _, a := range alerts(t) {
		if a.Alert == "" {
			continue // it records a series
		}
		if !strings.Contains(cases, "alertname: "+a.Alert+"\n") {
			t.Errorf("%s has no test", a.Alert)
		}
		if a.Annotations.Runbook != "docs/runbook.md#"+strings.ToLower(a.Alert) || !strings.Contains(runbook, "\n### "+a.Alert+"\n") {
			t.Errorf("%s does not lead to its runbook entry", a.Alert)
		}
	}
}

func TestMetricsOfARunningStack(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{
		{Name: "one", Kind: snapshot.KindStandalone}, {Name: "two", Kind: snapshot.KindStandalone},
	}})
	tenant := devtest.Tenant(t, stack, api.NewTenant{Name: "cart", Mode: snapshot.ModeSingle, Clusters: []string{"one"}, Quota: api.QuotaPatch{MemoryBytes: new(int64(1 << 20))}})
	_, err := stack.API.CreateMigration(t.Context(), api.NewMigration{Tenant: tenant.Name, To: []string{"two"}})
	devtest.Check(t, err)
	client := wire.SignIn(t, stack.Gateways[0].Addr, tenant.Credential, 2)
	client.Want("-OOM...", "SET", "big", strings.Repeat("v", 2<<20))
	client.Want("+OK", "LEASEHOLD", "REPORT", "requests", "10", "timeouts", "1")
	client.Want("+OK", "SET", "k", "v")
	_, err = stack.API.CreateFault(t.Context(), api.NewFault{Kind: snapshot.FaultLatency, LatencyMS: 5, FaultScope: api.FaultScope{Tenant: tenant.Name, Command: "strlen"}, DurationSeconds: 3600})
	devtest.Check(t, err)
	use := func() {
		client.Want(":1", "STRLEN", "k")
		client.Want(`"v"`, "GET", "k")
		client.Want("nil", "GET", "missing")
	}
	query := startPrometheus(t, stack)
	answers := func(t *testing.T, expr string) {
		t.Helper()
		devtest.Eventually(t, func() error {
			use()
			found, err := query(expr)
			if err != nil {
				return fmt.Errorf("%s: %w", expr, err)
			}
			if found == 0 {
				return fmt.Errorf("%s gives no series", expr)
			}
			return nil
		})
	}

	t.Run("every query of the dashboard has an answer", func(t *testing.T) {
		var dashboard struct {
			Panels []struct{ Targets []struct{ Expr string } }
		}
		devtest.Check(t, json.Unmarshal([]byte(textOf(t, "grafana/leasehold.json")), &dashboard))
		variables, asked := strings.NewReplacer("$tenant", ".*", "$cluster", ".*", "$__rate_interval", "1m"), 0
		for _, panel := range dashboard.Panels {
			for _, target := range panel.Targets {
				answers(t, variables.Replace(target.Expr))
				asked++
			}
		}
		if asked == 0 {
			t.Error("it has none")
		}
	})
	t.Run("every metric of the dashboard and the alerts exists", func(t *testing.T) {
		text := textOf(t, "grafana/leasehold.json")
		for _, a := range alerts(t) {
			text += a.Expr + "\n"
		}
		for _, name := range regexp.MustCompile(`[^:]((?:leasehold|process)_\w+)`).FindAllStringSubmatch(" "+text, -1) {
			answers(t, name[1])
		}
		answers(t, `up{job="leasehold-gateway"} == 1`)
		answers(t, `up{job="leasehold-tenantd"} == 1`)
	})
	t.Run("they say what happened", func(t *testing.T) {
		for _, expr := range []string{
			`leasehold_gateway_hits_total{tenant="cart"} > 0 and leasehold_gateway_misses_total > 0`,
			`leasehold_gateway_command_duration_seconds_count >= leasehold_gateway_hits_total + leasehold_gateway_misses_total`,
			`leasehold_gateway_errors_total{code="OOM"} == 1`,
			`leasehold_gateway_node_reply_duration_seconds_sum{cluster="one"} > 0`,
			`time() - leasehold_gateway_snapshot_confirmed_timestamp_seconds < 60 and leasehold_gateway_snapshot_saved == 1`,
			`leasehold_tenant_keys{team="demo"} == 1 and leasehold_tenant_quota_memory_bytes == 1048576`,
			`leasehold_node_memory_resident_bytes > 1e6 and leasehold_node_memory_max_bytes == 536870912`,
			`leasehold_tenant_errors_total{reason="memory_quota"} == 1 and on (tenant) leasehold_tenant_health{status="degraded"} == 1`,
			`leasehold_pool_gateways{pool="default",state="current"} == 1`,
		} {
			answers(t, expr)
		}
	})
	t.Run("they keep to the conventions, the manual and its bounds", func(t *testing.T) {
		manual := textOf(t, "../docs/monitoring.md")
		prefix := regexp.MustCompile(`^leasehold_(gateway|tenantd|tenant|node|cluster|pool|migration)_`)
		for _, server := range []struct {
			api.Client
			// The tenant has one error, one kind of wait and the five reported counts. On tenantd it has a reason for each of the two, and migrates.
			tenant, node int
		}{{stack.Gateways[0].HTTP, 37 + 3 + 2 + 5, 17}, {stack.TenantdHTTP, 21 + 1 + 2 + 2 + 16, 6}} {
			page, err := server.Text(t.Context(), "/metrics")
			devtest.Check(t, err)
			if problems, err := promlint.New(strings.NewReader(page)).Lint(); err != nil || len(problems) > 0 {
				t.Errorf("%v %v", problems, err)
			}
			for _, match := range regexp.MustCompile(`# TYPE (leasehold_\w+)`).FindAllStringSubmatch(page, -1) {
				if !strings.Contains(manual, "`"+prefix.ReplaceAllString(match[1], "")+"`") {
					t.Errorf("the manual lacks %s", match[1])
				}
			}
			tenant, node := strings.Count(page, `tenant="cart"`), strings.Count(page, `node="`+stack.Clusters[0].Addrs()[0])
			if tenant > server.tenant || node > server.node {
				t.Errorf("the tenant has %d series and a node %d, where the manual allows %d and %d", tenant, node, server.tenant, server.node)
			}
		}
	})
}

// startPrometheus scrapes a stack, and returns a function that counts the series that a query gives.
func startPrometheus(t *testing.T, stack *devstack.Stack) func(expr string) (int, error) {
	host := devtest.Host(t)
	port, err := host.ReservePorts(1)
	devtest.Check(t, err)
	config := strings.NewReplacer(
		"15s", "500ms", "gateway:9380", strings.TrimPrefix(stack.Gateways[0].HTTP.URL, "http://"), "tenantd:9080", strings.TrimPrefix(stack.TenantdHTTP.URL, "http://"),
	).Replace(textOf(t, "prometheus/prometheus.yml"))
	path := filepath.Join(host.Dir(), "prometheus.yml")
	devtest.Check(t, os.WriteFile(path, []byte(config), 0o600))
	prometheus := api.Client{URL: "http://" + devstack.Addr(port)}
	_, err = host.Run(t.Context(), devstack.Program{
		Name:  "prometheus",
		Args:  []string{programOf(t, tools.Promtool(), "prometheus"), "--config.file", path, "--storage.tsdb.path", filepath.Join(host.Dir(), "data"), "--web.listen-address", devstack.Addr(port)},
		Ready: func(ctx context.Context) error { _, err := prometheus.Text(ctx, "/-/ready"); return err },
	})
	devtest.Check(t, err)
	return func(expr string) (int, error) {
		var answer struct {
			Data struct{ Result []json.RawMessage }
		}
		err := prometheus.Do(t.Context(), http.MethodGet, "/api/v1/query?query="+url.QueryEscape(expr), nil, &answer)
		return len(answer.Data.Result), err
	}
}
