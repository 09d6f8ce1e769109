package api

import (
	"context"
	"net/http"

	"example.com/leasehold/tenantd/service"
)

func (s *server) routeAudit() {
	type listRequest struct {
		Paged
		service.AuditFilter
	}
	route(s, "GET /v1/audit", "List audit entries", http.StatusOK, service.List,
		func(ctx context.Context, in *listRequest) (*body[service.Page[service.AuditEntry]], error) {
			return answer(s.Service.Audit(ctx, in.AuditFilter, service.PageRequest(in.Paged)))
		})
}

// auditedAs returns the action under which a route's refusals are audited, which is that of its
// successes. It is empty for a route that changes nothing.
func auditedAs(route string) string {
	return map[string]string{
		"POST /v1/pools":                                  "pool.create",
		"PATCH /v1/pools/{name}":                          "pool.update",
		"DELETE /v1/pools/{name}":                         "pool.delete",
		"DELETE /v1/gateways/{id}":                        "gateway.forget",
		"POST /v1/recovery":                               "registry.recover",
		"POST /v1/clusters":                               "cluster.create",
		"PATCH /v1/clusters/{name}":                       "cluster.update",
		"DELETE /v1/clusters/{name}":                      "cluster.delete",
		"POST /v1/clusters/{name}/recovery":               "registry.recover",
		"POST /v1/me/sign-in-link":                        "link.create",
		"POST /v1/people/sign-out":                        "person.sign_out",
		"POST /v1/admin-tokens":                           "token.create",
		"DELETE /v1/admin-tokens/{id}":                    "token.delete",
		"POST /v1/teams":                                  "team.create",
		"PATCH /v1/teams/{name}":                          "team.update",
		"DELETE /v1/teams/{name}":                         "team.delete",
		"POST /v1/teams/{name}/members":                   "member.create",
		"PATCH /v1/teams/{name}/members/{id}":             "member.update",
		"DELETE /v1/teams/{name}/members/{id}":            "member.delete",
		"POST /v1/teams/{name}/tokens":                    "token.create",
		"DELETE /v1/teams/{name}/tokens/{id}":             "token.delete",
		"POST /v1/budget-requests":                        "budget_request.create",
		"POST /v1/budget-requests/{id}/approve":           "budget_request.approve",
		"POST /v1/budget-requests/{id}/decline":           "budget_request.decline",
		"POST /v1/budget-requests/{id}/withdraw":          "budget_request.withdraw",
		"POST /v1/tenants":                                "tenant.create",
		"PATCH /v1/tenants/{name}":                        "tenant.update",
		"DELETE /v1/tenants/{name}":                       "tenant.delete",
		"POST /v1/tenants/{name}/suspend":                 "tenant.suspend",
		"POST /v1/tenants/{name}/resume":                  "tenant.resume",
		"PUT /v1/tenants/{name}/pools":                    "tenant.assign",
		"POST /v1/tenants/{name}/credentials":             "credential.create",
		"POST /v1/tenants/{name}/credentials/{id}/rotate": "credential.rotate",
		"DELETE /v1/tenants/{name}/credentials/{id}":      "credential.delete",
		"PUT /v1/tenants/{name}/key-limits":               "key_limit.set",
		"DELETE /v1/tenants/{name}/key-limits":            "key_limit.delete",
		"POST /v1/tenants/{name}/transfers":               "data.transfer",
		"POST /v1/tenants/{name}/transfers/{id}/renew":    "data.transfer",
		"POST /v1/tenants/{name}/transfers/{id}/end":      "data.transfer",
		"POST /v1/faults":                                 "fault.create",
		"DELETE /v1/faults/{id}":                          "fault.delete",
		"POST /v1/migrations":                             "migration.create",
		"PATCH /v1/migrations/{id}":                       "migration.update",
		"POST /v1/migrations/{id}/switch":                 "migration.switch",
		"POST /v1/migrations/{id}/rollback":               "migration.rollback",
		"POST /v1/migrations/{id}/decommission":           "migration.decommission",
		"POST /v1/migrations/{id}/cancel":                 "migration.cancel",
		"POST /v1/rebalance":                              "migration.create",
	}[route]
}
