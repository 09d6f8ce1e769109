package rest

import (
	"context"

	"example.com/leasehold/tenantd/api"
)

func (s *server) routeFaults() {
	route(s, api.CreateFault, func(ctx context.Context, in *body[api.NewFault]) (api.Fault, error) {
		return s.Service.Faults.Create(ctx, in.Body, in.retry)
	})
	route(s, api.ListFaults, func(ctx context.Context, in *api.PageRequest) (api.Page[api.Fault], error) {
		return s.Service.Faults.List(ctx, *in)
	})
	routeWithoutAnswer(s, api.DeleteFault, func(ctx context.Context, in *Identified) error {
		return s.Service.Faults.Delete(ctx, in.ID)
	})
}
