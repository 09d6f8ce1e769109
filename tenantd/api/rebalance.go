package api

import (
	"context"
	"net/http"
)

// Goal is what a plan is for. The zero value is to even out memory.
type Goal struct {
	Drain       string `query:"drain" doc:"Plan to move every tenant off this cluster."`
	Tenant      string `query:"tenant" doc:"Plan the move after which this tenant can have memory_bytes."`
	MemoryBytes int64  `query:"memory_bytes"`
}

// Plan is migrations that have not been started.
type Plan struct {
	Moves    []Move        `json:"moves" nullable:"false"`
	Drain    string        `json:"drain,omitempty"`
	Bytes    int64         `json:"bytes" doc:"About how much data all would move."`
	Clusters []PlanCluster `json:"clusters" nullable:"false"`
	Notes    []string      `json:"notes,omitempty" doc:"What the plan has to leave as it is."`
}

// Move is one of a plan's migrations.
type Move struct {
	Tenant      string   `json:"tenant"`
	From        []string `json:"from,omitempty"`
	To          []string `json:"to" nullable:"false"`
	Bytes       int64    `json:"bytes,omitempty"`
	MemoryBytes int64    `json:"memory_bytes,omitempty" doc:"The quota that is to fit afterwards."`
}

// PlanCluster is a cluster's memory before and after a plan.
type PlanCluster struct {
	Name               string `json:"name"`
	CapacityBytes      int64  `json:"capacity_bytes"`
	ReservedBytes      int64  `json:"reserved_bytes"`
	ReservedBytesAfter int64  `json:"reserved_bytes_after"`
}

// Rebalance asks to apply a plan.
type Rebalance struct {
	Moves []Move `json:"moves" nullable:"false" doc:"As the plan gave them."`
	Drain string `json:"drain,omitempty" doc:"Also set this cluster's max_tenants to 0."`
	MigrationPatch
}

// These operations have a method of the same name on Client.
var (
	PlanMigrations = Operation{
		Route: "GET /v1/rebalance", Summary: "Plan migrations", Status: http.StatusOK, Role: RoleAdmin,
	}
	ApplyPlan = Operation{
		Route: "POST /v1/rebalance", Summary: "Apply plan", Status: http.StatusCreated, Role: RoleAdmin,
		Action:      "migration.create",
		Description: "It starts all of a plan's migrations, or none. They are automatic unless the request says otherwise.",
	}
)

// PlanMigrations proposes migrations, and changes nothing.
func (c Client) PlanMigrations(ctx context.Context, goal Goal) (Plan, error) {
	return call[Plan](ctx, c, PlanMigrations.at().with(goal), nil)
}

// ApplyPlan starts all of a plan's migrations, or none.
func (c Client) ApplyPlan(ctx context.Context, request Rebalance) (Page[Migration], error) {
	return call[Page[Migration]](ctx, c, ApplyPlan.at(), request)
}
