package rest

import (
	"context"

	"example.com/leasehold/tenantd/api"
)

func (s *server) routeGateways() {
	route(s, api.CheckInstallation, func(ctx context.Context, _ *struct{}) (api.Page[api.Finding], error) {
		return s.Service.Checkup.Run(ctx)
	})
	route(s, api.ListGateways, func(ctx context.Context, _ *struct{}) (api.Page[api.Gateway], error) {
		return s.Service.Gateways.List(ctx)
	})
	routeWithoutAnswer(s, api.ForgetGateway, func(ctx context.Context, in *Identified) error {
		return s.Service.Gateways.Forget(ctx, in.ID)
	})
	route(s, api.CreatePool, func(ctx context.Context, in *body[api.NewPool]) (api.Pool, error) {
		return s.Service.Gateways.CreatePool(ctx, in.Body, in.retry)
	})
	route(s, api.ListPools, func(ctx context.Context, _ *struct{}) (api.Page[api.Pool], error) {
		return s.Service.Gateways.Pools(ctx)
	})
	route(s, api.GetPool, func(ctx context.Context, in *Named) (api.Pool, error) {
		return s.Service.Gateways.Pool(ctx, in.Name)
	})
	route(s, api.UpdatePool, func(ctx context.Context, in *namedBody[api.PoolPatch]) (api.Pool, error) {
		return s.Service.Gateways.UpdatePool(ctx, in.Name, in.Body, in.revisions)
	})
	routeWithoutAnswer(s, api.DeletePool, func(ctx context.Context, in *Named) error {
		return s.Service.Gateways.DeletePool(ctx, in.Name, in.revisions)
	})
	route(s, api.AssignTenant, func(ctx context.Context, in *namedBody[api.Assignment]) (api.Tenant, error) {
		return s.Service.Tenants.Assign(ctx, in.Name, in.Body, in.revisions)
	})
}
