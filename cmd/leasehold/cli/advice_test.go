package cli_test

import (
	"net/http"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
)

func TestAdviceAndBorrowingAreShown(t *testing.T) {
	sh, stack := admin(t), devtest.SharedStack(t)
	create := func() string {
		return devtest.Tenant(t, stack, api.NewTenant{Team: "demo", Quota: api.QuotaPatch{MemoryBytes: new(int64(8 << 20)), BurstMemoryBytes: new(int64(32 << 20))}}).Name
	}
	eager, idle := create(), create()
	sh.prints("usage hit-rate-curve "+eager, "too few reads")

	// These are dated ahead of whatever the stack's own gateway reports.
	at := time.Now().Add(time.Minute)
	curve := usage.Curve{MeasuredAt: at, ReadsPerSecond: 1500}
	for i, size := range usage.CurveSizes(8 << 20) {
		curve.Points = append(curve.Points, usage.CurvePoint{MemoryBytes: size, HitRate: min(0.5+0.05*float64(i), 0.95)})
	}
	report := usage.Report{Gateway: "cli-advice", Serial: 1, Tenants: []usage.Tenant{
		{ID: probe.Locate(t, stack, eager).ID, Curve: &curve, Memory: &usage.Memory{Bytes: 11 << 20, BorrowedBytes: 3 << 20, MeasuredAt: at}},
		{ID: probe.Locate(t, stack, idle).ID, Memory: &usage.Memory{Bytes: 1 << 20, MeasuredAt: at}},
	}}
	devtest.Check(t, api.Client{URL: stack.API.URL, Token: stack.GatewayToken}.Do(t.Context(), http.MethodPost, usage.ReportPath, report, nil))

	sh.prints("tenants advice "+eager, "At 16 MiB you would hit 95% instead of 80%.\nIt borrows 3.0 MiB", "That period is short", "HIT-RATE\n2.0MiB 50.0%\n")
	sh.prints("usage hit-rate-curve "+eager, "\n64MiB 95.0%\n", "1500.0 reads a second")
	sh.prints("usage show "+eager, "borrowed 3.0MiB\n")
	sh.prints("usage history "+eager, " 3.0MiB 0 0\n")
	sh.prints("tenants list --search "+eager, "BORROWED HEALTH\n", " 3.0MiB ok\n")
	sh.prints("teams report demo", " 3.0MiB 0.00\n")
	sh.prints("clusters memory", " 3.0MiB\n\nTENANT", idle+" demo 8.0MiB 2.0MiB 6.0MiB ")
	sh.fails("clusters memory --limit 0", "limit")
}
