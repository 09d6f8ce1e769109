package api

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"example.com/leasehold/tenantd/service"
)

func (s *server) routeMigrations() {
	type (
		listRequest struct {
			Paged
			Tenant string `query:"tenant" doc:"List only this tenant's."`
		}
		oneRequest struct {
			ID string `path:"id"`
		}
		patchRequest struct {
			ID   string `path:"id"`
			Body service.MigrationPatch
		}
		outcome struct {
			Status int
			Body   service.Migration
		}
	)
	route(s, "POST /v1/migrations", "Create migration", http.StatusCreated, service.Administer,
		func(ctx context.Context, in *body[service.NewMigration]) (*body[service.Migration], error) {
			return answer(s.Service.CreateMigration(ctx, in.Body))
		})
	route(s, "GET /v1/migrations", "List migrations", http.StatusOK, service.Administer,
		func(ctx context.Context, in *listRequest) (*body[service.Page[service.Migration]], error) {
			return answer(s.Service.Migrations(ctx, in.Tenant, service.PageRequest(in.Paged)))
		})
	route(s, "GET /v1/migrations/{id}", "Get migration", http.StatusOK, service.Administer,
		func(ctx context.Context, in *oneRequest) (*body[service.Migration], error) {
			return answer(s.Service.Migration(ctx, in.ID))
		})
	route(s, "PATCH /v1/migrations/{id}", "Update migration", http.StatusOK, service.Administer,
		func(ctx context.Context, in *patchRequest) (*body[service.Migration], error) {
			return answer(s.Service.UpdateMigration(ctx, in.ID, in.Body))
		})
	step := func(name, summary string, take func(context.Context, string) (service.Migration, error)) *huma.Operation {
		path := "/v1/migrations/{id}/" + name
		route(s, "POST "+path, summary, http.StatusOK, service.Administer, func(ctx context.Context, in *oneRequest) (*outcome, error) {
			m, err := take(ctx, in.ID)
			if m.Pending != "" {
				return &outcome{http.StatusAccepted, m}, err
			}
			return &outcome{http.StatusOK, m}, err
		})
		return s.rest.OpenAPI().Paths[path].Post
	}
	for _, operation := range []*huma.Operation{
		step("switch", "Switch migration", s.Service.Switch), step("rollback", "Roll back migration", s.Service.Rollback),
	} {
		operation.Responses["202"] = &huma.Response{Description: "Asked for, and still under way", Content: operation.Responses["200"].Content}
	}
	step("decommission", "Decommission migration", s.Service.Decommission)
	step("cancel", "Cancel migration", s.Service.Cancel)

	route(s, "GET /v1/rebalance", "Plan migrations", http.StatusOK, service.Administer,
		func(ctx context.Context, in *service.Goal) (*body[service.Plan], error) {
			return answer(s.Service.Plan(ctx, *in))
		})
	route(s, "POST /v1/rebalance", "Apply plan", http.StatusCreated, service.Administer,
		func(ctx context.Context, in *body[service.Rebalance]) (*body[service.Page[service.Migration]], error) {
			return answer(s.Service.Apply(ctx, in.Body))
		})
}
