package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"example.com/leasehold/tenantd/health"
	"example.com/leasehold/tenantd/metrics"
	"example.com/leasehold/tenantd/service"
)

func (s *server) routeHealth() {
	type (
		request struct {
			Team string `query:"team" doc:"Only this team's tenants."`
		}
		page struct {
			Type string `header:"Content-Type"`
			Body []byte
		}
	)
	route(s, "GET /v1/health", "Get health", http.StatusOK, service.List,
		func(ctx context.Context, in *request) (*body[health.Overview], error) {
			return answer(s.Service.Health(ctx, in.Team))
		}).says("Each problem comes with its remedy, and the tenants that it affects.")
	route(s, "GET /v1/metrics", "Scrape tenants", http.StatusOK, service.List,
		func(ctx context.Context, in *request) (*page, error) {
			tenants, err := s.Service.TenantInventory(ctx, in.Team)
			if err != nil {
				return nil, err
			}
			text, err := metrics.TenantsPage(tenants)
			return &page{metrics.PageType, text}, err
		}).says("It gives Prometheus the metrics of the caller's own tenants.").Responses["200"] = &huma.Response{
		Description: "Prometheus's text format", Content: map[string]*huma.MediaType{"text/plain": {Schema: &huma.Schema{Type: huma.TypeString}}},
	}
}
