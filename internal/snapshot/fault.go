package snapshot

import "time"

// FaultKind is what a fault does to a command.
type FaultKind string

// The kinds of fault.
const (
	// FaultLatency delays the reply.
	FaultLatency FaultKind = "latency"
	// FaultError answers with an error, and the command does not run.
	FaultError FaultKind = "error"
	// FaultOutage makes a node seem down.
	FaultOutage FaultKind = "outage"
)

// Fault is a rule that harms commands on purpose. It applies to those that match
// every part of its scope that is set.
type Fault struct {
	ID   string    `json:"id"`
	Kind FaultKind `json:"kind"`
	// ExpiresAt is by each gateway's own clock, so a rule ends without tenantd.
	ExpiresAt time.Time `json:"expires_at"`
	// Percent is above 0, and at most 100.
	Percent   float64 `json:"percent"`
	LatencyMS int64   `json:"latency_ms,omitempty"`

	Tenant  TenantID `json:"tenant,omitempty"`
	Cluster string   `json:"cluster,omitempty"`
	Node    string   `json:"node,omitempty"`
	Zone    string   `json:"zone,omitempty"`
	Rack    string   `json:"rack,omitempty"`
	// Command is a name in the command table. A container's covers its subcommands.
	Command string `json:"command,omitempty"`
}

// CoversNode reports whether a node of a cluster is within the rule's scope.
func (f *Fault) CoversNode(cluster string, node NodeLabel) bool {
	is := func(scope, value string) bool { return scope == "" || scope == value }
	return is(f.Cluster, cluster) && is(f.Node, node.Addr) && is(f.Zone, node.Zone) && is(f.Rack, node.Rack)
}
