package rest

import (
	"context"

	"example.com/leasehold/tenantd/api"
)

func (s *server) routeAudit() {
	type listAudit struct {
		api.PageRequest
		api.AuditFilter
	}
	route(s, api.ListAudit, func(ctx context.Context, in *listAudit) (api.Page[api.AuditEntry], error) {
		return s.Service.Audit.List(ctx, in.AuditFilter, in.PageRequest)
	})
}
