package api

import (
	"context"
	"encoding/json"
	"net/http"
	"time"
)

// Team owns tenants.
type Team struct {
	Name        string    `json:"name"`
	Description string    `json:"description,omitempty"`
	Budget      Budget    `json:"budget"`
	Reserved    Reserved  `json:"reserved" doc:"The sum of its tenants' quotas."`
	Tenants     int       `json:"tenants"`
	CreatedAt   time.Time `json:"created_at"`
	Revised
}

// Budget bounds the sum of a team's quotas.
type Budget struct {
	MemoryBytes  *int64 `json:"memory_bytes,omitempty" doc:"Absent: unlimited."`
	OpsPerSecond *int64 `json:"ops_per_second,omitempty" doc:"Absent: unlimited."`
}

// Reserved is how much of a budget is taken.
type Reserved struct {
	MemoryBytes  int64 `json:"memory_bytes"`
	OpsPerSecond int64 `json:"ops_per_second"`
}

// NewTeam asks for a team.
type NewTeam struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Budget      Budget `json:"budget,omitzero"`
}

// TeamPatch changes the fields that it gives.
type TeamPatch struct {
	Description *string     `json:"description,omitempty"`
	Budget      BudgetPatch `json:"budget,omitzero"`
}

// BudgetPatch changes the limits that it gives.
type BudgetPatch struct {
	MemoryBytes  Limit `json:"memory_bytes,omitzero" doc:"null: unlimited."`
	OpsPerSecond Limit `json:"ops_per_second,omitzero" doc:"null: unlimited."`
}

// Limit is a number, null for no limit, or not given.
type Limit struct {
	Given bool
	Value *int64
}

// MarshalJSON implements json.Marshaler.
func (l Limit) MarshalJSON() ([]byte, error) { return json.Marshal(l.Value) }

// UnmarshalJSON implements json.Unmarshaler.
func (l *Limit) UnmarshalJSON(data []byte) error {
	l.Given = true
	return json.Unmarshal(data, &l.Value)
}

// These operations have a method of the same name on Client.
var (
	CreateTeam = Operation{
		Route: "POST /v1/teams", Summary: "Create team", Status: http.StatusCreated, Role: RoleAdmin,
		Action: "team.create",
	}
	ListTeams = Operation{
		Route: "GET /v1/teams", Summary: "List teams", Status: http.StatusOK, Role: RoleViewer,
	}
	GetTeam = Operation{
		Route: "GET /v1/teams/{name}", Summary: "Get team", Status: http.StatusOK, Role: RoleViewer,
	}
	UpdateTeam = Operation{
		Route: "PATCH /v1/teams/{name}", Summary: "Update team", Status: http.StatusOK, Role: RoleAdmin,
		Action: "team.update", Guarded: true,
		Description: "A budget cannot go below what is reserved.",
	}
	DeleteTeam = Operation{
		Route: "DELETE /v1/teams/{name}", Summary: "Delete team", Status: http.StatusNoContent, Role: RoleAdmin,
		Action: "team.delete", Guarded: true,
		Description: "The team must have no tenant.",
	}
)

// CreateTeam adds a team.
func (c Client) CreateTeam(ctx context.Context, request NewTeam) (Team, error) {
	return call[Team](ctx, c, CreateTeam.at(), request)
}

// ListTeams lists by name the teams that the caller sees.
func (c Client) ListTeams(ctx context.Context, page PageRequest) (Page[Team], error) {
	return call[Page[Team]](ctx, c, ListTeams.at().with(page), nil)
}

// GetTeam returns a team.
func (c Client) GetTeam(ctx context.Context, name string) (Team, error) {
	return call[Team](ctx, c, GetTeam.at(name), nil)
}

// UpdateTeam changes a team's description or budget.
func (c Client) UpdateTeam(ctx context.Context, name string, patch TeamPatch) (Team, error) {
	return call[Team](ctx, c, UpdateTeam.at(name), patch)
}

// DeleteTeam removes a team that has no tenants.
func (c Client) DeleteTeam(ctx context.Context, name string) error {
	return c.send(ctx, DeleteTeam.at(name), nil, nil)
}
