package teams

import (
	"context"
	"math"
	"time"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

// UsageReport returns what a team's tenants reserved and used in a month, by default the present one. It includes deleted
// tenants.
func (s *Service) UsageReport(ctx context.Context, name, month string) (api.UsageReport, error) {
	now := time.Now().UTC()
	if month == "" {
		month = now.Format(api.MonthLayout)
	}
	from, err := time.Parse(api.MonthLayout, month)
	switch {
	case err != nil:
		return api.UsageReport{}, refusal.Invalid.Errorf("month must be a year and a month, such as %s", now.Format(api.MonthLayout))
	case from.After(now) || from.Before(now.Add(-store.KeepDays)):
		return api.UsageReport{}, refusal.Invalid.Errorf("month must have begun, and at most %d days ago, since usage is kept for that long",
			store.KeepDays/store.Day)
	}
	team, err := access.Find(ctx, "team", name, s.Store.Team)
	if err != nil {
		return api.UsageReport{}, err
	}
	accounts, err := s.Store.MonthlyUsages(ctx, team.ID, from)
	var total store.MonthlyUsage
	lines := present.Whole(accounts, func(a store.MonthlyUsage) api.ReportLine {
		total.ReservedByteHours += a.ReservedByteHours
		total.PeakMemoryBytes += a.PeakMemoryBytes
		total.PeakKeys += a.PeakKeys
		total.PeakBorrowedBytes += a.PeakBorrowedBytes
		total.BorrowedByteHours += a.BorrowedByteHours
		total.Counts.Add(&a.Counts, 1)
		return api.ReportLine{Tenant: a.Tenant, Description: a.Description, Deleted: a.Deleted, Consumption: presentConsumption(a)}
	})
	return api.UsageReport{Team: team.Name, Month: month, Tenants: lines.Items, Total: presentConsumption(total)}, err
}

func presentConsumption(a store.MonthlyUsage) api.Consumption {
	return api.Consumption{
		ReservedGiBHours: gibHours(a.ReservedByteHours), PeakMemoryBytes: a.PeakMemoryBytes, PeakKeys: a.PeakKeys,
		PeakBorrowedMemoryBytes: a.PeakBorrowedBytes, BorrowedGiBHours: gibHours(a.BorrowedByteHours),
		Counts: present.Counts(a.Counts),
	}
}

func gibHours(byteHours float64) float64 {
	const places = 1e4
	return math.Round(byteHours/(1<<30)*places) / places
}
