package web

import (
	"cmp"
	"encoding/json"
	"time"

	"example.com/leasehold/tenantd/service"
)

func (c *console) routeUsage() {
	c.page("/tenants/{name}", service.SeeTenant, tenantPage("overview", "Overview", loadOverview))
	c.page("/tenants/{name}/chart", service.SeeTenant, serveChart)
	c.page("/tenants/{name}/commands", service.SeeKeys, tenantPage("commands", "Commands", loadCommands))
}

type overview struct {
	service.Usage
	// Advice is nil when the page only refreshes its live figures.
	Advice *service.Advice
}

func loadOverview(v *visit, t service.Tenant) (overview, error) {
	used, err := v.service.Usage(v.ctx, t.Name)
	if err != nil || v.polled() {
		return overview{Usage: used}, err
	}
	advice, err := v.service.Advice(v.ctx, t.Name)
	return overview{used, &advice}, err
}

type commands struct {
	Recent   service.CommandUsage
	Flushes  service.Flushes
	Refused  service.Newest[service.RefusedCommand]
	Slow     service.Newest[service.SlowCommand]
	Runaways service.Newest[service.RunawayScript]
}

func loadCommands(v *visit, t service.Tenant) (commands, error) {
	recent, errRecent := v.service.CommandUsage(v.ctx, t.Name)
	flushes, errFlushes := v.service.Flushes(v.ctx, t.Name)
	refused, errRefused := v.service.RefusedCommands(v.ctx, t.Name)
	slow, errSlow := v.service.SlowCommands(v.ctx, t.Name)
	runaways, err := v.service.RunawayScripts(v.ctx, t.Name)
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

func newPoint(at time.Time, memory *int64, r service.Rates, q service.Quality) point {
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
		err = &service.Error{Message: "range must be live, hour, day or month"}
	}
	if err != nil {
		return nil, err
	}
	content, err := json.Marshal(drawn)
	return file{kind: "application/json", content: content}, err
}

func liveChart(v *visit) (chart, error) {
	moments, err := v.service.Recent(v.ctx, v.name())
	drawn := chart{StepSeconds: service.RecentStep.Seconds()}
	for _, m := range moments {
		drawn.Points = append(drawn.Points, newPoint(m.At, m.MemoryBytes, m.Rates, m.Quality))
	}
	return drawn, err
}

// pastChart has a point for every step. The last is over the part of it that has passed.
func pastChart(v *visit, span, step time.Duration) (chart, error) {
	now := time.Now()
	history, err := v.service.History(v.ctx, v.name(), service.HistoryRequest{From: now.Add(-span), To: now, Step: step.String()})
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
		rates := service.Rates{
			OpsPerSecond: float64(p.Operations) / seconds, EvictionsPerSecond: float64(p.Evictions) / seconds,
			ErrorsPerSecond: float64(p.Failed()) / seconds, WaitsPerSecond: float64(p.Waited()) / seconds, NodeTimeMSPerSecond: p.NodeTimeMS / seconds,
		}
		drawn.Points, periods = append(drawn.Points, newPoint(at, &p.PeakMemoryBytes, rates, p.Quality)), periods[1:]
	}
	return drawn, nil
}
