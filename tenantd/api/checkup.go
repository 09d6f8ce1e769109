package api

import (
	"context"
	"net/http"
)

// Severity says how much a finding matters.
type Severity string

// These are the severities. A problem means that some tenant is not served, or not isolated.
const (
	SeverityOK      Severity = "ok"
	SeverityWarning Severity = "warning"
	SeverityProblem Severity = "problem"
)

// Finding is the outcome of one check.
type Finding struct {
	Severity Severity `json:"severity" enum:"ok,warning,problem"`
	Check    string   `json:"check" doc:"What was checked: engine, version, users, headroom, gateways or registry."`
	Subject  string   `json:"subject" doc:"cluster/NAME, pool/NAME, postgres or tenants."`
	Detail   string   `json:"detail" doc:"What was found, and the remedy."`
}

// These operations have a method of the same name on Client.
var (
	CheckInstallation = Operation{
		Route: "GET /v1/checkup", Summary: "Check installation", Status: http.StatusOK, Role: RoleAdmin,
		Description: "It visits every node, and changes nothing.",
	}
)

// CheckInstallation compares every node and gateway with the registry.
func (c Client) CheckInstallation(ctx context.Context) (Page[Finding], error) {
	return call[Page[Finding]](ctx, c, CheckInstallation.at(), nil)
}
