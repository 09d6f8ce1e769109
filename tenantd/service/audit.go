package service

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/leasehold/tenantd/store"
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
	Outcome store.Result   `json:"outcome" enum:"succeeded,pending,refused,failed,unknown" doc:"Only a switch or a rollback is pending, until it ends. Only an earlier release's entry is unknown."`
	Cause   string         `json:"cause,omitempty" doc:"Why it was refused or failed. Absent if the caller's role does not allow such changes."`
	Before  map[string]any `json:"before,omitempty" doc:"The subject as the API gave it. Absent if it did not exist, or the caller's role does not see such objects."`
	After   map[string]any `json:"after,omitempty" doc:"Likewise."`
}

// AuditFilter selects the entries that match each of its fields that is set.
type AuditFilter struct {
	Team    string       `query:"team" doc:"List only this team's."`
	Tenant  string       `query:"tenant" doc:"List only those that concern a tenant of this name, also one that has been deleted."`
	Actor   string       `query:"actor" doc:"An email address, which also finds what was done for that person, or an actor as entries give it."`
	Outcome store.Result `query:"outcome" doc:"succeeded, pending, refused, failed or unknown."`
}

// audit records the caller's change. Its Before and After must be of the types
// that lists give, since those hold no secret.
func audit(ctx context.Context, tx store.Tx, change store.Change) error {
	if err := checkChange(ctx, tx, change.Action); err != nil {
		return err
	}
	change.Actor, change.Person = callerOf(ctx).Name, callerOf(ctx).person
	id, err := tx.Audit(ctx, change)
	attemptOf(ctx).update(func(a *attempt) { a.entry = id })
	return err
}

// auditObject records a change to an object, or to one of its parts.
func auditObject(ctx context.Context, tx store.Tx, object audited, action string, before, after any) error {
	change := object.Change(action)
	change.Before, change.After = before, after
	return audit(ctx, tx, change)
}

// auditTenant records a change to a tenant, or to one of its parts.
func auditTenant(ctx context.Context, tx store.Tx, tenant store.Tenant, action string, before, after any) error {
	return auditObject(ctx, tx, tenant, action, before, after)
}

// auditTeam records a change to a team, or to one of its members.
func auditTeam(ctx context.Context, tx store.Tx, team store.Team, action string, before, after any) error {
	return auditObject(ctx, tx, team, action, before, after)
}

// auditFilter checks a filter, and confines it to what the caller may read.
func (s *Service) auditFilter(ctx context.Context, asked AuditFilter) (filter store.AuditFilter, err error) {
	if asked.Outcome != "" && !slices.Contains(store.Results(), asked.Outcome) {
		return filter, refuseField(Invalid, "outcome", "the outcome must be succeeded, pending, refused, failed or unknown")
	}
	// Text that Postgres cannot hold is in no entry, and neither is its quoted form.
	held := func(text string) string {
		if text != store.Storable(text) {
			return strconv.Quote(text)
		}
		return text
	}
	filter = store.AuditFilter{Team: held(asked.Team), Tenant: held(asked.Tenant), Outcome: asked.Outcome}
	if filter.Reader, err = s.scope(ctx, ""); err != nil {
		return filter, err
	}
	if asked.Team != "" {
		if err := s.checkAuditedTeam(ctx, filter.Team); err != nil {
			return filter, blame("team", err)
		}
	}
	actor, _ := parseActor(asked.Actor) // It does not know auto or a tenant, which are taken as they are.
	if strings.HasPrefix(actor, personPrefix) {
		filter.Person = actor
	} else {
		filter.Actor = cmp.Or(actor, held(asked.Actor))
	}
	return filter, nil
}

// checkAuditedTeam is find for a team, except that admins still find a deleted one while it has entries.
func (s *Service) checkAuditedTeam(ctx context.Context, name string) error {
	if callerOf(ctx).Admin {
		last, err := s.Store.AuditPage(ctx, store.AuditFilter{Reader: store.Scope{All: true}, Team: name}, math.MaxInt64, 1)
		if err != nil || len(last) > 0 {
			return err
		}
	}
	_, err := find(ctx, "team", name, s.Store.Team)
	return err
}

// Audit lists those of the entries that the caller sees which match a filter, newest first.
func (s *Service) Audit(ctx context.Context, asked AuditFilter, page PageRequest) (Page[AuditEntry], error) {
	filter, err := s.auditFilter(ctx, asked)
	if err != nil {
		return Page[AuditEntry]{}, err
	}
	before := int64(math.MaxInt64)
	if page.Cursor != "" {
		if before, err = strconv.ParseInt(page.Cursor, 10, 64); err != nil {
			return Page[AuditEntry]{}, badCursor()
		}
	}
	return list(page, func(p store.Page) ([]store.AuditEntry, error) { return s.Store.AuditPage(ctx, filter, before, p.Limit) },
		auditID, callerOf(ctx).presentAuditEntry)
}

func auditID(e store.AuditEntry) string { return strconv.FormatInt(e.ID, 10) }

// presentAuditEntry leaves out what the caller's role does not see.
func (c Caller) presentAuditEntry(e store.AuditEntry) AuditEntry {
	kind, _, _ := strings.Cut(e.Action, ".")
	secretive := kind == "token" && !c.May(ManagePeople, e.Team) || kind == "credential" && !c.May(ManageTenant, e.Team)
	if secretive {
		e.Before, e.After = nil, nil
	}
	// A cause may name a key or a token. Whoever was refused has been told it already.
	if e.Actor != c.Name && (secretive || !c.May(SeeKeys, e.Team)) {
		e.Cause = ""
	}
	for _, state := range []map[string]any{e.Before, e.After} {
		if addr, ok := state["node"].(string); ok {
			state["node"] = c.node(addr)
		}
		if _, ok := state["key"]; ok && !c.May(SeeKeys, e.Team) {
			state["key"] = hidden
			delete(state, "key_base64")
		}
	}
	return AuditEntry{auditID(e), e.At.UTC(), e.Actor, e.Person, e.Action, e.Subject, e.Team, e.Tenant, e.Outcome, e.Cause, e.Before, e.After}
}
