package snapshot

import "time"

// A gateway asks for what a tenant's own commands change in the registry, with a Change as JSON:
//
//	POST ChangePath
//	Authorization: Bearer GATEWAY-TOKEN
//
// tenantd answers 204 once nodes and gateways have applied it, or had time to. A status
// below 500 is a refusal, whose detail is fit for the tenant. To repeat a change does no harm.
const (
	ChangePath = "/internal/v1/changes"
	// ChangeWait is the longest that a gateway waits for one.
	ChangeWait = 5 * time.Second
)

// Change is what a tenant's commands need of the registry.
type Change struct {
	Tenant TenantID `json:"tenant"`
	// Databases are the indexes of those that it is about to use.
	Databases []int `json:"databases,omitempty"`
	// NotifyKeyspaceEvents, if not nil, replaces that policy.
	NotifyKeyspaceEvents *string `json:"notify_keyspace_events,omitempty"`
}

// SwitchNotice starts a message on a tenant's EventsChannel, which the epoch that is about
// to begin follows. A node's later events are the tenant's only if it serves the keys in that epoch.
const SwitchNotice = "switch "
