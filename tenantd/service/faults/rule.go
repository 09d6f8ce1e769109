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

// permitScope checks that the caller may use a scope of this shape.
func permitScope(s api.FaultScope, caller access.Caller) error {
	switch {
	case caller.Admin:
	case s.Tenant == "":
		return refusal.Forbidden.FieldErrorf("tenant", "a team's fault rule must name one of its tenants")
	case s.Node != "":
		return refusal.Forbidden.FieldErrorf("node", "only admins can name a node; give a cluster, zone or rack")
	}
	return nil
}

// checkRule returns the rule, all but its ID, Tenant and ExpiresAt.
func checkRule(n api.NewFault) (snapshot.Fault, error) {
	var c check.Checker
	rule := snapshot.Fault{
		Kind: n.Kind, Percent: 100, LatencyMS: n.LatencyMS, Cluster: n.Cluster, Node: n.Node, Zone: n.Zone, Rack: n.Rack,
		Command: strings.ReplaceAll(strings.ToLower(n.Command), " ", "|"),
	}
	check.OneOf(&c, "kind", n.Kind, snapshot.FaultLatency, snapshot.FaultError, snapshot.FaultOutage)
	c.Between("duration_seconds", n.DurationSeconds, 1, maxFaultSeconds)
	if check.Assign(&rule.Percent, n.Percent); rule.Percent <= 0 || rule.Percent > 100 {
		c.Fail("percent", "must be above 0 and at most 100")
	}
	if n.Kind == snapshot.FaultLatency {
		c.Between("latency_ms", n.LatencyMS, 1, maxFaultLatencyMS)
	} else if n.LatencyMS != 0 {
		c.Fail("latency_ms", "is only for kind latency")
	}
	if n.FaultScope == (api.FaultScope{Command: n.Command}) {
		c.Fail("tenant", "give at least one of tenant, cluster, node, zone and rack")
	}
	if spec := command.Commands().Named(rule.Command); rule.Command != "" && (spec == nil || !spec.Offered()) {
		c.Fail("command", "must be a command that tenants can run, such as get or xinfo|stream")
	}
	return rule, c.Err()
}

// locateScope returns the scope's tenant, if it has one, and checks that some node
// matches. Each part is looked for only within the ones before it, so a rule
// cannot be one that harms nothing, and a team learns nothing of other clusters.
func locateScope(ctx context.Context, tx store.Tx, s api.FaultScope) (tenant store.Tenant, err error) {
	clusters, err := tx.Clusters(ctx)
	if err != nil {
		return tenant, err
	}
	var within []string
	if s.Tenant != "" {
		if tenant, err = access.FindLiving(ctx, tx, s.Tenant); err != nil {
			return tenant, access.Referred(ctx, "tenant", err)
		}
		clusters = slices.DeleteFunc(clusters, func(c store.Cluster) bool { return !slices.Contains(tenant.Clusters(), c.Name) })
		within = append(within, " for tenant "+s.Tenant)
	}
	type site struct {
		cluster string
		api.NodeLabel
	}
	var sites []site
	for _, c := range clusters {
		for _, node := range c.Observed.Nodes {
			sites = append(sites, site{c.Name, api.NodeLabel(c.Label(node.Addr))})
		}
	}
	for _, part := range []struct {
		field, given string
		of           func(site) string
	}{
		{"cluster", s.Cluster, func(n site) string { return n.cluster }},
		{"zone", s.Zone, func(n site) string { return n.Zone }},
		{"rack", s.Rack, func(n site) string { return n.Rack }},
		{"node", s.Node, func(n site) string { return n.Addr }},
	} {
		if part.given == "" {
			continue
		}
		if sites = slices.DeleteFunc(sites, func(n site) bool { return part.of(n) != part.given }); len(sites) == 0 {
			return tenant, refusal.Invalid.FieldErrorf(part.field, "there is no %s %.80q%s", part.field, part.given, strings.Join(within, ""))
		}
		within = append(within, " in "+part.field+" "+part.given)
	}
	return tenant, nil
}
