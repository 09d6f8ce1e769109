package api

import (
	"context"
	"net/http"
	"time"
)

// GatewayState says whether a gateway has the latest
type GatewayState string

// These are the states of a gateway.
const (
	GatewayCurrent    GatewayState = "current"
	GatewayBehind     GatewayState = "behind"
	GatewayNotPolling GatewayState = "silent"
)

// Gateway is a gateway process, as it was last heard of.
type Gateway struct {
	ID              string        `json:"id" doc:"New at every start."`
	Name            string        `json:"name" doc:"Its host, and the address that it listens on."`
	Pool            string        `json:"pool"`
	Status          GatewayStatus `json:"status" enum:"serving,silent,draining,lost" doc:"Whether it is alive."`
	Replaced        bool          `json:"replaced,omitempty" doc:"It is lost, and another has joined its pool since."`
	State           GatewayState  `json:"state" enum:"current,behind,silent" doc:"Whether it follows the registry."`
	SnapshotVersion int64         `json:"snapshot_version" doc:"What it serves."`
	RegistryVersion int64         `json:"registry_version" doc:"What it should serve."`
	PolledAt        time.Time     `json:"polled_at"`
	HeardAt         time.Time     `json:"heard_at" doc:"Its last sign of life."`
}

// GatewayStatus says whether a gateway is alive.
type GatewayStatus string

// These are the statuses of a gateway.
const (
	GatewayServing  GatewayStatus = "serving"
	GatewayDraining GatewayStatus = "draining"
	// GatewaySilent is for one that is no longer heard from, and whose connection is still open. It may be
	// frozen, its host may have died, or it may serve on without tenantd.
	GatewaySilent GatewayStatus = "silent"
	// GatewayLost is for one whose connection was closed although it was not draining, or that has been silent for a minute.
	GatewayLost GatewayStatus = "lost"
)

// Alive reports whether a gateway with the status is known to answer clients.
func (s GatewayStatus) Alive() bool { return s == GatewayServing || s == GatewayDraining }

// These operations have a method of the same name on Client.
var (
	ListGateways = Operation{
		Route: "GET /v1/gateways", Summary: "List gateways", Status: http.StatusOK, Role: RoleAdmin,
		Description: "A gateway that has died stays listed for a day, unless it is restarted under the same name.",
	}
	ForgetGateway = Operation{
		Route: "DELETE /v1/gateways/{id}", Summary: "Forget gateway", Status: http.StatusNoContent, Role: RoleAdmin,
		Action:      "gateway.forget",
		Description: "The gateway must be lost or silent.",
	}
)

// ListGateways lists the gateways that run, and those that have died in the last day.
func (c Client) ListGateways(ctx context.Context) (Page[Gateway], error) {
	return call[Page[Gateway]](ctx, c, ListGateways.at(), nil)
}

// ForgetGateway takes a gateway that has died off the list.
func (c Client) ForgetGateway(ctx context.Context, id string) error {
	return c.send(ctx, ForgetGateway.at(id), nil, nil)
}
