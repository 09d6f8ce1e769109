package rest

import (
	"context"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/metrics"
)

func (s *server) routeHealth() {
	route(s, api.GetHealth, func(ctx context.Context, in *api.TeamFilter) (api.Overview, error) {
		return s.Service.Tenants.Health(ctx, in.Team)
	})
	routeText(s, api.ScrapeTenants, "text/plain", "Prometheus's text format", func(ctx context.Context, in *api.TeamFilter) (*text, error) {
		tenants, err := s.Service.Tenants.Inventory(ctx, in.Team)
		if err != nil {
			return nil, err
		}
		page, err := metrics.TenantsPage(tenants)
		return &text{Type: metrics.PageType, Body: page}, err
	})
}
