package rest

import (
	"context"

	"example.com/leasehold/tenantd/api"
)

func (s *server) routeUsage() {
	route(s, api.GetUsage, func(ctx context.Context, in *Named) (api.Usage, error) {
		return s.Service.Stats.Usage(ctx, in.Name)
	})
	type getHistory struct {
		Named
		api.HistoryRequest
	}
	route(s, api.GetHistory, func(ctx context.Context, in *getHistory) (api.History, error) {
		return s.Service.Stats.History(ctx, in.Name, in.HistoryRequest)
	})
	route(s, api.GetHitRateCurve, func(ctx context.Context, in *Named) (api.HitRateCurve, error) {
		return s.Service.Stats.HitRateCurve(ctx, in.Name)
	})
	route(s, api.GetAdvice, func(ctx context.Context, in *Named) (api.Advice, error) {
		return s.Service.Stats.Advice(ctx, in.Name)
	})
	type listHotKeys struct {
		Named
		api.HotKeysRequest
	}
	route(s, api.ListHotKeys, func(ctx context.Context, in *listHotKeys) (api.Page[api.HotKey], error) {
		return s.Service.Stats.HotKeys(ctx, in.Name, in.By)
	})
	route(s, api.ListBigKeys, func(ctx context.Context, in *Named) (api.Page[api.BigKey], error) {
		return s.Service.Stats.BigKeys(ctx, in.Name)
	})
	route(s, api.ListSlowCommands, func(ctx context.Context, in *Named) (api.Newest[api.SlowCommand], error) {
		return s.Service.Stats.SlowCommands(ctx, in.Name)
	})
	route(s, api.ListRunawayScripts, func(ctx context.Context, in *Named) (api.Newest[api.RunawayScript], error) {
		return s.Service.Stats.RunawayScripts(ctx, in.Name)
	})
	route(s, api.ListRefusedCommands, func(ctx context.Context, in *Named) (api.Newest[api.RefusedCommand], error) {
		return s.Service.Stats.RefusedCommands(ctx, in.Name)
	})
	route(s, api.GetCommandUsage, func(ctx context.Context, in *Named) (api.CommandUsage, error) {
		return s.Service.Stats.CommandUsage(ctx, in.Name)
	})
	route(s, api.ListFlushes, func(ctx context.Context, in *Named) (api.Flushes, error) {
		return s.Service.Stats.Flushes(ctx, in.Name)
	})
}

func (s *server) routeReports() {
	type getUsageReport struct {
		Named
		api.ReportRequest
	}
	route(s, api.GetUsageReport, func(ctx context.Context, in *getUsageReport) (api.UsageReport, error) {
		return s.Service.Teams.UsageReport(ctx, in.Name, in.Month)
	})
	routeText(s, api.GetUsageReportCSV, "text/csv", "A header, and a row for each tenant", func(ctx context.Context, in *getUsageReport) (*text, error) {
		report, err := s.Service.Teams.UsageReport(ctx, in.Name, in.Month)
		return &text{Type: "text/csv; charset=utf-8", Disposition: "attachment; filename=" + report.FileName(), Body: report.CSV()}, err
	})
}
