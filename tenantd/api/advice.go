package api

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Peaks are the highest figures of a period, over all gateways.
type Peaks struct {
	MemoryBytes      int64 `json:"memory_bytes"`
	NeededBytes      int64 `json:"needed_memory_bytes" doc:"The least size on the hit-rate curve that comes within half a point of the quota's hit rate, plus the keys that cannot be evicted. It is all the memory in use if there has been no curve for an hour."`
	UnevictableBytes int64 `json:"unevictable_memory_bytes" doc:"In keys that its policy would not evict."`
	OpsPerSecond     int64 `json:"ops_per_second"`
	Connections      int64 `json:"connections"`
	// These say that a quota refused something, so that more was wanted than its peak shows.
	RefusedMemory      bool `json:"-"`
	RefusedOps         bool `json:"-"`
	RefusedConnections bool `json:"-"`
}

// AdvisedQuota names a field of a tenant's quota.
type AdvisedQuota string

// These are the quotas on which there is advice.
const (
	QuotaMemory      AdvisedQuota = "memory_bytes"
	QuotaBurstMemory AdvisedQuota = "burst_memory_bytes"
	QuotaOperations  AdvisedQuota = "ops_per_second"
	QuotaConnections AdvisedQuota = "connections"
)

// AdviceKind is what an Item says of its quota.
type AdviceKind string

// These are the kinds of advice. AdviceBorrowing and AdviceCannotBorrow only inform.
const (
	AdviceRaise        AdviceKind = "raise"
	AdviceLower        AdviceKind = "lower"
	AdviceKeep         AdviceKind = "keep"
	AdviceBorrowing    AdviceKind = "borrowing"
	AdviceCannotBorrow AdviceKind = "cannot_borrow"
)

// Item is one piece of advice.
type Item struct {
	Quota     AdvisedQuota `json:"quota" enum:"memory_bytes,burst_memory_bytes,ops_per_second,connections"`
	Kind      AdviceKind   `json:"kind" enum:"raise,lower,keep,borrowing,cannot_borrow" doc:"raise: more memory would hit at least 2 points more, or the peak reached 80% of the quota (for memory, that of the keys which cannot be evicted). lower: 1.25 times the peak need of memory is at most 3/4 of the quota, or twice the peak of operations or connections is at most half of it. A quota that refused anything in the period is not lowered. borrowing and cannot_borrow only inform."`
	Current   int64        `json:"current" doc:"That quota now."`
	Suggested int64        `json:"suggested,omitempty" doc:"With raise and lower."`
	// Both hit rates are nil unless the item rests on the curve.
	QuotaHitRate *float64 `json:"quota_hit_rate,omitempty" doc:"Predicted with the memory quota alone."`
	HitRate      *float64 `json:"hit_rate,omitempty" doc:"Predicted at the suggested size or, with borrowing, at the size that it holds."`
	Text         string   `json:"text"`
}

// Advice says which quotas would suit a tenant.
type Advice struct {
	Items []Item `json:"items" nullable:"false" doc:"One each for operations and connections, one for memory once it has been measured, and one for borrowing where that applies."`
	AdvicePeriod
	Peaks Peaks        `json:"peaks" doc:"In that period."`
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

// CurveStatus says whether a HitRateCurve has items, or why not.
type CurveStatus string

// These are the statuses of a curve.
const (
	CurveCurrent          CurveStatus = "current"
	CurveTooLittleTraffic CurveStatus = "too_little_traffic"
	CurveTooOld           CurveStatus = "too_old"
)

// HitRateCurve is what a tenant's latest reads would have hit with other amounts of memory.
type HitRateCurve struct {
	Items          []CurvePoint `json:"items" nullable:"false" doc:"By rising size, from a quarter of the memory quota to eight times it. Empty unless the status is current."`
	Status         CurveStatus  `json:"status" enum:"current,too_little_traffic,too_old"`
	Text           string       `json:"text" doc:"The status, as a sentence."`
	Provisional    bool         `json:"provisional" doc:"Many reads were of keys last used before sampling began, so the smaller sizes are partly guessed."`
	MeasuredAt     *time.Time   `json:"measured_at" doc:"Null until a gateway has made an estimate."`
	ReadsPerSecond float64      `json:"reads_per_second" doc:"At that time."`
}

// These operations have a method of the same name on Client.
var (
	GetHitRateCurve = Operation{
		Route: "GET /v1/tenants/{name}/hit-rate-curve", Summary: "Get hit-rate curve", Status: http.StatusOK, Role: RoleViewer,
		Description: "The curve sees only recent reads, so it understates the need of keys that are read hours apart.",
	}
	GetAdvice = Operation{
		Route: "GET /v1/tenants/{name}/advice", Summary: "Get advice on quotas", Status: http.StatusOK, Role: RoleViewer,
		Description: "It rests on the hit-rate curve, and on the peaks of the last 7 days.",
	}
)

// GetHitRateCurve returns the hit rates that a tenant would have with other amounts of memory.
func (c Client) GetHitRateCurve(ctx context.Context, tenant string) (HitRateCurve, error) {
	return call[HitRateCurve](ctx, c, GetHitRateCurve.at(tenant), nil)
}

// GetAdvice says which quotas would suit a tenant.
func (c Client) GetAdvice(ctx context.Context, tenant string) (Advice, error) {
	return call[Advice](ctx, c, GetAdvice.at(tenant), nil)
}
