package rest

import (
	"context"
	"net/http"

	"example.com/leasehold/internal/snapshot"
)

// Fault is a request for a fault rule. A zero field is left out.
type Fault struct {
	Kind            snapshot.FaultKind `json:"kind"`
	DurationSeconds int64              `json:"duration_seconds"`
	Percent         float64            `json:"percent,omitzero"`
	LatencyMS       int64              `json:"latency_ms,omitzero"`
	Tenant          string             `json:"tenant,omitzero"`
	Cluster         string             `json:"cluster,omitzero"`
	Node            string             `json:"node,omitzero"`
	Zone            string             `json:"zone,omitzero"`
	Rack            string             `json:"rack,omitzero"`
	Command         string             `json:"command,omitzero"`
}

// CreateFault adds a fault rule, and returns its id.
func (c Client) CreateFault(ctx context.Context, fault Fault) (id string, err error) {
	var created struct {
		ID string `json:"id"`
	}
	err = c.Do(ctx, http.MethodPost, "/v1/faults", fault, &created)
	return created.ID, err
}

// DeleteFault ends a fault rule. One that has expired gives status 404.
func (c Client) DeleteFault(ctx context.Context, id string) error {
	return c.Do(ctx, http.MethodDelete, "/v1/faults/"+id, nil, nil)
}
