package audit

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"strings"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

// Service reads the audit log.
type Service struct{ Store *store.Store }

// List returns the entries that match a filter and that the caller may see, newest first.
func (s *Service) List(ctx context.Context, asked api.AuditFilter, page api.PageRequest) (api.Page[api.AuditEntry], error) {
	filter, err := s.checkFilter(ctx, asked)
	if err != nil {
		return api.Page[api.AuditEntry]{}, err
	}
	before := int64(math.MaxInt64)
	if page.Cursor != "" {
		if before, err = strconv.ParseInt(page.Cursor, 10, 64); err != nil {
			return api.Page[api.AuditEntry]{}, present.BadCursor()
		}
	}
	return present.List(page, func(p store.Page) ([]store.AuditEntry, error) { return s.Store.AuditPage(ctx, filter, before, p.Limit) },
		auditID, func(e store.AuditEntry) api.AuditEntry { return presentAuditEntry(access.CallerOf(ctx), e) })
}

// checkFilter validates a filter, and limits it to the entries that the caller may read.
func (s *Service) checkFilter(ctx context.Context, asked api.AuditFilter) (filter store.AuditFilter, err error) {
	if asked.Outcome != "" && !slices.Contains(api.AuditOutcomes(), asked.Outcome) {
		return filter, refusal.Invalid.FieldErrorf("outcome", "the outcome must be succeeded, pending, refused, failed or unknown")
	}
	// Text that Postgres cannot store is quoted instead. It then matches no entry, and causes no error.
	storable := func(text string) string {
		if text != store.Storable(text) {
			return strconv.Quote(text)
		}
		return text
	}
	filter = store.AuditFilter{Team: storable(asked.Team), Tenant: storable(asked.Tenant), Outcome: asked.Outcome}
	if filter.Reader, err = access.Scope(ctx, s.Store.Reader, ""); err != nil {
		return filter, err
	}
	if asked.Team != "" {
		if err := s.checkAuditedTeam(ctx, filter.Team); err != nil {
			return filter, refusal.Blame("team", err)
		}
	}
	actor, _ := access.ParseActor(asked.Actor) // ParseActor refuses "auto" and tenant/NAME, which are used as they are.
	if strings.HasPrefix(actor, access.PersonPrefix) {
		filter.Person = actor
	} else {
		filter.Actor = cmp.Or(actor, storable(asked.Actor))
	}
	return filter, nil
}

// checkAuditedTeam checks that the caller may see a team. An admin may also name a deleted team that still has entries.
func (s *Service) checkAuditedTeam(ctx context.Context, name string) error {
	if access.CallerOf(ctx).Admin {
		last, err := s.Store.AuditPage(ctx, store.AuditFilter{Reader: store.Scope{All: true}, Team: name}, math.MaxInt64, 1)
		if err != nil || len(last) > 0 {
			return err
		}
	}
	_, err := access.Find(ctx, "team", name, s.Store.Team)
	return err
}

// presentAuditEntry converts an entry, and leaves out what the caller's role may not see.
func presentAuditEntry(caller access.Caller, e store.AuditEntry) api.AuditEntry {
	kind, _, _ := strings.Cut(e.Action, ".")
	hideDetails := kind == "token" && !caller.May(api.ListTokens, e.Team) || kind == "credential" && !caller.May(api.ListCredentials, e.Team)
	if hideDetails {
		e.Before, e.After = nil, nil
	}
	// A cause may name a key or a token. The actor who was refused has already been told it, and so may see it.
	if e.Actor != caller.Name && (hideDetails || !caller.May(api.ListKeys, e.Team)) {
		e.Cause = ""
	}
	for _, state := range []map[string]any{e.Before, e.After} {
		if addr, ok := state["node"].(string); ok {
			state["node"] = caller.Node(addr)
		}
		if _, ok := state["key"]; ok && !caller.May(api.ListKeys, e.Team) {
			state["key"] = access.Hidden
			delete(state, "key_base64")
		}
	}
	return api.AuditEntry{
		ID: auditID(e), At: e.At.UTC(), Actor: e.Actor, Person: e.Person, Action: e.Action, Subject: e.Subject, Team: e.Team,
		Tenant: e.Tenant, Outcome: e.Outcome, Cause: e.Cause, Before: e.Before, After: e.After,
	}
}

func auditID(e store.AuditEntry) string { return strconv.FormatInt(e.ID, 10) }
