package rest

import (
	"context"

	"example.com/leasehold/tenantd/api"
)

func (s *server) routeTenants() {
	route(s, api.CreateTenant, func(ctx context.Context, in *body[api.NewTenant]) (api.CreatedTenant, error) {
		return s.Service.Tenants.Create(ctx, in.Body, in.retry)
	})
	type listTenants struct {
		api.PageRequest
		api.TenantFilter
	}
	route(s, api.ListTenants, func(ctx context.Context, in *listTenants) (api.Page[api.ListedTenant], error) {
		return s.Service.Tenants.List(ctx, in.TenantFilter, in.PageRequest)
	})
	route(s, api.GetTenant, func(ctx context.Context, in *Named) (api.Tenant, error) {
		return s.Service.Tenants.Get(ctx, in.Name)
	})
	route(s, api.UpdateTenant, func(ctx context.Context, in *namedBody[api.TenantPatch]) (api.Tenant, error) {
		return s.Service.Tenants.Update(ctx, in.Name, in.Body, in.revisions)
	})
	route(s, api.DeleteTenant, func(ctx context.Context, in *Named) (api.Tenant, error) {
		return s.Service.Tenants.Delete(ctx, in.Name, in.revisions)
	})
	route(s, api.SuspendTenant, func(ctx context.Context, in *namedBody[api.Suspension]) (api.Tenant, error) {
		return s.Service.Tenants.Suspend(ctx, in.Name, in.Body, in.revisions)
	})
	route(s, api.ResumeTenant, func(ctx context.Context, in *Named) (api.Tenant, error) {
		return s.Service.Tenants.Resume(ctx, in.Name, in.revisions)
	})
}

func (s *server) routeCredentials() {
	route(s, api.CreateCredential, func(ctx context.Context, in *namedBody[*api.NewCredential]) (api.IssuedCredential, error) {
		return s.Service.Tenants.CreateCredential(ctx, in.Name, orZero(in.Body), in.retry)
	})
	route(s, api.ListCredentials, func(ctx context.Context, in *namedPage) (api.Page[api.Credential], error) {
		return s.Service.Tenants.Credentials(ctx, in.Name, in.PageRequest)
	})
	route(s, api.RotateCredential, func(ctx context.Context, in *partBody[*api.Rotation]) (api.IssuedCredential, error) {
		return s.Service.Tenants.RotateCredential(ctx, in.Name, in.ID, orZero(in.Body), in.retry)
	})
	routeWithoutAnswer(s, api.RevokeCredential, func(ctx context.Context, in *Part) error {
		return s.Service.Tenants.RevokeCredential(ctx, in.Name, in.ID)
	})
}

func (s *server) routeTransfers() {
	route(s, api.StartTransfer, func(ctx context.Context, in *namedBody[api.NewTransfer]) (api.Transfer, error) {
		return s.Service.Tenants.StartTransfer(ctx, in.Name, in.Body, in.retry)
	})
	routeWithoutAnswer(s, api.RenewTransfer, func(ctx context.Context, in *Part) error {
		return s.Service.Tenants.RenewTransfer(ctx, in.Name, in.ID)
	})
	routeWithoutAnswer(s, api.EndTransfer, func(ctx context.Context, in *partBody[api.TransferResult]) error {
		return s.Service.Tenants.EndTransfer(ctx, in.Name, in.ID, in.Body)
	})
}
