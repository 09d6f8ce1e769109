package api

import (
	"context"
	"net/http"
	"strings"
	"time"
)

// Fault is a rule that harms commands on purpose, until it expires.
type Fault struct {
	ID        string    `json:"id"`
	Kind      FaultKind `json:"kind" enum:"latency,error,outage"`
	Percent   float64   `json:"percent"`
	LatencyMS int64     `json:"latency_ms,omitempty"`
	FaultScope
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at"`
}

// FaultScope selects the commands that match every part that is given.
type FaultScope struct {
	Tenant  string `json:"tenant,omitempty" doc:"A team must give one of its own."`
	Cluster string `json:"cluster,omitempty"`
	Node    string `json:"node,omitempty" doc:"HOST:PORT, as its cluster lists it. For admins only."`
	Zone    string `json:"zone,omitempty"`
	Rack    string `json:"rack,omitempty"`
	Command string `json:"command,omitempty" doc:"Such as get, xinfo or xinfo|stream. It only narrows another part."`
}

// NewFault asks for a fault rule.
type NewFault struct {
	Kind            FaultKind `json:"kind" enum:"latency,error,outage"`
	DurationSeconds int64     `json:"duration_seconds" doc:"The rule ends by itself after this, a day at most. Each gateway goes by its own clock."`
	Percent         *float64  `json:"percent,omitempty" doc:"The share of matching commands to harm. 100 by default."`
	LatencyMS       int64     `json:"latency_ms,omitempty" doc:"For kind latency, which needs it. At most 600,000."`
	FaultScope
}

// Summary lists the parts that are given, as in "tenant=cart zone=east".
func (s FaultScope) Summary() string {
	var parts []string
	for _, part := range [][2]string{{"tenant", s.Tenant}, {"cluster", s.Cluster}, {"node", s.Node}, {"zone", s.Zone}, {"rack", s.Rack}, {"command", s.Command}} {
		if part[1] != "" {
			parts = append(parts, part[0]+"="+part[1])
		}
	}
	return strings.Join(parts, " ")
}

// These operations have a method of the same name on Client.
var (
	CreateFault = Operation{
		Route: "POST /v1/faults", Summary: "Create fault", Status: http.StatusCreated, Role: RoleMember,
		Action: "fault.create",
	}
	ListFaults = Operation{
		Route: "GET /v1/faults", Summary: "List faults", Status: http.StatusOK, Role: RoleViewer,
	}
	DeleteFault = Operation{
		Route: "DELETE /v1/faults/{id}", Summary: "Delete fault", Status: http.StatusNoContent, Role: RoleMember,
		Action: "fault.delete",
	}
)

// CreateFault adds a fault rule.
func (c Client) CreateFault(ctx context.Context, request NewFault) (Fault, error) {
	return call[Fault](ctx, c, CreateFault.at(), request)
}

// ListFaults lists the fault rules that have not expired.
func (c Client) ListFaults(ctx context.Context, page PageRequest) (Page[Fault], error) {
	return call[Page[Fault]](ctx, c, ListFaults.at().with(page), nil)
}

// DeleteFault ends a fault rule early.
func (c Client) DeleteFault(ctx context.Context, id string) error {
	return c.send(ctx, DeleteFault.at(id), nil, nil)
}
