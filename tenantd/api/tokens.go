package api

import (
	"context"
	"net/http"

	"example.com/leasehold/tenantd/service"
)

func (s *server) routeTokens() {
	type listRequest struct {
		Named
		Paged
	}
	type deleteRequest struct {
		Named
		ID string `path:"id"`
	}
	route(s, "POST /v1/teams/{name}/tokens", "Create token", http.StatusCreated, service.ManageTokens,
		func(ctx context.Context, in *namedBody[service.NewToken]) (*body[service.IssuedToken], error) {
			return answer(s.Service.CreateToken(ctx, in.Name, in.Body))
		})
	route(s, "GET /v1/teams/{name}/tokens", "List tokens", http.StatusOK, service.ManageTokens,
		func(ctx context.Context, in *listRequest) (*body[service.Page[service.Token]], error) {
			return answer(s.Service.Tokens(ctx, in.Name, service.PageRequest(in.Paged)))
		})
	route(s, "DELETE /v1/teams/{name}/tokens/{id}", "Delete token", http.StatusNoContent, service.ManageTokens,
		func(ctx context.Context, in *deleteRequest) (*struct{}, error) {
			return nil, s.Service.DeleteToken(ctx, in.Name, in.ID)
		})
}
