package tenantd_test

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
)

func TestMonthlyReportCountsEachMonthApartAndOutlastsTenants(t *testing.T) {
	t.Parallel()
	d, cart := withTenant(t)
	conn := d.postgres()
	d.report("g", usage.Tenant{ID: cart, Seconds: 1, Counts: usage.Counts{Operations: 4, Errors: usage.ByReason{2}}})
	d.report("h", usage.Tenant{ID: cart, Seconds: 1, Counts: usage.Counts{Operations: 2, Errors: usage.ByReason{0, 3}}})
	d.report("i", usage.Tenant{ID: cart, Seconds: 1, Counts: usage.Counts{Operations: 1}})
	// The tenant held 64 MiB for the last 32 hours of a month, and its report came then.
	now := time.Now().UTC()
	end := time.Date(now.Year(), now.Month()-1, 1, 0, 0, 0, 0, time.UTC)
	d.sql(conn, `UPDATE reservations SET since = $1`, end.Add(-32*time.Hour))
	d.sql(conn, `UPDATE usage_months SET month = $1`, end.AddDate(0, -1, 0))
	d.must(http.MethodPatch, "/v1/tenants/cart", raw(`{"quota": {"memory_bytes": 134217728}}`), nil)
	d.remove("cart", "deleted")
	d.create(single("idle"))

	report := func(month time.Time) (r api.UsageReport) {
		d.must(http.MethodGet, "/v1/teams/shop/usage-report?month="+month.Format(api.MonthLayout), nil, &r)
		return r
	}
	first := report(end.Add(-time.Hour))
	devtest.Equal(t, "the first month", fmt.Sprint(len(first.Tenants), first.Tenants[0].Deleted, first.Total.ReservedGiBHours, first.Total.Operations, first.Total.Refused()), "1 true 2 7 5")
	second := report(end)
	devtest.Equal(t, "operations in the second", second.Total.Operations, 0)
	devtest.Equal(t, "its reservation", second.Total.ReservedGiBHours, end.AddDate(0, 1, 0).Sub(end).Hours()/16)
	devtest.Equal(t, "tenants in the present one", len(report(now).Tenants), 2)
	devtest.Equal(t, "tenants before the first", len(report(end.AddDate(0, -2, 0)).Tenants), 0)
	for _, month := range []string{"2026-13", "december", "2001-01", "2999-01"} {
		d.refuses(http.MethodGet, "/v1/teams/shop/usage-report?month="+month, nil, http.StatusUnprocessableEntity, "month must")
	}
}

func TestDescriptionsStayTextInCSV(t *testing.T) {
	t.Parallel()
	d, _ := withTenant(t)
	for given, want := range map[string]string{
		`=HYPERLINK(\"x\", 1)`: `'=HYPERLINK("x", 1)`,
		` +1`:                  `' +1`,
		`-1;@SUM(A1)`:          `'-1;'@SUM(A1)`,
		`a,b \"c\" <b>`:        `a,b "c" <b>`,
		"caf\xe9":              "caf\ufffd",
	} {
		status, _ := d.exchange("PATCH /v1/tenants/cart", adminToken, `{"description": "`+given+`"}`)
		devtest.Equal(t, "status", status, http.StatusOK)
		_, header, text := d.exchangeWith(http.Header{}, "GET /v1/teams/shop/usage-report.csv", "")
		rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
		devtest.Check(t, err)
		devtest.Equal(t, rows[0][3], rows[1][3], want)
		mentions(t, header.Get("Content-Type")+header.Get("Content-Disposition"), "text/csv", "attachment")
	}
	d.refuses(http.MethodPatch, "/v1/tenants/cart", raw(`{"description": "\t=1\r\n"}`), http.StatusUnprocessableEntity, "one line")
}
