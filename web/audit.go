package web

import (
	"strings"

	"example.com/leasehold/internal/fielddiff"
	"example.com/leasehold/tenantd/service"
)

type auditLine struct {
	service.AuditEntry
	Changes []fielddiff.Change
}

func (c *console) routeAudit() {
	c.page("/audit", service.List, func(v *visit) (reply, error) {
		entries, err := c.service.Audit(v.ctx, strings.TrimSpace(v.query("team")), v.paging())
		lines := service.Page[auditLine]{Next: entries.Next}
		for _, e := range entries.Items {
			lines.Items = append(lines.Items, auditLine{e, fielddiff.Between(e.Before, e.After)})
		}
		return show("audit", "Audit log", lines), err
	})
}
