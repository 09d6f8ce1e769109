package api

import (
	"context"
	"net/http"
	"time"

	"example.com/leasehold/tenantd/service"
)

func (s *server) routeUsage() {
	type historyRequest struct {
		Named
		From time.Time `query:"from" doc:"An hour before to, by default."`
		To   time.Time `query:"to" doc:"Now, by default."`
		Step string    `query:"step" doc:"Whole minutes, such as 5m. By default the shortest of 1m, 1h and 24h that suits the range."`
	}
	type hotKeysRequest struct {
		Named
		By service.Heat `query:"by" enum:"ops,bytes" default:"ops"`
	}
	route(s, "GET /v1/tenants/{name}/usage", "Get usage", http.StatusOK, service.SeeTenant,
		func(ctx context.Context, in *Named) (*body[service.Usage], error) {
			return answer(s.Service.Usage(ctx, in.Name))
		})
	route(s, "GET /v1/tenants/{name}/usage/history", "Get usage history", http.StatusOK, service.SeeTenant,
		func(ctx context.Context, in *historyRequest) (*body[service.History], error) {
			return answer(s.Service.History(ctx, in.Name, service.HistoryRequest{From: in.From, To: in.To, Step: in.Step}))
		})
	route(s, "GET /v1/tenants/{name}/hot-keys", "List hot keys", http.StatusOK, service.SeeKeys,
		func(ctx context.Context, in *hotKeysRequest) (*body[service.Page[service.HotKey]], error) {
			return answer(s.Service.HotKeys(ctx, in.Name, in.By))
		})
	route(s, "GET /v1/tenants/{name}/big-keys", "List big keys", http.StatusOK, service.SeeKeys,
		func(ctx context.Context, in *Named) (*body[service.Page[service.BigKey]], error) {
			return answer(s.Service.BigKeys(ctx, in.Name))
		})
	route(s, "GET /v1/tenants/{name}/slow-commands", "List slow commands", http.StatusOK, service.SeeKeys,
		func(ctx context.Context, in *Named) (*body[service.Page[service.SlowCommand]], error) {
			return answer(s.Service.SlowCommands(ctx, in.Name))
		})
	route(s, "GET /v1/tenants/{name}/runaway-scripts", "List runaway scripts", http.StatusOK, service.SeeTenant,
		func(ctx context.Context, in *Named) (*body[service.Page[service.RunawayScript]], error) {
			return answer(s.Service.RunawayScripts(ctx, in.Name))
		})
}

func (s *server) routeKeyLimits() {
	type deleteRequest struct {
		Named
		Key string `query:"key" doc:"The key's bytes, percent-encoded."`
	}
	route(s, "PUT /v1/tenants/{name}/key-limits", "Set key limit", http.StatusOK, service.ManageTenant,
		func(ctx context.Context, in *namedBody[service.NewKeyLimit]) (*body[service.KeyLimit], error) {
			return answer(s.Service.PutKeyLimit(ctx, in.Name, in.Body))
		})
	route(s, "GET /v1/tenants/{name}/key-limits", "List key limits", http.StatusOK, service.SeeKeys,
		func(ctx context.Context, in *Named) (*body[service.Page[service.KeyLimit]], error) {
			return answer(s.Service.KeyLimits(ctx, in.Name))
		})
	route(s, "DELETE /v1/tenants/{name}/key-limits", "Delete key limit", http.StatusNoContent, service.ManageTenant,
		func(ctx context.Context, in *deleteRequest) (*struct{}, error) {
			return nil, s.Service.DeleteKeyLimit(ctx, in.Name, in.Key)
		})
}
