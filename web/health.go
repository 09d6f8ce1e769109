package web

import (
	"strings"

	"example.com/leasehold/tenantd/service"
)

func (c *console) routeHealth() {
	c.action("/gateways/{id}/forget", service.Administer, "/gateways", func(v *visit) (reply, error) {
		return v.done("The gateway is forgotten."), c.service.ForgetGateway(v.ctx, v.id())
	})
	// All of a tenant's pages keep its health fresh from this one.
	c.page("/tenants/{name}/health", service.SeeTenant, tenantPage("health", "Health", func(*visit, service.Tenant) (struct{}, error) { return struct{}{}, nil }))
}

// Place returns a link to the subject of a reason, or none where the caller has no page for it.
func (v view) Place(subject string) *link {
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
