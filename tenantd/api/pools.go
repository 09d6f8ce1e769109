package api

import (
	"context"
	"net/http"
	"time"
)

// Pool is a set of gateways behind one address. They serve only its tenants.
type Pool struct {
	Name         string    `json:"name"`
	URL          string    `json:"url" doc:"Where its tenants' applications connect."`
	Open         bool      `json:"open" doc:"Whether placement puts new tenants in it."`
	Gateways     int       `json:"gateways" doc:"Those that are connected."`
	Tenants      int       `json:"tenants"`
	OpsPerSecond int64     `json:"ops_per_second" doc:"The sum of its tenants' quotas."`
	CreatedAt    time.Time `json:"created_at"`
	Revised
}

// NewPool asks for a pool.
type NewPool struct {
	Name string `json:"name"`
	URL  string `json:"url" doc:"redis://HOST:PORT, or rediss:// for TLS."`
	Open bool   `json:"open,omitempty" doc:"Let placement put new tenants in it."`
}

// PoolPatch changes the fields that it gives.
type PoolPatch struct {
	URL  *string `json:"url,omitempty"`
	Open *bool   `json:"open,omitempty"`
}

// Assignment says which gateways serve a tenant.
type Assignment struct {
	Pools []string `json:"pools" nullable:"false" doc:"The first gives new credentials their URL."`
}

// These operations have a method of the same name on Client.
var (
	CreatePool = Operation{
		Route: "POST /v1/pools", Summary: "Create pool", Status: http.StatusCreated, Role: RoleAdmin,
		Action:      "pool.create",
		Description: "A gateway joins it by its --pool.",
	}
	ListPools = Operation{
		Route: "GET /v1/pools", Summary: "List pools", Status: http.StatusOK, Role: RoleAdmin,
	}
	GetPool = Operation{
		Route: "GET /v1/pools/{name}", Summary: "Get pool", Status: http.StatusOK, Role: RoleAdmin,
	}
	UpdatePool = Operation{
		Route: "PATCH /v1/pools/{name}", Summary: "Update pool", Status: http.StatusOK, Role: RoleAdmin,
		Action: "pool.update", Guarded: true,
	}
	DeletePool = Operation{
		Route: "DELETE /v1/pools/{name}", Summary: "Delete pool", Status: http.StatusNoContent, Role: RoleAdmin,
		Action: "pool.delete", Guarded: true,
		Description: "The pool must have no tenant.",
	}
	AssignTenant = Operation{
		Route: "PUT /v1/tenants/{name}/pools", Summary: "Assign tenant", Status: http.StatusOK, Role: RoleAdmin,
		Action: "tenant.assign", Guarded: true,
		Description: "Gateways of a pool that it leaves disconnect its clients. To avoid that, give it both pools until they have moved.",
	}
)

// CreatePool adds a pool.
func (c Client) CreatePool(ctx context.Context, request NewPool) (Pool, error) {
	return call[Pool](ctx, c, CreatePool.at(), request)
}

// ListPools lists all pools by name.
func (c Client) ListPools(ctx context.Context) (Page[Pool], error) {
	return call[Page[Pool]](ctx, c, ListPools.at(), nil)
}

// GetPool returns a pool.
func (c Client) GetPool(ctx context.Context, name string) (Pool, error) {
	return call[Pool](ctx, c, GetPool.at(name), nil)
}

// UpdatePool changes a pool's URL, or opens or closes it.
func (c Client) UpdatePool(ctx context.Context, name string, patch PoolPatch) (Pool, error) {
	return call[Pool](ctx, c, UpdatePool.at(name), patch)
}

// DeletePool removes a pool that has no tenant.
func (c Client) DeletePool(ctx context.Context, name string) error {
	return c.send(ctx, DeletePool.at(name), nil, nil)
}

// AssignTenant replaces the pools that serve a tenant.
func (c Client) AssignTenant(ctx context.Context, tenant string, request Assignment) (Tenant, error) {
	return call[Tenant](ctx, c, AssignTenant.at(tenant), request)
}
