package api

import (
	"context"
	"net/http"

	"example.com/leasehold/tenantd/service"
)

func (s *server) routeTenants() {
	type listRequest struct {
		Paged
		service.TenantFilter
	}
	type deletion struct {
		Status int
		Body   service.Tenant
	}
	route(s, "POST /v1/tenants", "Create tenant", http.StatusCreated, service.Create,
		func(ctx context.Context, in *body[service.NewTenant]) (*body[service.CreatedTenant], error) {
			return answer(s.Service.CreateTenant(ctx, in.Body))
		}).says("It must fit in its team's budget, and can be used once this answers.")
	route(s, "GET /v1/tenants", "List tenants", http.StatusOK, service.List,
		func(ctx context.Context, in *listRequest) (*body[service.Page[service.ListedTenant]], error) {
			return answer(s.Service.Tenants(ctx, in.TenantFilter, service.PageRequest(in.Paged)))
		})
	route(s, "GET /v1/tenants/{name}", "Get tenant", http.StatusOK, service.SeeTenant,
		func(ctx context.Context, in *Named) (*body[service.Tenant], error) {
			return answer(s.Service.Tenant(ctx, in.Name))
		})
	route(s, "PATCH /v1/tenants/{name}", "Update tenant", http.StatusOK, service.ManageTenant,
		func(ctx context.Context, in *namedBody[service.TenantPatch]) (*body[service.Tenant], error) {
			return answer(s.Service.UpdateTenant(ctx, in.Name, in.Body))
		}).guarded()
	route(s, "DELETE /v1/tenants/{name}", "Delete tenant", http.StatusOK, service.ManageTenant,
		func(ctx context.Context, in *Named) (*deletion, error) {
			tenant, err := s.Service.DeleteTenant(ctx, in.Name)
			if tenant.State != service.Deleted {
				return &deletion{http.StatusAccepted, tenant}, err
			}
			return &deletion{http.StatusOK, tenant}, err
		}).guarded().mayGoOn("Disconnected, and still being wiped").says("Its keys are wiped for good.")
	route(s, "POST /v1/tenants/{name}/suspend", "Suspend tenant", http.StatusOK, service.AdministerTenant,
		func(ctx context.Context, in *namedBody[service.Suspension]) (*body[service.Tenant], error) {
			return answer(s.Service.SuspendTenant(ctx, in.Name, in.Body))
		}).guarded().says("Its clients are disconnected and refused. Its keys stay.")
	route(s, "POST /v1/tenants/{name}/resume", "Resume tenant", http.StatusOK, service.AdministerTenant,
		func(ctx context.Context, in *Named) (*body[service.Tenant], error) {
			return answer(s.Service.ResumeTenant(ctx, in.Name))
		}).guarded()
}

func (s *server) routeCredentials() {
	route(s, "POST /v1/tenants/{name}/credentials", "Create credential", http.StatusCreated, service.ManageTenant,
		func(ctx context.Context, in *namedBody[*service.NewCredential]) (*body[service.IssuedCredential], error) {
			return answer(s.Service.CreateCredential(ctx, in.Name, orZero(in.Body)))
		})
	route(s, "GET /v1/tenants/{name}/credentials", "List credentials", http.StatusOK, service.ManageTenant,
		func(ctx context.Context, in *namedPage) (*body[service.Page[service.Credential]], error) {
			return answer(s.Service.Credentials(ctx, in.Name, service.PageRequest(in.Paged)))
		})
	route(s, "POST /v1/tenants/{name}/credentials/{id}/rotate", "Rotate credential", http.StatusCreated, service.ManageTenant,
		func(ctx context.Context, in *partBody[*service.Rotation]) (*body[service.IssuedCredential], error) {
			return answer(s.Service.RotateCredential(ctx, in.Name, in.ID, orZero(in.Body)))
		}).says("It gives a new credential, and the old one expires after the overlap.")
	route(s, "DELETE /v1/tenants/{name}/credentials/{id}", "Revoke credential", http.StatusNoContent, service.ManageTenant,
		func(ctx context.Context, in *part) (*struct{}, error) {
			return nil, s.Service.RevokeCredential(ctx, in.Name, in.ID)
		}).says("Its connections are closed.")
}
