package api

import (
	"context"
	"net/http"

	"example.com/leasehold/tenantd/service"
)

func (s *server) routeFaults() {
	route(s, "POST /v1/faults", "Create fault", http.StatusCreated, service.Create,
		func(ctx context.Context, in *body[service.NewFault]) (*body[service.Fault], error) {
			return answer(s.Service.CreateFault(ctx, in.Body))
		})
	route(s, "GET /v1/faults", "List faults", http.StatusOK, service.List,
		func(ctx context.Context, in *Paged) (*body[service.Page[service.Fault]], error) {
			return answer(s.Service.Faults(ctx, service.PageRequest(*in)))
		})
	route(s, "DELETE /v1/faults/{id}", "Delete fault", http.StatusNoContent, service.EndFault,
		func(ctx context.Context, in *Identified) (*struct{}, error) {
			return nil, s.Service.DeleteFault(ctx, in.ID)
		})
}
