package api

import (
	"context"
	"net/http"
	"time"
)

// Tenant is a keyspace.
type Tenant struct {
	Name             string      `json:"name"`
	Team             string      `json:"team"`
	Description      string      `json:"description,omitempty"`
	Mode             Mode        `json:"mode" enum:"sharded,single"`
	NextMode         Mode        `json:"next_mode,omitempty" enum:"sharded,single" doc:"The mode to which the tenant is moving, until the switch."`
	State            TenantState `json:"state" enum:"creating,active,deleting,deleted" doc:"Gateways serve only an active tenant. deleted is only in the answer to a delete that has finished, and the name is taken until then."`
	Clusters         []string    `json:"clusters" nullable:"false"`
	Pools            []string    `json:"pools" nullable:"false" doc:"The pools of gateways that serve it."`
	Databases        []int       `json:"databases" nullable:"false" doc:"The databases that the tenant has used. No other can hold keys."`
	Quota            Quota       `json:"quota" doc:"It has the fields of QuotaPatch."`
	Policy           Policy      `json:"policy" doc:"It has the fields of PolicyPatch."`
	Suspended        string      `json:"suspended,omitempty" doc:"Why an admin has suspended the tenant. Meanwhile no client can sign in, its keys and reservation stay, and only an admin can delete it."`
	ScriptsSuspended string      `json:"scripts_suspended,omitempty" doc:"Why policy.scripts was turned off, where only an admin can turn it on again. Meanwhile the team's new tenants start with scripts off, even if it deletes this one."`
	CreatedAt        time.Time   `json:"created_at"`
	Revised

	// These are observed, so the audit log does not have them.
	Health    Health           `json:"health,omitzero" doc:"Absent from the answer to a delete."`
	Migration *TenantMigration `json:"migration,omitempty" doc:"The migration that is under way, if any."`
}

// Unfinished reports whether the tenant is still being wiped.
func (t Tenant) Unfinished() bool { return t.State == TenantDeleting }

// ListedTenant is a tenant with its present use.
type ListedTenant struct {
	Tenant
	Used Used `json:"used"`
}

// Used is a summary of a tenant's Usage.
type Used struct {
	MemoryBytes         int64      `json:"memory_bytes"`
	BorrowedMemoryBytes int64      `json:"borrowed_memory_bytes"`
	Keys                int64      `json:"keys"`
	MeasuredAt          *time.Time `json:"measured_at" doc:"When those were measured. Null until they have been."`
	OpsPerSecond        float64    `json:"ops_per_second"`
}

// Old reports whether memory and keys were measured so long ago that a list should say when.
func (u Used) Old() bool { return u.MeasuredAt != nil && time.Since(*u.MeasuredAt) > 15*time.Second }

// TenantState is a stage in a tenant's life. Only an active tenant is served.
type TenantState string

// These are the states, in order.
const (
	TenantCreating TenantState = "creating"
	TenantActive   TenantState = "active"
	TenantDeleting TenantState = "deleting"
	// TenantDeleted is only in the answer to a delete that has finished.
	TenantDeleted TenantState = "deleted"
)

// NewTenant asks for a tenant.
type NewTenant struct {
	Name        string      `json:"name" doc:"The username of its clients. It cannot be default, and cannot change."`
	Team        string      `json:"team" doc:"The team that owns it. It cannot change."`
	Description string      `json:"description,omitempty" doc:"One line of up to 500 characters."`
	Purpose     Purpose     `json:"purpose,omitempty" enum:"cache,queues" doc:"Chooses the settings that the request leaves out, and is not stored. cache sets the eviction lru, and a burst of twice the memory quota. queues, which also suits sessions and locks, sets the mode single and the eviction none."`
	Mode        Mode        `json:"mode,omitempty" enum:"sharded,single" doc:"By default it follows the kind of clusters; without those, it is single if a standalone cluster has room, and otherwise sharded."`
	Clusters    []string    `json:"clusters,omitempty" doc:"Spread the tenant over exactly these, 64 at most. For admins only. By default, placement chooses."`
	Pools       []string    `json:"pools,omitempty" doc:"Have these pools of gateways serve it, 8 at most. For admins only. By default, placement chooses an open pool."`
	Database    *int        `json:"database,omitempty" doc:"Where clusters names an external one: adopt only this one of its databases, as database 0. By default it adopts them all."`
	Quota       QuotaPatch  `json:"quota,omitzero"`
	Policy      PolicyPatch `json:"policy,omitzero"`
}

// CreatedTenant is a new tenant with its first credential.
type CreatedTenant struct {
	Tenant
	Credential IssuedCredential `json:"credential"`
	Notes      []string         `json:"notes,omitempty" doc:"What was chosen for it that the request may not expect."`
}

// TenantMigration is what a tenant's own team sees of its migration.
type TenantMigration struct {
	ID      string   `json:"id"`
	Phase   Phase    `json:"phase" enum:"dual_write,ready,switched"`
	From    []string `json:"from" nullable:"false"`
	To      []string `json:"to" nullable:"false"`
	Percent float64  `json:"percent" doc:"Of the work until it is first in sync."`
}

