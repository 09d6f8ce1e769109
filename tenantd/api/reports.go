package api

import (
	"bytes"
	"context"
	"encoding/csv"
	"net/http"
	"strconv"
	"strings"
)

// MonthLayout is how a month is written, for package time.
const MonthLayout = "2006-01"

// UsageReport is what a team's tenants reserved and used in one month of UTC.
type UsageReport struct {
	Team    string       `json:"team"`
	Month   string       `json:"month"`
	Tenants []ReportLine `json:"tenants" nullable:"false" doc:"Each that the team had in the month, by name."`
	Total   Consumption  `json:"total" doc:"Its peaks are the sums of the tenants', which need not have come at once."`
}

// ReportLine is one tenant's part of a UsageReport.
type ReportLine struct {
	Tenant      string `json:"tenant"`
	Description string `json:"description,omitempty"`
	Deleted     bool   `json:"deleted,omitempty"`
	Consumption
}

// Consumption is what was reserved and used.
type Consumption struct {
	ReservedGiBHours float64 `json:"reserved_gib_hours" doc:"The memory quota times how long it was held."`
	PeakMemoryBytes  int64   `json:"peak_memory_bytes"`
	PeakKeys         int64   `json:"peak_keys"`

	PeakBorrowedMemoryBytes int64   `json:"peak_borrowed_memory_bytes"`
	BorrowedGiBHours        float64 `json:"borrowed_gib_hours" doc:"Borrowed memory times how long it was held. Of a time without reports, only the first minute counts."`
	Counts
}

// FileName is what to call the report's CSV.
func (r UsageReport) FileName() string { return "leasehold-" + r.Team + "-" + r.Month + ".csv" }

// CSV returns a header and a row for each tenant.
func (r UsageReport) CSV() []byte {
	rows := [][]string{{
		"month", "team", "tenant", "description", "deleted", "reserved_gib_hours", "peak_memory_bytes", "peak_keys",
		"operations", "received_bytes", "sent_bytes", "hits", "misses", "evictions", "refusals", "node_time_ms",
		"peak_borrowed_memory_bytes", "borrowed_gib_hours",
	}}
	for _, t := range r.Tenants {
		row := []string{r.Month, r.Team, t.Tenant, textCell(t.Description), strconv.FormatBool(t.Deleted), numberCell(t.ReservedGiBHours)}
		for _, n := range []int64{t.PeakMemoryBytes, t.PeakKeys, t.Operations, t.ReceivedBytes, t.SentBytes, t.Hits, t.Misses, t.Evictions, t.Refused()} {
			row = append(row, strconv.FormatInt(n, 10))
		}
		rows = append(rows, append(row, numberCell(t.NodeTimeMS), strconv.FormatInt(t.PeakBorrowedMemoryBytes, 10), numberCell(t.BorrowedGiBHours)))
	}
	var text bytes.Buffer
	_ = csv.NewWriter(&text).WriteAll(rows) // a buffer takes everything
	return text.Bytes()
}

func numberCell(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

// textCell keeps a spreadsheet from taking text for a formula. Where lists are
// separated by semicolons, it starts a new cell at each of those.
func textCell(text string) string {
	parts := strings.Split(text, ";")
	for i, part := range parts {
		if strings.IndexAny(strings.TrimLeft(part, ` "`), "=+-@") == 0 {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}

// ReportRequest selects the month of a UsageReport.
type ReportRequest struct {
	Month string `query:"month" doc:"Such as 2026-01, in UTC. The present one by default."`
}

// These operations have a method of the same name on Client.
var (
	GetUsageReport = Operation{
		Route: "GET /v1/teams/{name}/usage-report", Summary: "Get usage report", Status: http.StatusOK, Role: RoleViewer,
	}
	GetUsageReportCSV = Operation{
		Route: "GET /v1/teams/{name}/usage-report.csv", Summary: "Get usage report as CSV", Status: http.StatusOK, Role: RoleViewer,
	}
)

// GetUsageReport returns what a team's tenants reserved and used in a month.
func (c Client) GetUsageReport(ctx context.Context, team string, request ReportRequest) (UsageReport, error) {
	return call[UsageReport](ctx, c, GetUsageReport.at(team).with(request), nil)
}

// GetUsageReportCSV returns the same report as CSV.
func (c Client) GetUsageReportCSV(ctx context.Context, team string, request ReportRequest) (string, error) {
	return c.text(ctx, GetUsageReportCSV.at(team).with(request))
}
