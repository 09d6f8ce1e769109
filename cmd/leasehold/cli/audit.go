package cli

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"example.com/leasehold/tenantd/service"
)

type auditCommand struct {
	connection
	List listAudit `cmd:"" help:"List changes, newest first. With --json, each has its subject before and after."`
}

type listAudit struct {
	Team   string `placeholder:"NAME" help:"List only this team's."`
	Limit  int    `default:"100" placeholder:"N" help:"How many to list, up to 1000 (default: ${default})."`
	Before string `placeholder:"ID" help:"List those older than this entry."`
}

// Run fetches one page only, since the log can be very long.
func (c *listAudit) Run(ctx context.Context, s *session) error {
	query := url.Values{"team": {c.Team}, "limit": {strconv.Itoa(c.Limit)}, "cursor": {c.Before}}
	return show(ctx, s, http.MethodGet, "/v1/audit?"+query.Encode(), nil, func(page service.Page[service.AuditEntry]) []table {
		tables := []table{tabulate(row{"ID", "TIME", "ACTOR", "ACTION", "SUBJECT", "TEAM"}, page.Items, func(e service.AuditEntry) row {
			return row{e.ID, timeText(e.At), e.Actor, e.Action, e.Subject, e.Team}
		})}
		if page.Next != "" {
			tables = append(tables, sentence("For more, add --before "+page.Next))
		}
		return tables
	})
}
