package api

import (
	"context"
	"net/http"
)

// FleetMemory is what becomes of the shared clusters' memory.
type FleetMemory struct {
	Total             PooledMemory    `json:"total"`
	Clusters          []ClusterMemory `json:"clusters" nullable:"false" doc:"By name, without the external ones."`
	Shrinkable        []Shrinkable    `json:"shrinkable" nullable:"false" doc:"The tenants whose memory quotas could be smaller at no cost, those that would free most first, up to the limit."`
	ShrinkableTenants int             `json:"shrinkable_tenants" doc:"How many there are in all."`
	ShrinkableBytes   int64           `json:"shrinkable_bytes" doc:"What they would all free."`
}

// PooledMemory is the memory of one cluster, or of all.
type PooledMemory struct {
	CapacityBytes int64 `json:"capacity_bytes" doc:"The memory quota that it can hold."`
	ReservedBytes int64 `json:"reserved_bytes" doc:"Booked by tenants' quotas."`
	DataBytes     int64 `json:"data_bytes" doc:"Used by tenants' keys, as last measured. A sharded tenant's are divided by its partitions."`
	LentBytes     int64 `json:"lent_bytes" doc:"The part of data_bytes that is borrowed."`
}

// ClusterMemory is one cluster's part of a FleetMemory.
type ClusterMemory struct {
	Cluster string `json:"cluster"`
	PooledMemory
}

// Shrinkable is a tenant that is advised to lower its memory quota.
type Shrinkable struct {
	Tenant         string `json:"tenant"`
	Team           string `json:"team"`
	QuotaBytes     int64  `json:"quota_bytes"`
	SuggestedBytes int64  `json:"suggested_bytes"`
	FreedBytes     int64  `json:"freed_bytes"`
	AdvicePeriod
}

// FleetMemoryRequest bounds the list of tenants in a FleetMemory.
type FleetMemoryRequest struct {
	Limit int `query:"limit" minimum:"1" maximum:"10000" default:"100" doc:"The most tenants to list."`
}

// These operations have a method of the same name on Client.
var (
	GetFleetMemory = Operation{
		Route: "GET /v1/memory", Summary: "Get the fleet's memory", Status: http.StatusOK, Role: RoleAdmin,
		Description: "It gives what is reserved, used and lent, and the tenants whose memory quotas could be smaller at no cost.",
	}
)

// GetFleetMemory adds up the memory of the shared clusters.
func (c Client) GetFleetMemory(ctx context.Context, request FleetMemoryRequest) (FleetMemory, error) {
	return call[FleetMemory](ctx, c, GetFleetMemory.at().with(request), nil)
}
