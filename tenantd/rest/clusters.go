package rest

import (
	"context"

	"example.com/leasehold/tenantd/api"
)

func (s *server) routeClusters() {
	route(s, api.RegisterCluster, func(ctx context.Context, in *body[api.NewCluster]) (api.Cluster, error) {
		return s.Service.Clusters.Register(ctx, in.Body, in.retry)
	})
	route(s, api.ListClusters, func(ctx context.Context, in *api.PageRequest) (api.Page[api.Cluster], error) {
		return s.Service.Clusters.List(ctx, *in)
	})
	route(s, api.GetCluster, func(ctx context.Context, in *Named) (api.Cluster, error) {
		return s.Service.Clusters.Get(ctx, in.Name)
	})
	route(s, api.UpdateCluster, func(ctx context.Context, in *namedBody[api.ClusterPatch]) (api.Cluster, error) {
		return s.Service.Clusters.Update(ctx, in.Name, in.Body, in.revisions)
	})
	routeWithoutAnswer(s, api.DeleteCluster, func(ctx context.Context, in *Named) error {
		return s.Service.Clusters.Delete(ctx, in.Name, in.revisions)
	})
	type listTopTenants struct {
		Named
		api.TopTenantsRequest
	}
	route(s, api.ListTopTenants, func(ctx context.Context, in *listTopTenants) (api.TopTenants, error) {
		return s.Service.Clusters.TopTenants(ctx, in.Name, in.TopTenantsRequest)
	})
	route(s, api.GetFleetMemory, func(ctx context.Context, in *api.FleetMemoryRequest) (api.FleetMemory, error) {
		return s.Service.Clusters.Memory(ctx, in.Limit)
	})
	s.routeRecovery()
	s.routeGateways()
}

func (s *server) routeRecovery() {
	route(s, api.PlanRecovery, func(ctx context.Context, _ *struct{}) (api.Recovery, error) {
		return s.Service.Recovery.Plan(ctx)
	})
	route(s, api.Recover, func(ctx context.Context, _ *struct{}) (api.Recovery, error) {
		return s.Service.Recovery.Recover(ctx)
	})
	route(s, api.PlanClusterRecovery, func(ctx context.Context, in *Named) (api.ClusterRecovery, error) {
		return s.Service.Recovery.PlanForCluster(ctx, in.Name)
	})
	route(s, api.RecoverCluster, func(ctx context.Context, in *Named) (api.ClusterRecovery, error) {
		return s.Service.Recovery.RecoverForCluster(ctx, in.Name)
	})
}
