package api

import (
	"context"
	"net/http"
	"time"
)

// HealthStatus is how well something is served.
type HealthStatus string

// These are the statuses.
const (
	HealthOK HealthStatus = "ok"
	// HealthLimited is for a tenant that only its own quotas and limits hold back.
	HealthLimited HealthStatus = "limited"
	// HealthDegraded is for a tenant of which some commands fail, and a cluster that serves with less than it should have.
	HealthDegraded HealthStatus = "degraded"
	// HealthDown is for a tenant that is not served, and a cluster with keys that no node serves.
	HealthDown HealthStatus = "down"
)

// HealthStatuses returns them all, the best first.
func HealthStatuses() []HealthStatus {
	return []HealthStatus{HealthOK, HealthLimited, HealthDegraded, HealthDown}
}

// Health says how well a tenant or a cluster is served, and why.
type Health struct {
	Status  HealthStatus `json:"status" enum:"ok,limited,degraded,down" doc:"The worst of its reasons'."`
	Reasons []Reason     `json:"reasons" nullable:"false" doc:"The worst first."`
}

// Trouble names a sort of trouble for programs. It is one of those below, or a reason for errors and waits, such as ops_quota.
type Trouble string

// These are the kinds that do not come from traffic.
const (
	TroubleShardLost       Trouble = "shard_lost"
	TroubleFailingOver     Trouble = "failing_over"
	TroubleFailedOver      Trouble = "failed_over"
	TroubleReplicaDown     Trouble = "replica_down"
	TroubleSentinelDown    Trouble = "sentinel_down"
	TroubleNodeUnmanaged   Trouble = "node_unmanaged"
	TroubleNodeUnreachable Trouble = "node_unreachable"
	TroubleNoGateway       Trouble = "no_gateway"
	TroubleGatewayLost     Trouble = "gateway_lost"
	TroubleGatewaySilent   Trouble = "gateway_silent"
	TroubleGatewayStale    Trouble = "gateway_stale"
	TroubleUnserved        Trouble = "unserved"
	TroubleSuspended       Trouble = "suspended"
	TroubleInactive        Trouble = "inactive"
	TroubleMigrationStuck  Trouble = "migration_stuck"
	TroubleRegistryStale   Trouble = "registry_stale"
)

// Reason is one thing that is wrong.
type Reason struct {
	Kind    Trouble      `json:"kind" doc:"Such as shard_lost or ops_quota."`
	Status  HealthStatus `json:"status" enum:"limited,degraded,down"`
	Subject string       `json:"subject,omitempty" doc:"Where the trouble is, unless in the tenant: cluster/NAME, pool/NAME, fault/ID, migration/ID or registry."`
	Cause   string       `json:"cause"`
	Remedy  string       `json:"remedy"`
	Since   time.Time    `json:"since,omitzero" doc:"Where that is known."`
}

// Overview says what is wrong, and for whom.
type Overview struct {
	Status    HealthStatus `json:"status" enum:"ok,limited,degraded,down" doc:"The worst of the problems'."`
	CheckedAt time.Time    `json:"checked_at"`
	Tenants   Census       `json:"tenants"`
	Problems  []Problem    `json:"problems" nullable:"false" doc:"The worst first."`
}

// Census counts tenants by status.
type Census struct {
	OK       int `json:"ok"`
	Limited  int `json:"limited"`
	Degraded int `json:"degraded"`
	Down     int `json:"down"`
}

// Problem is a reason, with all the tenants that have it.
type Problem struct {
	Reason
	Tenants []string `json:"tenants" nullable:"false" doc:"Empty where no tenant notices."`
}

// TeamFilter narrows an answer to one team. Its zero value selects all that the caller sees.
type TeamFilter struct {
	Team string `query:"team" doc:"Only this team's tenants."`
}

// These operations have a method of the same name on Client.
var (
	GetHealth = Operation{
		Route: "GET /v1/health", Summary: "Get health", Status: http.StatusOK, Role: RoleViewer,
		Description: "Each problem comes with its remedy, and the tenants that it affects.",
	}
	ScrapeTenants = Operation{
		Route: "GET /v1/metrics", Summary: "Scrape tenants", Status: http.StatusOK, Role: RoleViewer,
		Description: "It gives Prometheus the metrics of the caller's own tenants.",
	}
)

// GetHealth says what is wrong with the tenants that the caller sees.
func (c Client) GetHealth(ctx context.Context, filter TeamFilter) (Overview, error) {
	return call[Overview](ctx, c, GetHealth.at().with(filter), nil)
}

// ScrapeTenants returns the metrics of the caller's tenants, in Prometheus's text format.
func (c Client) ScrapeTenants(ctx context.Context, filter TeamFilter) (string, error) {
	return c.text(ctx, ScrapeTenants.at().with(filter))
}
