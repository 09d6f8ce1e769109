package api

import (
	"context"
	"net/http"
	"time"
)

// AuditEntry is one change, or attempt at one: who did what to which object, and what came of it.
type AuditEntry struct {
	ID      string         `json:"id"`
	At      time.Time      `json:"at"`
	Actor   string         `json:"actor" doc:"admin, token/ID (NAME), person/EMAIL, tenant/NAME for its own commands, or auto."`
	Person  string         `json:"person,omitempty" doc:"person/EMAIL, where known: the actor, the person from whom its token came, or the one who made a migration automatic."`
	Action  string         `json:"action" doc:"Such as fault.create."`
	Subject string         `json:"subject" doc:"Such as fault/ID."`
	Team    string         `json:"team,omitempty" doc:"The team that owns the subject."`
	Tenant  string         `json:"tenant,omitempty" doc:"The tenant that it concerns."`
	Outcome AuditOutcome   `json:"outcome" enum:"succeeded,pending,refused,failed,unknown" doc:"Only a switch or a rollback is pending, until it ends. Only an earlier release's entry is unknown."`
	Cause   string         `json:"cause,omitempty" doc:"Why it was refused or failed. Absent if the caller's role does not allow such changes."`
	Before  map[string]any `json:"before,omitempty" doc:"The subject as the API gave it before the change. Absent if it did not exist, or the caller's role does not see such objects."`
	After   map[string]any `json:"after,omitempty" doc:"The subject after the change, with the same exceptions."`
}

// AuditFilter selects the entries that match each of its fields that is set.
type AuditFilter struct {
	Team    string       `query:"team" doc:"List only this team's."`
	Tenant  string       `query:"tenant" doc:"List only those that concern a tenant of this name, also one that has been deleted."`
	Actor   string       `query:"actor" doc:"An email address, which also finds what was done for that person, or an actor as entries give it."`
	Outcome AuditOutcome `query:"outcome" doc:"succeeded, pending, refused, failed or unknown."`
}

// AuditOutcome is what came of an attempt at a change.
type AuditOutcome string

// These are the results.
const (
	AuditSucceeded AuditOutcome = "succeeded"
	// AuditPending is for a switch or a rollback that is under way. The entry gets its final outcome when that ends.
	AuditPending AuditOutcome = "pending"
	// AuditRefused means that a check forbade the change, and AuditFailed that it was allowed but could not be made.
	AuditRefused AuditOutcome = "refused"
	AuditFailed  AuditOutcome = "failed"
	// AuditUnknown is for an entry of an earlier release.
	AuditUnknown AuditOutcome = "unknown"
)

// AuditOutcomes lists them all.
func AuditOutcomes() []AuditOutcome {
	return []AuditOutcome{AuditSucceeded, AuditPending, AuditRefused, AuditFailed, AuditUnknown}
}

// These operations have a method of the same name on Client.
var (
	ListAudit = Operation{
		Route: "GET /v1/audit", Summary: "List audit entries", Status: http.StatusOK, Role: RoleViewer,
		Description: "It lists changes, and attempts that got 403, 409, 412, 500 or a cluster's 503, newest first. The same refusal is listed only once a minute.",
	}
)

// ListAudit lists the audit entries that the caller sees, newest first.
func (c Client) ListAudit(ctx context.Context, filter AuditFilter, page PageRequest) (Page[AuditEntry], error) {
	return call[Page[AuditEntry]](ctx, c, ListAudit.at().with(filter, page), nil)
}
