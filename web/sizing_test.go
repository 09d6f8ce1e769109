package web_test

import (
	"net/http"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
)

// reportBorrowing says that cart holds 24 MiB on its quota of 16, and would gain from more.
// It is dated ahead of whatever the stack's own gateway reports.
func (p *platform) reportBorrowing() {
	p.t.Helper()
	at := time.Now().Add(time.Minute)
	curve := usage.Curve{MeasuredAt: at, ReadsPerSecond: 1500}
	for i, size := range usage.CurveSizes(16 << 20) {
		curve.Points = append(curve.Points, usage.CurvePoint{MemoryBytes: size, HitRate: min(0.5+0.05*float64(i), 0.95)})
	}
	report := usage.Report{Gateway: "lender", Serial: 1, Tenants: []usage.Tenant{{
		ID: probe.Locate(p.t, p.Stack, "cart").ID, Seconds: 1, Curve: &curve,
		Memory: &usage.Memory{Bytes: 24 << 20, BorrowedBytes: 8 << 20, Keys: 9000, MeasuredAt: at},
	}}}
	devtest.Check(p.t, api.Client{URL: p.API.URL, Token: p.GatewayToken}.Do(p.t.Context(), http.MethodPost, usage.ReportPath, report, nil))
}

func TestBorrowerIsShownWithItsCurveAndAsNoFault(t *testing.T) {
	t.Parallel()
	p := start(t)
	viewer, admin := p.holder(p.token("shop", "viewer").Secret), p.holder(p.API.Token)
	lacks(t, viewer.get("/tenants/cart").says(http.StatusOK, "too few reads", "That period is short").body, `id="curve"`, "borrowed")

	call[created](p, http.MethodPatch, "/v1/tenants/cart", `{"quota": {"burst_memory_bytes": 50331648}}`)
	p.reportBorrowing()
	const halfOfItsBurst = `<meter min="0" max="100" value="50" aria-label="Memory, of its burst">`
	overview := viewer.get("/tenants/cart").says(http.StatusOK, "8.0 MiB borrowed", "At 32 MiB you would hit 95% instead of 80%", "80% with the quota alone")
	devtest.Check(t, has(overview.body, halfOfItsBurst, `data-quota="16777216" data-held="25165824"`, `data-bytes="4194304" data-hit-rate="0.5"`))
	devtest.Check(t, has(viewer.get("/").says(http.StatusOK, "8.0 MiB borrowed").body, halfOfItsBurst))
	viewer.get("/teams/shop/usage").says(http.StatusOK, "8.0 MiB borrowed")
	admin.get("/clusters/alpha").says(http.StatusOK, "8.0 MiB lent")

	idle := p.tenant("idle", "alpha")
	p.connect(idle.Credential).Want("+OK", "SET", "k", "v")
	devtest.Eventually(t, func() error { return has(admin.get("/memory").body, "/tenants/idle#sizing") })
	lacks(t, admin.get("/memory").says(http.StatusOK, "8.0 MiB", "15 MiB").body, "/tenants/cart")
}
