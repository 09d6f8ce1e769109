package web

import (
	"strings"

	"example.com/leasehold/internal/fielddiff"
	"example.com/leasehold/tenantd/service"
	"example.com/leasehold/tenantd/store"
)

type auditLine struct {
	service.AuditEntry
	Changes []fielddiff.Change
}

type auditLog struct {
	service.Page[auditLine]
	Filter   service.AuditFilter
	Outcomes []store.Result
}

// Filtered reports whether the page leaves entries out.
func (l auditLog) Filtered() bool { return l.Filter != service.AuditFilter{} }

func (c *console) routeAudit() {
	c.page("/audit", service.List, func(v *visit) (reply, error) {
		asked := func(name string) string { return strings.TrimSpace(v.query(name)) }
		log := auditLog{Outcomes: store.Results(), Filter: service.AuditFilter{
			Team: asked("team"), Tenant: asked("tenant"), Actor: asked("actor"), Outcome: store.Result(asked("outcome")),
		}}
		entries, err := c.service.Audit(v.ctx, log.Filter, v.paging())
		for _, e := range entries.Items {
			log.Items = append(log.Items, auditLine{e, fielddiff.Between(e.Before, e.After)})
		}
		log.Next = entries.Next
		page := show("audit", "Audit log", log)
		if err != nil {
			page.trouble = v.trouble(err)
		}
		return page, nil
	})
}

// auditedAs returns the action under which a form's refusals are audited, which is that of its successes.
func auditedAs(pattern string) string {
	return map[string]string{
		"/pools":                                  "pool.create",
		"/pools/{name}":                           "pool.update",
		"/pools/{name}/delete":                    "pool.delete",
		"/gateways/{id}/forget":                   "gateway.forget",
		"/recovery":                               "registry.recover",
		"/new-cluster":                            "cluster.create",
		"/clusters/{name}":                        "cluster.update",
		"/clusters/{name}/delete":                 "cluster.delete",
		"/people/sign-out":                        "person.sign_out",
		"/admin-tokens":                           "token.create",
		"/admin-tokens/{id}/delete":               "token.delete",
		"/teams":                                  "team.create",
		"/teams/{name}":                           "team.update",
		"/teams/{name}/delete":                    "team.delete",
		"/teams/{name}/members":                   "member.create",
		"/teams/{name}/members/{id}":              "member.update",
		"/teams/{name}/members/{id}/remove":       "member.delete",
		"/teams/{name}/tokens":                    "token.create",
		"/teams/{name}/tokens/{id}/delete":        "token.delete",
		"/teams/{name}/requests":                  "budget_request.create",
		"/requests/{id}/approve":                  "budget_request.approve",
		"/requests/{id}/decline":                  "budget_request.decline",
		"/requests/{id}/withdraw":                 "budget_request.withdraw",
		"/new-tenant":                             "tenant.create",
		"/tenants/{name}/settings":                "tenant.update",
		"/tenants/{name}/delete":                  "tenant.delete",
		"/tenants/{name}/suspend":                 "tenant.suspend",
		"/tenants/{name}/resume":                  "tenant.resume",
		"/tenants/{name}/pools":                   "tenant.assign",
		"/tenants/{name}/credentials":             "credential.create",
		"/tenants/{name}/credentials/{id}/rotate": "credential.rotate",
		"/tenants/{name}/credentials/{id}/revoke": "credential.delete",
		"/tenants/{name}/key-limits":              "key_limit.set",
		"/tenants/{name}/key-limits/delete":       "key_limit.delete",
		"/faults":                                 "fault.create",
		"/faults/{id}/end":                        "fault.delete",
		"/new-migration":                          "migration.create",
		"/migrations/{id}":                        "migration.update",
		"/migrations/{id}/switch":                 "migration.switch",
		"/migrations/{id}/rollback":               "migration.rollback",
		"/migrations/{id}/decommission":           "migration.decommission",
		"/migrations/{id}/cancel":                 "migration.cancel",
		"/rebalance":                              "migration.create",
	}[pattern]
}
