package service

import (
	"context"
	"slices"
	"strings"

	"example.com/leasehold/internal/command"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/store"
)

const (
	maxFaultSeconds   = 24 * 60 * 60
	maxFaultLatencyMS = 600_000
)

// FaultScope selects the commands that match every part that is given.
type FaultScope struct {
	Tenant  string `json:"tenant,omitempty" doc:"A team must give one of its own."`
	Cluster string `json:"cluster,omitempty"`
	Node    string `json:"node,omitempty" doc:"HOST:PORT, as its cluster lists it. For admins only."`
	Zone    string `json:"zone,omitempty"`
	Rack    string `json:"rack,omitempty"`
	Command string `json:"command,omitempty" doc:"Such as get, xinfo or xinfo|stream. It only narrows another part."`
}

// NewFault asks for a fault rule.
type NewFault struct {
	Kind            snapshot.FaultKind `json:"kind" enum:"latency,error,outage"`
	DurationSeconds int64              `json:"duration_seconds" doc:"The rule ends by itself after this, a day at most."`
	Percent         *float64           `json:"percent,omitempty" doc:"The share of matching commands to harm. 100 by default."`
	LatencyMS       int64              `json:"latency_ms,omitempty" doc:"For kind latency, which needs it."`
	FaultScope
}

// Summary lists the parts that are given, as in "tenant=cart zone=east".
func (s FaultScope) Summary() string {
	var parts []string
	for _, part := range [][2]string{{"tenant", s.Tenant}, {"cluster", s.Cluster}, {"node", s.Node}, {"zone", s.Zone}, {"rack", s.Rack}, {"command", s.Command}} {
		if part[1] != "" {
			parts = append(parts, part[0]+"="+part[1])
		}
	}
	return strings.Join(parts, " ")
}

// permit checks that the caller may use a scope of this shape.
func (s FaultScope) permit(caller Caller) error {
	switch {
	case caller.Admin:
	case s.Tenant == "":
		return refuseField(Forbidden, "tenant", "a team's fault rule must name one of its tenants")
	case s.Node != "":
		return refuseField(Forbidden, "node", "only admins can name a node; give a cluster, zone or rack")
	}
	return nil
}

// check returns the rule, all but its ID, Tenant and ExpiresAt.
func (n NewFault) check() (snapshot.Fault, error) {
	var c checker
	rule := snapshot.Fault{
		Kind: n.Kind, Percent: 100, LatencyMS: n.LatencyMS, Cluster: n.Cluster, Node: n.Node, Zone: n.Zone, Rack: n.Rack,
		Command: strings.ReplaceAll(strings.ToLower(n.Command), " ", "|"),
	}
	oneOf(&c, "kind", n.Kind, snapshot.FaultLatency, snapshot.FaultError, snapshot.FaultOutage)
	c.between("duration_seconds", n.DurationSeconds, 1, maxFaultSeconds)
	if assign(&rule.Percent, n.Percent); rule.Percent <= 0 || rule.Percent > 100 {
		c.fail("percent", "must be above 0 and at most 100")
	}
	if n.Kind == snapshot.FaultLatency {
		c.between("latency_ms", n.LatencyMS, 1, maxFaultLatencyMS)
	} else if n.LatencyMS != 0 {
		c.fail("latency_ms", "is only for kind latency")
	}
	if n.FaultScope == (FaultScope{Command: n.Command}) {
		c.fail("tenant", "give at least one of tenant, cluster, node, zone and rack")
	}
	if spec := command.Commands().Named(rule.Command); rule.Command != "" && (spec == nil || !spec.Offered()) {
		c.fail("command", "must be a command that tenants can run, such as get or xinfo|stream")
	}
	return rule, c.err()
}

// locate returns the scope's tenant, if it has one, and checks that some node
// matches. Each part is looked for only within the ones before it, so a rule
// cannot be one that harms nothing, and a team learns nothing of other clusters.
func (s FaultScope) locate(ctx context.Context, tx store.Tx) (tenant store.Tenant, err error) {
	clusters, err := tx.Clusters(ctx)
	if err != nil {
		return tenant, err
	}
	var within []string
	if s.Tenant != "" {
		if tenant, err = findLiving(ctx, tx, s.Tenant); err != nil {
			return tenant, referred(ctx, "tenant", err)
		}
		clusters = slices.DeleteFunc(clusters, func(c store.Cluster) bool { return !slices.Contains(tenant.Clusters(), c.Name) })
		within = append(within, " for tenant "+s.Tenant)
	}
	type site struct {
		cluster string
		NodeLabel
	}
	var sites []site
	for _, c := range clusters {
		for _, node := range presentCluster(c, store.Load{}, store.ClusterMemory{}).Nodes {
			sites = append(sites, site{c.Name, node.NodeLabel})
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
			return tenant, refuseField(Invalid, part.field, "there is no %s %.80q%s", part.field, part.given, strings.Join(within, ""))
		}
		within = append(within, " in "+part.field+" "+part.given)
	}
	return tenant, nil
}
