package api

import (
	"context"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"example.com/leasehold/tenantd/service"
)

// The parts of a request. They are exported because huma fills in only the
// exported fields of an input, embedded ones included.
type (
	// Named is a request about one object.
	Named struct {
		Name string `path:"name"`
	}
	// Paged is a request for part of a list.
	Paged struct {
		Cursor string `query:"cursor" doc:"The next of the page before."`
		Limit  int    `query:"limit" minimum:"1" maximum:"1000" default:"100"`
	}
)

type body[T any] struct{ Body T }

type namedBody[T any] struct {
	Named
	Body T
}

func answer[T any](value T, err error) (*body[T], error) { return &body[T]{value}, err }

// route adds an operation, given as "METHOD /path". Its id comes from the summary.
func route[In, Out any](s *server, pattern, summary string, status int, needs service.Permission, handle func(context.Context, *In) (*Out, error)) {
	method, path, _ := strings.Cut(pattern, " ")
	id := strings.ReplaceAll(strings.ToLower(summary), " ", "-")
	huma.Register(s.rest, huma.Operation{
		OperationID: id, Summary: summary, Method: method, Path: path, DefaultStatus: status, MaxBodyBytes: maxBodyBytes,
		Metadata: map[string]any{permissionKey: needs},
	}, func(ctx context.Context, in *In) (*Out, error) {
		out, err := handle(ctx, in)
		if err != nil {
			return nil, s.problem(id, err)
		}
		return out, nil
	})
}

func (s *server) routeClusters() {
	route(s, "POST /v1/clusters", "Register cluster", http.StatusCreated, service.Administer,
		func(ctx context.Context, in *body[service.NewCluster]) (*body[service.Cluster], error) {
			return answer(s.Service.RegisterCluster(ctx, in.Body))
		})
	route(s, "GET /v1/clusters", "List clusters", http.StatusOK, service.Administer,
		func(ctx context.Context, in *Paged) (*body[service.Page[service.Cluster]], error) {
			return answer(s.Service.Clusters(ctx, service.PageRequest(*in)))
		})
	route(s, "GET /v1/clusters/{name}", "Get cluster", http.StatusOK, service.Administer,
		func(ctx context.Context, in *Named) (*body[service.Cluster], error) {
			return answer(s.Service.Cluster(ctx, in.Name))
		})
	route(s, "PATCH /v1/clusters/{name}", "Update cluster", http.StatusOK, service.Administer,
		func(ctx context.Context, in *namedBody[service.ClusterPatch]) (*body[service.Cluster], error) {
			return answer(s.Service.UpdateCluster(ctx, in.Name, in.Body))
		})
	route(s, "DELETE /v1/clusters/{name}", "Delete cluster", http.StatusNoContent, service.Administer,
		func(ctx context.Context, in *Named) (*struct{}, error) {
			return nil, s.Service.DeleteCluster(ctx, in.Name)
		})
}

func (s *server) routeTeams() {
	route(s, "POST /v1/teams", "Create team", http.StatusCreated, service.Administer,
		func(ctx context.Context, in *body[service.NewTeam]) (*body[service.Team], error) {
			return answer(s.Service.CreateTeam(ctx, in.Body))
		})
	route(s, "GET /v1/teams", "List teams", http.StatusOK, service.List,
		func(ctx context.Context, in *Paged) (*body[service.Page[service.Team]], error) {
			return answer(s.Service.Teams(ctx, service.PageRequest(*in)))
		})
	route(s, "GET /v1/teams/{name}", "Get team", http.StatusOK, service.SeeTeam,
		func(ctx context.Context, in *Named) (*body[service.Team], error) {
			return answer(s.Service.Team(ctx, in.Name))
		})
	route(s, "PATCH /v1/teams/{name}", "Update team", http.StatusOK, service.AdministerTeam,
		func(ctx context.Context, in *namedBody[service.TeamPatch]) (*body[service.Team], error) {
			return answer(s.Service.UpdateTeam(ctx, in.Name, in.Body))
		})
	route(s, "DELETE /v1/teams/{name}", "Delete team", http.StatusNoContent, service.AdministerTeam,
		func(ctx context.Context, in *Named) (*struct{}, error) {
			return nil, s.Service.DeleteTeam(ctx, in.Name)
		})
}

func (s *server) routeTenants() {
	type listRequest struct {
		Paged
		Team string `query:"team" doc:"List only this team's."`
	}
	type deletion struct {
		Status int
		Body   service.Tenant
	}
	route(s, "POST /v1/tenants", "Create tenant", http.StatusCreated, service.Create,
		func(ctx context.Context, in *body[service.NewTenant]) (*body[service.CreatedTenant], error) {
			return answer(s.Service.CreateTenant(ctx, in.Body))
		})
	route(s, "GET /v1/tenants", "List tenants", http.StatusOK, service.List,
		func(ctx context.Context, in *listRequest) (*body[service.Page[service.Tenant]], error) {
			return answer(s.Service.Tenants(ctx, in.Team, service.PageRequest(in.Paged)))
		})
	route(s, "GET /v1/tenants/{name}", "Get tenant", http.StatusOK, service.SeeTenant,
		func(ctx context.Context, in *Named) (*body[service.Tenant], error) {
			return answer(s.Service.Tenant(ctx, in.Name))
		})
	route(s, "PATCH /v1/tenants/{name}", "Update tenant", http.StatusOK, service.ManageTenant,
		func(ctx context.Context, in *namedBody[service.TenantPatch]) (*body[service.Tenant], error) {
			return answer(s.Service.UpdateTenant(ctx, in.Name, in.Body))
		})
	route(s, "DELETE /v1/tenants/{name}", "Delete tenant", http.StatusOK, service.ManageTenant,
		func(ctx context.Context, in *Named) (*deletion, error) {
			tenant, err := s.Service.DeleteTenant(ctx, in.Name)
			if tenant.State != service.Deleted {
				return &deletion{http.StatusAccepted, tenant}, err
			}
			return &deletion{http.StatusOK, tenant}, err
		})
	responses := s.rest.OpenAPI().Paths["/v1/tenants/{name}"].Delete.Responses
	responses["202"] = &huma.Response{Description: "Disconnected, and still being wiped", Content: responses["200"].Content}
}

func (s *server) routeCredentials() {
	type listRequest struct {
		Named
		Paged
	}
	type revokeRequest struct {
		Named
		ID string `path:"id"`
	}
	route(s, "POST /v1/tenants/{name}/credentials", "Create credential", http.StatusCreated, service.ManageTenant,
		func(ctx context.Context, in *namedBody[*service.NewCredential]) (*body[service.IssuedCredential], error) {
			if in.Body == nil {
				in.Body = &service.NewCredential{}
			}
			return answer(s.Service.CreateCredential(ctx, in.Name, *in.Body))
		})
	route(s, "GET /v1/tenants/{name}/credentials", "List credentials", http.StatusOK, service.ManageTenant,
		func(ctx context.Context, in *listRequest) (*body[service.Page[service.Credential]], error) {
			return answer(s.Service.Credentials(ctx, in.Name, service.PageRequest(in.Paged)))
		})
	route(s, "DELETE /v1/tenants/{name}/credentials/{id}", "Revoke credential", http.StatusNoContent, service.ManageTenant,
		func(ctx context.Context, in *revokeRequest) (*struct{}, error) {
			return nil, s.Service.RevokeCredential(ctx, in.Name, in.ID)
		})
}
