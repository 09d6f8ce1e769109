package web

import (
	"strings"

	"example.com/leasehold/tenantd/api"
)

func (c *console) routeHealth() {
	c.action("/gateways/{id}/forget", api.ForgetGateway, "/gateways", func(v *visit) (reply, error) {
		return v.done("The gateway is forgotten."), c.service.Gateways.Forget(v.ctx, v.id())
	})
	// Each of a tenant's pages polls this one to refresh the tenant's health.
	c.page("/tenants/{name}/health", api.GetTenant, tenantPage("health", "Health", func(*visit, api.Tenant) (struct{}, error) { return struct{}{}, nil }))
}

// SubjectLink returns a link to the subject of a health reason, or nil if the caller may see no page for it.
func (v view) SubjectLink(subject string) *link {
	kind, name, _ := strings.Cut(subject, "/")
	switch {
	case kind == "fault":
		return &link{Path: "/faults", Label: "See the fault rules"}
	case !v.Caller.Admin:
	case kind == "cluster":
		return &link{Path: "/clusters/" + name, Label: "See cluster " + name}
	case kind == "pool":
		return &link{Path: "/gateways", Label: "See the gateways"}
	case kind == "migration":
		return &link{Path: "/migrations/" + name, Label: "See the migration"}
	case kind == "registry":
		return &link{Path: "/recovery", Label: "Plan the recovery"}
	}
	return nil
}
