package service

import (
	"bytes"
	"context"
	"encoding/csv"
	"math"
	"strconv"
	"strings"
	"time"

	"example.com/leasehold/tenantd/store"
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

func presentConsumption(a store.Account) Consumption {
	return Consumption{gibHours(a.ReservedByteHours), a.PeakMemoryBytes, a.PeakKeys, a.PeakBorrowedBytes, gibHours(a.BorrowedByteHours), presentCounts(a.Counts)}
}

func gibHours(byteHours float64) float64 {
	const places = 1e4
	return math.Round(byteHours/(1<<30)*places) / places
}

// UsageReport adds up a month, by default the present one.
func (s *Service) UsageReport(ctx context.Context, name, month string) (UsageReport, error) {
	now := time.Now().UTC()
	if month == "" {
		month = now.Format(MonthLayout)
	}
	from, err := time.Parse(MonthLayout, month)
	switch {
	case err != nil:
		return UsageReport{}, refuse(Invalid, "month must be a year and a month, such as %s", now.Format(MonthLayout))
	case from.After(now) || from.Before(now.Add(-store.KeepDays)):
		return UsageReport{}, refuse(Invalid, "month must have begun, and at most %d days ago, since usage is kept for that long", store.KeepDays/store.Day)
	}
	team, err := find(ctx, "team", name, s.Store.Team)
	if err != nil {
		return UsageReport{}, err
	}
	accounts, err := s.Store.Accounts(ctx, team.ID, from)
	var total store.Account
	lines := whole(accounts, func(a store.Account) ReportLine {
		total.ReservedByteHours += a.ReservedByteHours
		total.PeakMemoryBytes += a.PeakMemoryBytes
		total.PeakKeys += a.PeakKeys
		total.PeakBorrowedBytes += a.PeakBorrowedBytes
		total.BorrowedByteHours += a.BorrowedByteHours
		total.Counts.Add(&a.Counts, 1)
		return ReportLine{a.Tenant, a.Description, a.Deleted, presentConsumption(a)}
	})
	return UsageReport{team.Name, month, lines.Items, presentConsumption(total)}, err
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
