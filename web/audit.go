package web

import (
	"strings"

	"example.com/leasehold/internal/fielddiff"
	"example.com/leasehold/tenantd/api"
)

type auditLine struct {
	api.AuditEntry
	Changes []fielddiff.Change
}

type auditLog struct {
	api.Page[auditLine]
	Filter   api.AuditFilter
	Outcomes []api.AuditOutcome
}

// Filtered reports whether the page leaves entries out.
func (l auditLog) Filtered() bool { return l.Filter != api.AuditFilter{} }

func (c *console) routeAudit() {
	c.page("/audit", api.ListAudit, func(v *visit) (reply, error) {
		asked := func(name string) string { return strings.TrimSpace(v.query(name)) }
		log := auditLog{Outcomes: api.AuditOutcomes(), Filter: api.AuditFilter{
			Team: asked("team"), Tenant: asked("tenant"), Actor: asked("actor"), Outcome: api.AuditOutcome(asked("outcome")),
		}}
		entries, err := c.service.Audit.List(v.ctx, log.Filter, v.paging())
		for _, e := range entries.Items {
			log.Items = append(log.Items, auditLine{e, fielddiff.Between(e.Before, e.After)})
		}
		log.Next = entries.Next
		page := show("audit", "Audit log", log)
		if err != nil {
			page.failure = v.pageError(err)
		}
		return page, nil
	})
}
