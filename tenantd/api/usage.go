package api

import (
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"example.com/leasehold/tenantd/service"
)

func (s *server) routeUsage() {
	type historyRequest struct {
		Named
		From time.Time `query:"from" doc:"An hour before to, by default."`
		To   time.Time `query:"to" doc:"Now, by default."`
		Step string    `query:"step" doc:"Whole minutes, such as 5m. By default the shortest of 1m, 1h and 24h that suits the range."`
	}
	type hotKeysRequest struct {
		Named
		By service.Heat `query:"by" enum:"ops,bytes" default:"ops"`
	}
	route(s, "GET /v1/tenants/{name}/usage", "Get usage", http.StatusOK, service.SeeTenant,
		func(ctx context.Context, in *Named) (*body[service.Usage], error) {
			return answer(s.Service.Usage(ctx, in.Name))
		})
	route(s, "GET /v1/tenants/{name}/usage/history", "Get usage history", http.StatusOK, service.SeeTenant,
		func(ctx context.Context, in *historyRequest) (*body[service.History], error) {
			return answer(s.Service.History(ctx, in.Name, service.HistoryRequest{From: in.From, To: in.To, Step: in.Step}))
		})
	route(s, "GET /v1/tenants/{name}/hit-rate-curve", "Get hit-rate curve", http.StatusOK, service.SeeTenant,
		func(ctx context.Context, in *Named) (*body[service.HitRateCurve], error) {
			return answer(s.Service.HitRateCurve(ctx, in.Name))
		})
	route(s, "GET /v1/tenants/{name}/advice", "Get advice on quotas", http.StatusOK, service.SeeTenant,
		func(ctx context.Context, in *Named) (*body[service.Advice], error) {
			return answer(s.Service.Advice(ctx, in.Name))
		}).says("It rests on the hit-rate curve, and on the peaks of the last 7 days.")
	route(s, "GET /v1/tenants/{name}/hot-keys", "List hot keys", http.StatusOK, service.SeeKeys,
		func(ctx context.Context, in *hotKeysRequest) (*body[service.Page[service.HotKey]], error) {
			return answer(s.Service.HotKeys(ctx, in.Name, in.By))
		})
	route(s, "GET /v1/tenants/{name}/big-keys", "List big keys", http.StatusOK, service.SeeKeys,
		func(ctx context.Context, in *Named) (*body[service.Page[service.BigKey]], error) {
			return answer(s.Service.BigKeys(ctx, in.Name))
		})
	route(s, "GET /v1/tenants/{name}/slow-commands", "List slow commands", http.StatusOK, service.SeeKeys,
		func(ctx context.Context, in *Named) (*body[service.Newest[service.SlowCommand]], error) {
			return answer(s.Service.SlowCommands(ctx, in.Name))
		})
	route(s, "GET /v1/tenants/{name}/runaway-scripts", "List runaway scripts", http.StatusOK, service.SeeTenant,
		func(ctx context.Context, in *Named) (*body[service.Newest[service.RunawayScript]], error) {
			return answer(s.Service.RunawayScripts(ctx, in.Name))
		}).says("It also lists the commands that stalled a node.")
	route(s, "GET /v1/tenants/{name}/refused-commands", "List refused commands", http.StatusOK, service.SeeKeys,
		func(ctx context.Context, in *Named) (*body[service.Newest[service.RefusedCommand]], error) {
			return answer(s.Service.RefusedCommands(ctx, in.Name))
		})
	route(s, "GET /v1/tenants/{name}/commands", "Get usage by command", http.StatusOK, service.SeeKeys,
		func(ctx context.Context, in *Named) (*body[service.CommandUsage], error) {
			return answer(s.Service.CommandUsage(ctx, in.Name))
		}).says("It also has the reasons for errors and waits, with their remedies.")
	route(s, "GET /v1/tenants/{name}/flushes", "List flushes", http.StatusOK, service.SeeKeys,
		func(ctx context.Context, in *Named) (*body[service.Flushes], error) {
			return answer(s.Service.Flushes(ctx, in.Name))
		})
}

func (s *server) routeReports() {
	type (
		request struct {
			Named
			Month string `query:"month" doc:"Such as 2026-01, in UTC. The present one by default."`
		}
		file struct {
			Type        string `header:"Content-Type"`
			Disposition string `header:"Content-Disposition"`
			Body        []byte
		}
	)
	route(s, "GET /v1/teams/{name}/usage-report", "Get usage report", http.StatusOK, service.SeeTeam,
		func(ctx context.Context, in *request) (*body[service.UsageReport], error) {
			return answer(s.Service.UsageReport(ctx, in.Name, in.Month))
		})
	route(s, "GET /v1/teams/{name}/usage-report.csv", "Get usage report as CSV", http.StatusOK, service.SeeTeam,
		func(ctx context.Context, in *request) (*file, error) {
			report, err := s.Service.UsageReport(ctx, in.Name, in.Month)
			return &file{"text/csv; charset=utf-8", "attachment; filename=" + report.FileName(), report.CSV()}, err
		}).Responses["200"] = &huma.Response{
		Description: "A header, and a row for each tenant", Content: map[string]*huma.MediaType{"text/csv": {Schema: &huma.Schema{Type: huma.TypeString}}},
	}
}