// Purpose is what a new tenant is for. It only chooses defaults, and is not stored.
type Purpose string

// These are the purposes.
const (
	// ForCache is for keys that the application can make again.
	ForCache Purpose = "cache"
	// ForQueues is for queues, sessions and locks, which must not be evicted even if they expire.
	ForQueues Purpose = "queues"
)

// TenantFilter narrows a list of tenants.
type TenantFilter struct {
	Team    string       `query:"team" doc:"List only this team's."`
	Search  string       `query:"search" doc:"List only those whose names hold this, in any letter case."`
	Health  HealthStatus `query:"health" enum:"ok,limited,degraded,down" doc:"List only those with this status."`
	Cluster string       `query:"cluster" doc:"List only those that have a database on this cluster."`
	Node    string       `query:"node" doc:"List only those that have a database on the node at HOST:PORT. For admins."`
	Pool    string       `query:"pool" doc:"List only those that this pool serves."`
}

// TenantPatch changes the fields that it gives.
type TenantPatch struct {
	Description *string     `json:"description,omitempty"`
	Mode        *Mode       `json:"mode,omitempty" enum:"sharded,single" doc:"Start to move the tenant to clusters of this mode, while its applications run."`
	Force       *bool       `json:"force,omitempty" doc:"With mode sharded, or while that is the next_mode: move although recent traffic had atomic operations across hash tags."`
	Quota       QuotaPatch  `json:"quota,omitzero"`
	Policy      PolicyPatch `json:"policy,omitzero"`
}

// Suspension asks to shut a tenant's clients out.
type Suspension struct {
	Reason string `json:"reason" doc:"For the team to read."`
}

// These operations have a method of the same name on Client.
var (
	CreateTenant = Operation{
		Route: "POST /v1/tenants", Summary: "Create tenant", Status: http.StatusCreated, Role: RoleMember,
		Action:      "tenant.create",
		Description: "The tenant must fit in its team's budget, and can be used once this answers.",
	}
	ListTenants = Operation{
		Route: "GET /v1/tenants", Summary: "List tenants", Status: http.StatusOK, Role: RoleViewer,
	}
	GetTenant = Operation{
		Route: "GET /v1/tenants/{name}", Summary: "Get tenant", Status: http.StatusOK, Role: RoleViewer,
	}
	UpdateTenant = Operation{
		Route: "PATCH /v1/tenants/{name}", Summary: "Update tenant", Status: http.StatusOK, Role: RoleMember,
		Action: "tenant.update", Guarded: true,
	}
	DeleteTenant = Operation{
		Route: "DELETE /v1/tenants/{name}", Summary: "Delete tenant", Status: http.StatusOK, Role: RoleMember,
		Action: "tenant.delete", Guarded: true, Accepted: "Disconnected, and still being wiped",
		Description: "Its keys are wiped for good. While a node is down, it answers 202 after 10 s, and the wiping goes on.",
	}
	SuspendTenant = Operation{
		Route: "POST /v1/tenants/{name}/suspend", Summary: "Suspend tenant", Status: http.StatusOK, Role: RoleAdmin,
		Action: "tenant.suspend", Guarded: true,
		Description: "Its clients are disconnected and refused. Its keys stay.",
	}
	ResumeTenant = Operation{
		Route: "POST /v1/tenants/{name}/resume", Summary: "Resume tenant", Status: http.StatusOK, Role: RoleAdmin,
		Action: "tenant.resume", Guarded: true,
	}
)

// CreateTenant creates a tenant with its first credential.
func (c Client) CreateTenant(ctx context.Context, request NewTenant) (CreatedTenant, error) {
	return call[CreatedTenant](ctx, c, CreateTenant.at(), request)
}

// ListTenants lists by name the tenants that the caller sees.
func (c Client) ListTenants(ctx context.Context, filter TenantFilter, page PageRequest) (Page[ListedTenant], error) {
	return call[Page[ListedTenant]](ctx, c, ListTenants.at().with(filter, page), nil)
}

// GetTenant returns a tenant.
func (c Client) GetTenant(ctx context.Context, name string) (Tenant, error) {
	return call[Tenant](ctx, c, GetTenant.at(name), nil)
}

// UpdateTenant changes the settings that the patch gives.
func (c Client) UpdateTenant(ctx context.Context, name string, patch TenantPatch) (Tenant, error) {
	return call[Tenant](ctx, c, UpdateTenant.at(name), patch)
}

// DeleteTenant disconnects a tenant and wipes its keys. The answer's state is TenantDeleting while the wiping goes on.
func (c Client) DeleteTenant(ctx context.Context, name string) (Tenant, error) {
	return call[Tenant](ctx, c, DeleteTenant.at(name), nil)
}

// SuspendTenant disconnects a tenant's clients and refuses new ones.
func (c Client) SuspendTenant(ctx context.Context, tenant string, request Suspension) (Tenant, error) {
	return call[Tenant](ctx, c, SuspendTenant.at(tenant), request)
}

// ResumeTenant lets a suspended tenant's clients in again.
func (c Client) ResumeTenant(ctx context.Context, tenant string) (Tenant, error) {
	return call[Tenant](ctx, c, ResumeTenant.at(tenant), nil)
}
