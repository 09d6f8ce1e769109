package api

import (
	"context"
	"net/http"

	"example.com/leasehold/tenantd/service"
)

func (s *server) routeKeys() {
	type listRequest struct {
		Named
		Database int    `query:"database" doc:"Which of the tenant's databases. 0 by default."`
		Match    string `query:"match" doc:"A pattern, as for SCAN."`
		Cursor   string `query:"cursor" doc:"The next of the page before."`
	}
	type keyRequest struct {
		Named
		Key string `query:"key" doc:"The key's bytes, percent-encoded."`
	}
	type valueRequest struct {
		Named
		Database int    `query:"database" doc:"Which of the tenant's databases. 0 by default."`
		Key      string `query:"key" doc:"The key's bytes, percent-encoded."`
	}
	route(s, "GET /v1/tenants/{name}/keys", "List keys", http.StatusOK, service.SeeKeys,
		func(ctx context.Context, in *listRequest) (*body[service.KeyPage], error) {
			return answer(s.Service.Keys(ctx, in.Name, in.Database, in.Match, in.Cursor))
		}).says("In no order. It searches until it has about 50 keys, or for 5 s, so a page can be empty and still have a next.")
	route(s, "GET /v1/tenants/{name}/keys/value", "Get value", http.StatusOK, service.SeeKeys,
		func(ctx context.Context, in *valueRequest) (*body[service.KeyValue], error) {
			return answer(s.Service.KeyValue(ctx, in.Name, in.Database, in.Key))
		}).says("The start of a key's value, read as the tenant's read-only user.")
	route(s, "PUT /v1/tenants/{name}/key-limits", "Set key limit", http.StatusOK, service.ManageTenant,
		func(ctx context.Context, in *namedBody[service.NewKeyLimit]) (*body[service.KeyLimit], error) {
			return answer(s.Service.PutKeyLimit(ctx, in.Name, in.Body))
		})
	route(s, "GET /v1/tenants/{name}/key-limits", "List key limits", http.StatusOK, service.SeeKeys,
		func(ctx context.Context, in *Named) (*body[service.Page[service.KeyLimit]], error) {
			return answer(s.Service.KeyLimits(ctx, in.Name))
		})
	route(s, "DELETE /v1/tenants/{name}/key-limits", "Delete key limit", http.StatusNoContent, service.ManageTenant,
		func(ctx context.Context, in *keyRequest) (*struct{}, error) {
			return nil, s.Service.DeleteKeyLimit(ctx, in.Name, in.Key)
		})
}
