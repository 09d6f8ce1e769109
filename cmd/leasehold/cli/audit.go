package cli

import (
	"context"
	"strings"

	"example.com/leasehold/tenantd/api"
)

type auditCommand struct {
	connection
	List listAudit `cmd:"" help:"List changes and refused attempts, newest first. With --json, each has its subject before and after."`
}

type listAudit struct {
	Team    string `placeholder:"NAME" help:"List only this team's."`
	Tenant  string `placeholder:"NAME" predictor:"tenant" help:"List only those that concern a tenant of this name, also a deleted one."`
	Actor   string `placeholder:"WHO" help:"An email address, which also finds that person's tokens; or admin, auto, token/ID or tenant/NAME."`
	Outcome string `placeholder:"OUTCOME" help:"succeeded, pending, refused, failed or unknown."`
	Limit   int    `default:"100" placeholder:"N" help:"How many to list, up to 1000 (default: ${default})."`
	Before  string `placeholder:"ID" help:"List those older than this entry."`
}

// Run fetches one page only, since the log can be very long.
func (c *listAudit) Run(ctx context.Context, s *session) error {
	filter := api.AuditFilter{Team: c.Team, Tenant: c.Tenant, Actor: c.Actor, Outcome: api.AuditOutcome(c.Outcome)}
	page, err := s.client.ListAudit(ctx, filter, api.PageRequest{Cursor: c.Before, Limit: sentLimit(c.Limit)})
	return show(s, page, err, func(page api.Page[api.AuditEntry]) []table {
		header := row{"ID", "TIME", "ACTOR", "ACTION", "SUBJECT", "TEAM", "TENANT", "PERSON", "OUTCOME"}
		tables := []table{tabulate(header, page.Items, func(e api.AuditEntry) row {
			outcome := string(e.Outcome)
			if e.Cause != "" {
				outcome += ": " + e.Cause
			}
			return row{e.ID, timeText(e.At), e.Actor, e.Action, e.Subject, e.Team, e.Tenant, strings.TrimPrefix(e.Person, "person/"), outcome}
		})}
		if page.Next != "" {
			tables = append(tables, sentence("For more, add --before "+page.Next))
		}
		return tables
	})
}
