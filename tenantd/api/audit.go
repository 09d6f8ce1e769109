package api

import (
	"context"
	"net/http"

	"example.com/leasehold/tenantd/service"
)

func (s *server) routeAudit() {
	type listRequest struct {
		Paged
		Team string `query:"team" doc:"List only this team's."`
	}
	route(s, "GET /v1/audit", "List audit entries", http.StatusOK, service.List,
		func(ctx context.Context, in *listRequest) (*body[service.Page[service.AuditEntry]], error) {
			return answer(s.Service.Audit(ctx, in.Team, service.PageRequest(in.Paged)))
		})
}
