package service

import (
	"context"
	"math"
	"strconv"
	"strings"
	"time"

	"example.com/leasehold/tenantd/store"
)

// AuditEntry is one change: who did what, to which object.
type AuditEntry struct {
	ID      string         `json:"id"`
	At      time.Time      `json:"at"`
	Actor   string         `json:"actor" doc:"admin, token/ID (NAME), person/EMAIL, tenant/NAME for its own commands, or auto."`
	Action  string         `json:"action" doc:"Such as fault.create."`
	Subject string         `json:"subject" doc:"Such as fault/ID."`
	Team    string         `json:"team,omitempty" doc:"The team that owns the subject."`
	Before  map[string]any `json:"before,omitempty" doc:"The subject as the API gave it. Absent if it did not exist, or the caller's role does not see such objects."`
	After   map[string]any `json:"after,omitempty" doc:"Likewise."`
}

// audit records the caller's change. Its Before and After must be of the types
// that lists give, since those hold no secret.
func audit(ctx context.Context, tx store.Tx, change store.Change) error {
	if err := checkChange(ctx, tx, change.Action); err != nil {
		return err
	}
	change.Actor = callerOf(ctx).Name
	return tx.Audit(ctx, change)
}

// auditTenant records a change to a tenant, or to one of its parts.
func auditTenant(ctx context.Context, tx store.Tx, tenant store.Tenant, action string, before, after any) error {
	return audit(ctx, tx, store.Change{Action: action, Subject: "tenant/" + tenant.Name, TeamID: tenant.TeamID, Team: tenant.Team, Before: before, After: after})
}

// auditTeam records a change to a team, or to one of its members.
func auditTeam(ctx context.Context, tx store.Tx, team store.Team, action string, before, after any) error {
	return audit(ctx, tx, store.Change{Action: action, Subject: "team/" + team.Name, TeamID: team.ID, Team: team.Name, Before: before, After: after})
}

// Audit lists changes, newest first: one team's, or else all that the caller sees.
func (s *Service) Audit(ctx context.Context, team string, page PageRequest) (Page[AuditEntry], error) {
	scope, err := s.scope(ctx, team)
	if err != nil {
		return Page[AuditEntry]{}, err
	}
	before := int64(math.MaxInt64)
	if page.Cursor != "" {
		if before, err = strconv.ParseInt(page.Cursor, 10, 64); err != nil {
			return Page[AuditEntry]{}, badCursor()
		}
	}
	id := func(e store.AuditEntry) string { return strconv.FormatInt(e.ID, 10) }
	return list(page, func(p store.Page) ([]store.AuditEntry, error) {
		return s.Store.AuditPage(ctx, scope, before, p.Limit)
	}, id,
		func(e store.AuditEntry) AuditEntry {
			switch kind, _, _ := strings.Cut(e.Action, "."); {
			case kind == "token" && !callerOf(ctx).May(ManagePeople, e.Team), kind == "credential" && !callerOf(ctx).May(ManageTenant, e.Team):
				e.Before, e.After = nil, nil
			}
			for _, state := range []map[string]any{e.Before, e.After} {
				if addr, ok := state["node"].(string); ok {
					state["node"] = callerOf(ctx).node(addr)
				}
				if _, ok := state["key"]; ok && !callerOf(ctx).May(SeeKeys, e.Team) {
					state["key"] = hidden
					delete(state, "key_base64")
				}
			}
			return AuditEntry{id(e), e.At.UTC(), e.Actor, e.Action, e.Subject, e.Team, e.Before, e.After}
		})
}
