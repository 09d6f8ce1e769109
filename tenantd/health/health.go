// Package health decides how well tenants and clusters are served, and says why. The API, the CLI,
// the metrics and the console all show its verdicts, and judge nothing themselves.
//
// It reads nothing: its evidence is what tenantd has seen of the nodes, the gateways' heartbeats, the
// registry, and the last few seconds of each tenant's traffic. So a tenant with no traffic is judged too.
package health

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
)

// Status is how well something is served.
type Status string

// The statuses.
const (
	OK Status = "ok"
	// Limited is for a tenant that only its own quotas and limits hold back.
	Limited Status = "limited"
	// Degraded is for a tenant of which some commands fail, and a cluster that serves with less than it should have.
	Degraded Status = "degraded"
	// Down is for a tenant that is not served, and a cluster with keys that no node serves.
	Down Status = "down"
)

// Statuses returns them all, the best first.
func Statuses() []Status { return []Status{OK, Limited, Degraded, Down} }

// compare orders the worse status first.
func compare(a, b Status) int { return slices.Index(Statuses(), b) - slices.Index(Statuses(), a) }

func worse(a, b Status) Status {
	if compare(a, b) < 0 {
		return a
	}
	return b
}

// Health is a verdict.
type Health struct {
	Status  Status   `json:"status" enum:"ok,limited,degraded,down" doc:"The worst of its reasons'."`
	Reasons []Reason `json:"reasons" nullable:"false" doc:"The worst first."`
}

// Kind names a sort of trouble for programs. It is one of those below, or the name of a usage.Reason.
type Kind string

// The kinds that do not come from traffic.
const (
	ShardLost       Kind = "shard_lost"
	FailingOver     Kind = "failing_over"
	FailedOver      Kind = "failed_over"
	ReplicaDown     Kind = "replica_down"
	SentinelDown    Kind = "sentinel_down"
	NodeUnmanaged   Kind = "node_unmanaged"
	NodeUnreachable Kind = "node_unreachable"
	NoGateway       Kind = "no_gateway"
	GatewayLost     Kind = "gateway_lost"
	GatewaySilent   Kind = "gateway_silent"
	GatewayStale    Kind = "gateway_stale"
	Unserved        Kind = "unserved"
	Suspended       Kind = "suspended"
	Inactive        Kind = "inactive"
	MigrationStuck  Kind = "migration_stuck"
	RegistryStale   Kind = "registry_stale"
)

// Reason is one thing that is wrong.
type Reason struct {
	Kind    Kind      `json:"kind" doc:"Such as shard_lost or ops_quota."`
	Status  Status    `json:"status" enum:"limited,degraded,down"`
	Subject string    `json:"subject,omitempty" doc:"Where the trouble is, unless in the tenant: cluster/NAME, pool/NAME, fault/ID, migration/ID or registry."`
	Cause   string    `json:"cause"`
	Remedy  string    `json:"remedy"`
	Since   time.Time `json:"since,omitzero" doc:"Where that is known."`
}

func verdict(reasons []Reason) Health {
	h := Health{Status: OK, Reasons: append([]Reason{}, reasons...)}
	slices.SortStableFunc(h.Reasons, func(a, b Reason) int { return compare(a.Status, b.Status) })
	if len(reasons) > 0 {
		h.Status = h.Reasons[0].Status
	}
	return h
}

// incident is trouble in the platform. Its Reason is for admins.
type incident struct {
	Reason
	// harm is the status of the tenants that depend on the subject. It is OK, or empty, where they notice nothing.
	harm Status
	// teamCause and teamRemedy are for teams, who are not told the addresses of nodes and gateways.
	teamCause, teamRemedy string
}

// tellAdmin is the remedy for a team, where only an admin has one.
const tellAdmin = "Tell an admin. Your applications need no change, and should retry meanwhile."

// forTenant returns the incident as a reason of a tenant that it harms.
func (i incident) forTenant(admin bool) Reason {
	r := i.Reason
	if r.Status = i.harm; !admin {
		r.Cause, r.Remedy = i.teamCause, cmp.Or(i.teamRemedy, tellAdmin)
	}
	return r
}

func (i incident) harmless() bool { return i.harm == "" || i.harm == OK }

func where[T any](all []T, matches func(T) bool) (found []T) {
	for _, item := range all {
		if matches(item) {
			found = append(found, item)
		}
	}
	return found
}

// listed joins names for a sentence, and says how many it leaves out.
func listed(names []string) string {
	const most = 4
	if len(names) > most {
		return strings.Join(names[:most-1], ", ") + " and " + english.Plural(len(names)-most+1, "other", "")
	}
	return english.WordSeries(names, "and")
}

// named gives a sentence its subject, as in "Nodes a and b".
func named(noun string, names []string) string {
	return english.PluralWord(len(names), noun, "") + " " + listed(names)
}

// agreeing returns the form of a verb that suits some names.
func agreeing(names []string, one, several string) string {
	return english.PluralWord(len(names), one, several)
}
