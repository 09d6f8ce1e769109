package rest

import (
	"context"

	"example.com/leasehold/tenantd/api"
)

func (s *server) routeMigrations() {
	route(s, api.CreateMigration, func(ctx context.Context, in *body[api.NewMigration]) (api.Migration, error) {
		return s.Service.Migrations.Create(ctx, in.Body, in.retry)
	})
	type listMigrations struct {
		api.PageRequest
		api.MigrationFilter
	}
	route(s, api.ListMigrations, func(ctx context.Context, in *listMigrations) (api.Page[api.Migration], error) {
		return s.Service.Migrations.List(ctx, in.Tenant, in.PageRequest)
	})
	route(s, api.GetMigration, func(ctx context.Context, in *Identified) (api.Migration, error) {
		return s.Service.Migrations.Get(ctx, in.ID)
	})
	route(s, api.UpdateMigration, func(ctx context.Context, in *identifiedBody[api.MigrationPatch]) (api.Migration, error) {
		return s.Service.Migrations.Update(ctx, in.ID, in.Body, in.revisions)
	})
	route(s, api.SwitchMigration, func(ctx context.Context, in *identifiedBody[*api.Step]) (api.Migration, error) {
		return s.Service.Migrations.Switch(ctx, in.ID, orZero(in.Body))
	})
	route(s, api.RollBackMigration, func(ctx context.Context, in *identifiedBody[*api.Step]) (api.Migration, error) {
		return s.Service.Migrations.Rollback(ctx, in.ID, orZero(in.Body))
	})
	route(s, api.DecommissionMigration, func(ctx context.Context, in *identifiedBody[*api.Step]) (api.Migration, error) {
		return s.Service.Migrations.Decommission(ctx, in.ID, orZero(in.Body))
	})
	route(s, api.CancelMigration, func(ctx context.Context, in *identifiedBody[*api.Step]) (api.Migration, error) {
		return s.Service.Migrations.Cancel(ctx, in.ID, orZero(in.Body))
	})
	route(s, api.PlanMigrations, func(ctx context.Context, in *api.Goal) (api.Plan, error) {
		return s.Service.Migrations.Plan(ctx, *in)
	})
	route(s, api.ApplyPlan, func(ctx context.Context, in *body[api.Rebalance]) (api.Page[api.Migration], error) {
		return s.Service.Migrations.Apply(ctx, in.Body, in.retry)
	})
}
