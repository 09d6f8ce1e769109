package cli

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"

	"example.com/leasehold/tenantd/api"
)

type reportTeam struct {
	Name  name   `arg:"" predictor:"team" help:"The team."`
	Month string `placeholder:"YYYY-MM" help:"In UTC. The present one by default."`
	CSV   bool   `help:"Print CSV, for a spreadsheet."`
}

func (c *reportTeam) Run(ctx context.Context, s *session) error {
	if c.CSV && s.json {
		return errors.New("give either --csv or --json")
	}
	report, err := s.client.GetUsageReport(ctx, string(c.Name), api.ReportRequest{Month: c.Month})
	if err != nil {
		return s.explain(err)
	}
	if c.CSV {
		_, err := io.WriteString(s.out, printableLines(string(report.CSV())))
		return err
	}
	header := row{"TENANT", "GIB-HOURS", "PEAK-MEMORY", "OPERATIONS", "RECEIVED", "SENT", "EVICTIONS", "REFUSALS", "NODE-TIME", "PEAK-BORROWED", "BORROWED-GIB-HOURS"}
	lines := append(slices.Clone(report.Tenants), api.ReportLine{Tenant: "(all in " + report.Month + ")", Consumption: report.Total})
	return s.print(report, tabulate(header, lines, func(l api.ReportLine) row {
		if l.Deleted {
			l.Tenant += " (deleted)"
		}
		return row{
			l.Tenant, strconv.FormatFloat(l.ReservedGiBHours, 'f', 2, 64), bytesText(l.PeakMemoryBytes), countText(l.Operations),
			bytesText(l.ReceivedBytes), bytesText(l.SentBytes), countText(l.Evictions), countText(l.Refused()), millisecondsText(l.NodeTimeMS),
			bytesText(l.PeakBorrowedMemoryBytes), strconv.FormatFloat(l.BorrowedGiBHours, 'f', 2, 64),
		}
	}))
}
