package faults

import (
	"context"
	"slices"
	"strings"

	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/store"
)

const (
	maxFaultSeconds   = 24 * 60 * 60
	maxFaultLatencyMS = 600_000
)

// permitScope refuses a scope that only admins may use: one that names no tenant, or that names a node.
func permitScope(scope api.FaultScope, caller access.Caller) error {
	switch {
	case caller.Admin:
	case scope.Tenant == "":
		return refusal.Forbidden.FieldErrorf("tenant", "a team's fault rule must name one of its tenants")
	case scope.Node != "":
		return refusal.Forbidden.FieldErrorf("node", "only admins can name a node; give a cluster, zone or rack")
	}
	return nil
}

// checkRule validates a request, and returns its rule without the ID, Tenant and ExpiresAt.
func checkRule(request api.NewFault) (snapshot.Fault, error) {
	var c check.Checker
	rule := snapshot.Fault{
		Kind: request.Kind, Percent: 100, LatencyMS: request.LatencyMS, Cluster: request.Cluster, Node: request.Node, Zone: request.Zone, Rack: request.Rack,
		Command: strings.ReplaceAll(strings.ToLower(request.Command), " ", "|"),
	}
	check.OneOf(&c, "kind", request.Kind, snapshot.FaultLatency, snapshot.FaultError, snapshot.FaultOutage)
	c.Between("duration_seconds", request.DurationSeconds, 1, maxFaultSeconds)
	check.Assign(&rule.Percent, request.Percent)
	if rule.Percent <= 0 || rule.Percent > 100 {
		c.Fail("percent", "must be above 0 and at most 100")
	}
	if request.Kind == snapshot.FaultLatency {
		c.Between("latency_ms", request.LatencyMS, 1, maxFaultLatencyMS)
	} else if request.LatencyMS != 0 {
		c.Fail("latency_ms", "is only for kind latency")
	}
	if request.FaultScope == (api.FaultScope{Command: request.Command}) {
		c.Fail("tenant", "give at least one of tenant, cluster, node, zone and rack")
	}
	if spec := command.Commands().Named(rule.Command); rule.Command != "" && (spec == nil || !spec.Offered()) {
		c.Fail("command", "must be a command that tenants can run, such as get or xinfo|stream")
	}
	return rule, c.Err()
}

// locateScope checks that some node matches a scope, and returns the scope's tenant if it has one. Each part of the scope
// is looked for only among the nodes that the earlier parts match, so a team learns nothing about other clusters.
func locateScope(ctx context.Context, tx store.Tx, scope api.FaultScope) (tenant store.Tenant, err error) {
	clusters, err := tx.Clusters(ctx)
	if err != nil {
		return tenant, err
	}
	var within []string
	if scope.Tenant != "" {
		if tenant, err = access.FindLiveTenant(ctx, tx, scope.Tenant); err != nil {
			return tenant, access.BlameField(ctx, "tenant", err)
		}
		clusters = slices.DeleteFunc(clusters, func(c store.Cluster) bool { return !slices.Contains(tenant.Clusters(), c.Name) })
		within = append(within, " for tenant "+scope.Tenant)
	}
	type location struct {
		cluster string
		api.NodeLabel
	}
	var locations []location
	for _, c := range clusters {
		for _, node := range c.Observed.Nodes {
			locations = append(locations, location{c.Name, api.NodeLabel(c.Label(node.Addr))})
		}
	}
	for _, part := range []struct {
		field, given string
		of           func(location) string
	}{
		{"cluster", scope.Cluster, func(n location) string { return n.cluster }},
		{"zone", scope.Zone, func(n location) string { return n.Zone }},
		{"rack", scope.Rack, func(n location) string { return n.Rack }},
		{"node", scope.Node, func(n location) string { return n.Addr }},
	} {
		if part.given == "" {
			continue
		}
		locations = slices.DeleteFunc(locations, func(n location) bool { return part.of(n) != part.given })
		if len(locations) == 0 {
			return tenant, refusal.Invalid.FieldErrorf(part.field, "there is no %s %.80q%s", part.field, part.given, strings.Join(within, ""))
		}
		within = append(within, " in "+part.field+" "+part.given)
	}
	return tenant, nil
}
