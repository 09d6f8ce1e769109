package api

import (
	"context"
	"net/http"

	"example.com/leasehold/tenantd/service"
)

func (s *server) routeTransfers() {
	route(s, "POST /v1/tenants/{name}/transfers", "Start transfer", http.StatusCreated, service.ManageTenant,
		func(ctx context.Context, in *namedBody[service.NewTransfer]) (*body[service.Transfer], error) {
			return answer(s.Service.StartTransfer(ctx, in.Name, in.Body))
		}).says("It gives a short-lived credential, with which the caller copies the keys through a gateway.")
	route(s, "POST /v1/tenants/{name}/transfers/{id}/renew", "Renew transfer", http.StatusNoContent, service.ManageTenant,
		func(ctx context.Context, in *part) (*struct{}, error) {
			return nil, s.Service.RenewTransfer(ctx, in.Name, in.ID)
		}).says("Its credential then works for another 90 s.")
	route(s, "POST /v1/tenants/{name}/transfers/{id}/end", "End transfer", http.StatusNoContent, service.ManageTenant,
		func(ctx context.Context, in *partBody[service.TransferResult]) (*struct{}, error) {
			return nil, s.Service.EndTransfer(ctx, in.Name, in.ID, in.Body)
		}).says("Its outcome is audited, and its credential is revoked.")
}
