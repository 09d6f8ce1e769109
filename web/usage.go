package web

import (
	"cmp"
	"encoding/json"
	"time"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/stats"
)

func (c *console) routeUsage() {
	c.page("/tenants/{name}", api.GetUsage, tenantPage("overview", "Overview", loadOverview))
	c.page("/tenants/{name}/chart", api.GetHistory, serveChart)
	c.page("/tenants/{name}/commands", api.GetCommandUsage, tenantPage("commands", "Commands", loadCommands))
}

type overview struct {
	api.Usage
	// Advice is nil when the page only refreshes its live figures.
	Advice *api.Advice
}

func loadOverview(v *visit, t api.Tenant) (overview, error) {
	used, err := v.service.Stats.Usage(v.ctx, t.Name)
	if err != nil || v.isRefresh() {
		return overview{Usage: used}, err
	}
	advice, err := v.service.Stats.Advice(v.ctx, t.Name)
	return overview{used, &advice}, err
}

type commands struct {
	Recent   api.CommandUsage
	Flushes  api.Flushes
	Refused  api.Newest[api.RefusedCommand]
	Slow     api.Newest[api.SlowCommand]
	Runaways api.Newest[api.RunawayScript]
}

func loadCommands(v *visit, t api.Tenant) (commands, error) {
	recent, errRecent := v.service.Stats.CommandUsage(v.ctx, t.Name)
	flushes, errFlushes := v.service.Stats.Flushes(v.ctx, t.Name)
	refused, errRefused := v.service.Stats.RefusedCommands(v.ctx, t.Name)
	slow, errSlow := v.service.Stats.SlowCommands(v.ctx, t.Name)
	runaways, err := v.service.Stats.RunawayScripts(v.ctx, t.Name)
	return commands{recent, flushes, refused, slow, runaways}, cmp.Or(errRecent, errFlushes, errRefused, errSlow, err)
}

// chart is what charts.js draws.
type chart struct {
	StepSeconds float64 `json:"step_seconds"`
	Points      []point `json:"points"`
}

// point has null for what is not known, or has no meaning without traffic.
type point struct {
	At        int64    `json:"at"`
	Ops       float64  `json:"ops"`
	P50       *float64 `json:"p50"`
	P99       *float64 `json:"p99"`
	HitRate   *float64 `json:"hit_rate"`
	Memory    *int64   `json:"memory"`
	Evictions float64  `json:"evictions"`
	Errors    float64  `json:"errors"`
	Waits     float64  `json:"waits"`
	NodeTime  float64  `json:"node_time"`
}

func newPoint(at time.Time, memory *int64, r api.Rates, q api.Quality) point {
	p := point{
		At: at.Unix(), Ops: r.OpsPerSecond, HitRate: q.HitRate, Memory: memory,
		Evictions: r.EvictionsPerSecond, Errors: r.ErrorsPerSecond, Waits: r.WaitsPerSecond, NodeTime: r.NodeTimeMSPerSecond,
	}
	if q.LatencyP99MS > 0 {
		p.P50, p.P99 = &q.LatencyP50MS, &q.LatencyP99MS
	}
	return p
}

func serveChart(v *visit) (reply, error) {
	var (
		drawn chart
		err   error
	)
	switch v.query("range") {
	case "", "live":
		drawn, err = liveChart(v)
	case "hour":
		drawn, err = pastChart(v, time.Hour, time.Minute)
	case "day":
		drawn, err = pastChart(v, 24*time.Hour, 10*time.Minute)
	case "month":
		drawn, err = pastChart(v, 30*24*time.Hour, 4*time.Hour)
	default:
		err = &refusal.Error{Message: "range must be live, hour, day or month"}
	}
	if err != nil {
		return nil, err
	}
	content, err := json.Marshal(drawn)
	return file{kind: "application/json", content: content}, err
}

func liveChart(v *visit) (chart, error) {
	moments, err := v.service.Stats.Recent(v.ctx, v.name())
	drawn := chart{StepSeconds: stats.RecentStep.Seconds()}
	for _, m := range moments {
		drawn.Points = append(drawn.Points, newPoint(m.At, m.MemoryBytes, m.Rates, m.Quality))
	}
	return drawn, err
}

// pastChart returns a point for every step of a span up to now. The last point's rates are over the part of its step that
// has passed.
func pastChart(v *visit, span, step time.Duration) (chart, error) {
	now := time.Now()
	history, err := v.service.Stats.History(v.ctx, v.name(), api.HistoryRequest{From: now.Add(-span), To: now, Step: step.String()})
	if err != nil {
		return chart{}, err
	}
	drawn, periods := chart{StepSeconds: step.Seconds()}, history.Items
	for at := history.From; at.Before(now); at = at.Add(step) {
		if len(periods) == 0 || !periods[0].Start.Equal(at) {
			drawn.Points = append(drawn.Points, point{At: at.Unix()})
			continue
		}
		p, seconds := periods[0], max(1, min(step, now.Sub(at)).Seconds())
		rates := api.Rates{
			OpsPerSecond: float64(p.Operations) / seconds, EvictionsPerSecond: float64(p.Evictions) / seconds,
			ErrorsPerSecond: float64(p.Failed()) / seconds, WaitsPerSecond: float64(p.Waited()) / seconds, NodeTimeMSPerSecond: p.NodeTimeMS / seconds,
		}
		drawn.Points, periods = append(drawn.Points, newPoint(at, &p.PeakMemoryBytes, rates, p.Quality)), periods[1:]
	}
	return drawn, nil
}
