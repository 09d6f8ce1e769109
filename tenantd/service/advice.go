package service

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"example.com/leasehold/tenantd/advice"
)

// Advice says which quotas would suit a tenant.
type Advice struct {
	Items []advice.Item `json:"items" nullable:"false" doc:"One each for operations and connections, one for memory once it has been measured, and one for borrowing where that applies."`
	AdvicePeriod
	Peaks advice.Peaks `json:"peaks" doc:"In that period."`
	Curve HitRateCurve `json:"curve"`
}

// AdvicePeriod is the time whose peaks advice rests on.
type AdvicePeriod struct {
	Since       time.Time `json:"since" doc:"The start of the period that the advice rests on."`
	ShortPeriod bool      `json:"short_period" doc:"It is under 7 days, so it may lack the week's busiest time."`
}

// Length gives the period in words.
func (p AdvicePeriod) Length() string {
	if !p.ShortPeriod {
		return "7 days"
	}
	if time.Since(p.Since) < time.Minute {
		return "less than a minute"
	}
	return strings.TrimSpace(humanize.RelTime(p.Since, time.Now(), "", ""))
}

// Caveat says what the advice rests on, for people.
func (p AdvicePeriod) Caveat() string {
	text := "This rests on the peaks of " + p.Length() + "."
	if p.ShortPeriod {
		text += " That period is short: lower a quota only if it included the busiest time."
	}
	return text
}

func advicePeriod(since time.Time) AdvicePeriod {
	return AdvicePeriod{since.UTC(), time.Since(since) < advice.Period}
}

// Advice returns the advice for a tenant.
func (s *Service) Advice(ctx context.Context, name string) (Advice, error) {
	tenant, err := find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return Advice{}, err
	}
	stored, errCurve := s.Store.Curve(ctx, tenant.ID)
	sizing, err := s.Store.Sizing(ctx, tenant.ID)
	if err := cmp.Or(errCurve, err); err != nil {
		return Advice{}, err
	}
	curve := presentCurve(stored, tenant.Quota.MemoryBytes)
	return Advice{sizing.Items(curve.Items), advicePeriod(sizing.Since), sizing.Peaks, curve}, nil
}
