package api

import (
	"context"
	"net/http"

	"example.com/leasehold/tenantd/service"
)

func (s *server) routeClusters() {
	type topTenantsRequest struct {
		Named
		service.TopTenantsRequest
	}
	type memoryRequest struct {
		Limit int `query:"limit" minimum:"1" maximum:"10000" default:"100" doc:"The most tenants to list."`
	}
	route(s, "POST /v1/clusters", "Register cluster", http.StatusCreated, service.Administer,
		func(ctx context.Context, in *body[service.NewCluster]) (*body[service.Cluster], error) {
			return answer(s.Service.RegisterCluster(ctx, in.Body))
		}).says("Its nodes are checked first, and one that is unfit to share is refused with the settings to change.")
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
		}).guarded()
	route(s, "DELETE /v1/clusters/{name}", "Delete cluster", http.StatusNoContent, service.Administer,
		func(ctx context.Context, in *Named) (*struct{}, error) {
			return nil, s.Service.DeleteCluster(ctx, in.Name)
		}).guarded().says("It must hold no tenant.")
	route(s, "GET /v1/clusters/{name}/top-tenants", "List top tenants", http.StatusOK, service.Administer,
		func(ctx context.Context, in *topTenantsRequest) (*body[service.TopTenants], error) {
			return answer(s.Service.TopTenants(ctx, in.Name, in.TopTenantsRequest))
		}).says("For each node, the tenants that have taken most of its time in the last minutes.")
	route(s, "GET /v1/memory", "Get the fleet's memory", http.StatusOK, service.Administer,
		func(ctx context.Context, in *memoryRequest) (*body[service.FleetMemory], error) {
			return answer(s.Service.FleetMemory(ctx, in.Limit))
		}).says("What is reserved, used and lent, and the tenants whose memory quotas could be smaller at no cost.")
	s.routeRecovery()
	s.routeGateways()
}
