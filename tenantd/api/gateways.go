package api

import (
	"context"
	"net/http"

	"example.com/leasehold/tenantd/service"
)

func (s *server) routeGateways() {
	route(s, "GET /v1/checkup", "Check installation", http.StatusOK, service.Administer,
		func(ctx context.Context, _ *struct{}) (*body[service.Page[service.Finding]], error) {
			return answer(s.Service.Checkup(ctx))
		}).says("It visits every node, and changes nothing.")
	route(s, "GET /v1/gateways", "List gateways", http.StatusOK, service.Administer,
		func(ctx context.Context, _ *struct{}) (*body[service.Page[service.Gateway]], error) {
			return answer(s.Service.Gateways(ctx))
		}).says("One that has died stays listed for a day, unless it is restarted under the same name.")
	route(s, "DELETE /v1/gateways/{id}", "Forget gateway", http.StatusNoContent, service.Administer,
		func(ctx context.Context, in *Identified) (*struct{}, error) {
			return nil, s.Service.ForgetGateway(ctx, in.ID)
		}).says("It must be lost or silent.")
	route(s, "POST /v1/pools", "Create pool", http.StatusCreated, service.Administer,
		func(ctx context.Context, in *body[service.NewPool]) (*body[service.Pool], error) {
			return answer(s.Service.CreatePool(ctx, in.Body))
		}).says("A gateway joins it by its --pool.")
	route(s, "GET /v1/pools", "List pools", http.StatusOK, service.Administer,
		func(ctx context.Context, _ *struct{}) (*body[service.Page[service.Pool]], error) {
			return answer(s.Service.Pools(ctx))
		})
	route(s, "GET /v1/pools/{name}", "Get pool", http.StatusOK, service.Administer,
		func(ctx context.Context, in *Named) (*body[service.Pool], error) {
			return answer(s.Service.Pool(ctx, in.Name))
		})
	route(s, "PATCH /v1/pools/{name}", "Update pool", http.StatusOK, service.Administer,
		func(ctx context.Context, in *namedBody[service.PoolPatch]) (*body[service.Pool], error) {
			return answer(s.Service.UpdatePool(ctx, in.Name, in.Body))
		}).guarded()
	route(s, "DELETE /v1/pools/{name}", "Delete pool", http.StatusNoContent, service.Administer,
		func(ctx context.Context, in *Named) (*struct{}, error) {
			return nil, s.Service.DeletePool(ctx, in.Name)
		}).guarded().says("It must have no tenant.")
	route(s, "PUT /v1/tenants/{name}/pools", "Assign tenant", http.StatusOK, service.AdministerTenant,
		func(ctx context.Context, in *namedBody[service.Assignment]) (*body[service.Tenant], error) {
			return answer(s.Service.AssignTenant(ctx, in.Name, in.Body))
		}).guarded().says("Gateways of a pool that it leaves disconnect its clients. To avoid that, give it both pools until they have moved.")
}
