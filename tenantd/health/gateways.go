package health

import (
	"fmt"
	"slices"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/store"
)

const (
	// gatewayLossWindow is how long a lost gateway degrades the tenants of a pool that still has other gateways. Clients have
	// reconnected by then.
	gatewayLossWindow = 5 * time.Minute
	// staleAfter is how long a living gateway may go without polling before its snapshot counts as old. It is longer than any
	// poll is held.
	staleAfter = 2 * snapshot.FeedHold
)

// pool holds the gateways of one pool, by their state.
type pool struct {
	name string
	// lost leaves out the gateways that have been replaced.
	alive, silent, lost []store.Gateway
}

func pools(gateways []store.Gateway) map[string]*pool {
	all, replaced := map[string]*pool{}, Replaced(gateways)
	for _, g := range gateways {
		p := all[g.Pool]
		if p == nil {
			p = &pool{name: g.Pool}
			all[g.Pool] = p
		}
		switch {
		case g.Status.Alive():
			p.alive = append(p.alive, g)
		case replaced[g.ID]:
		case g.Status == api.GatewaySilent:
			p.silent = append(p.silent, g)
		default:
			p.lost = append(p.lost, g)
		}
	}
	return all
}

// Replaced returns the ids of the lost gateways that have a successor: a gateway that joined the same pool after they were
// last heard from. Each successor replaces only one.
func Replaced(gateways []store.Gateway) map[string]bool {
	lost := filter(gateways, func(g store.Gateway) bool { return g.Status == api.GatewayLost })
	slices.SortFunc(lost, func(a, b store.Gateway) int { return a.HeardAt.Compare(b.HeardAt) })
	// A successor that has itself died still replaces the earlier gateway, and is then reported as lost instead.
	successors := slices.SortedFunc(slices.Values(gateways), func(a, b store.Gateway) int { return a.JoinedAt.Compare(b.JoinedAt) })
	replaced := map[string]bool{}
	for _, g := range lost {
		if i := slices.IndexFunc(successors, func(s store.Gateway) bool { return s.Pool == g.Pool && s.JoinedAt.After(g.HeardAt) }); i >= 0 {
			replaced[g.ID], successors = true, slices.Delete(successors, i, i+1)
		}
	}
	return replaced
}

func gatewayNames(gateways []store.Gateway) (names []string) {
	for _, g := range gateways {
		names = append(names, g.Name)
	}
	return names
}

func lastHeard(gateways []store.Gateway) (at time.Time) {
	for _, g := range gateways {
		if g.HeardAt.After(at) {
			at = g.HeardAt
		}
	}
	return at.UTC()
}

// incidents returns what is wrong with the pool. If no gateway serves it, that is its only incident.
func (p *pool) incidents(now time.Time) (found []incident) {
	subject, start := "pool/"+p.name, "start one with --pool "+p.name
	if len(p.alive) == 0 {
		i := incident{
			Reason: api.Reason{
				Kind: api.TroubleNoGateway, Status: api.HealthDown, Subject: subject, Since: lastHeard(slices.Concat(p.lost, p.silent)),
				Cause:  fmt.Sprintf("Pool %s has no gateway that serves, so no client is served there.", p.name),
				Remedy: "Restart its gateways, or " + start + ". Or give its tenants another pool.",
			},
			tenantStatus: api.HealthDown,
		}
		i.teamCause = i.Cause
		if lost := gatewayNames(p.lost); len(lost) > 0 {
			i.Cause += fmt.Sprintf(" %s %s lost.", nounAndNames("Gateway", lost), verbFor(lost, "is", "are"))
		}
		if silent := gatewayNames(p.silent); len(silent) > 0 {
			i.Cause += fmt.Sprintf(" %s %s silent, and may only be cut off from tenantd.", nounAndNames("Gateway", silent), verbFor(silent, "is", "are"))
		}
		return []incident{i}
	}
	const reconnect = "Other gateways serve the same address, so clients that reconnect by themselves need nothing."
	if names := gatewayNames(p.lost); len(names) > 0 {
		i := incident{
			Reason: api.Reason{
				Kind: api.TroubleGatewayLost, Status: api.HealthDegraded, Subject: subject, Since: lastHeard(p.lost),
				Cause:  fmt.Sprintf("%s of pool %s %s lost. Clients have to reconnect to another.", nounAndNames("Gateway", names), p.name, verbFor(names, "is", "are")),
				Remedy: "Restart it, or " + start + ". If it is not needed, forget it on the Gateways page.",
			},
			teamCause: fmt.Sprintf("A gateway of pool %s is lost, and its clients were disconnected.", p.name), teamRemedy: reconnect,
		}
		if now.Sub(i.Since) < gatewayLossWindow {
			i.tenantStatus = api.HealthDegraded
		}
		found = append(found, i)
	}
	if names := gatewayNames(p.silent); len(names) > 0 {
		found = append(found, incident{
			Reason: api.Reason{
				Kind: api.TroubleGatewaySilent, Status: api.HealthDegraded, Subject: subject, Since: lastHeard(p.silent),
				Cause: fmt.Sprintf("%s of pool %s %s gone silent: frozen, on a dead host, or cut off from tenantd.",
					nounAndNames("Gateway", names), p.name, verbFor(names, "has", "have")),
				Remedy: "Take it out of the load balancer, and see its host and its log.",
			},
			tenantStatus: api.HealthDegraded,
			teamCause:    fmt.Sprintf("A gateway of pool %s has gone silent, and its clients may get no replies.", p.name),
			teamRemedy:   reconnect,
		})
	}
	stale := filter(p.alive, func(g store.Gateway) bool { return !g.Connected && now.Sub(g.PolledAt) > staleAfter })
	if names := gatewayNames(stale); len(names) > 0 {
		found = append(found, incident{Reason: api.Reason{
			Kind: api.TroubleGatewayStale, Status: api.HealthDegraded, Subject: subject,
			Cause: fmt.Sprintf("%s of pool %s %s an old snapshot, so changes are not in force there.",
				nounAndNames("Gateway", names), p.name, verbFor(names, "serves", "serve")),
			Remedy: "Its log has the cause. If that cannot be mended soon, stop it.",
		}})
	}
	return found
}

// unreachableIncident reports the pool's gateways that cannot reach a primary of a cluster, although tenantd can.
func (p *pool) unreachableIncident(c store.Cluster) (i incident, found bool) {
	var nodes []string
	gateways := filter(p.alive, func(g store.Gateway) bool {
		unexplained := filter(g.Obstacles.Unreachable[c.Name], func(addr string) bool {
			return slices.ContainsFunc(c.Observed.Nodes, func(n store.Node) bool { return n.Addr == addr && n.Primary && !n.Down })
		})
		nodes = append(nodes, unexplained...)
		return len(unexplained) > 0
	})
	if len(gateways) == 0 {
		return incident{}, false
	}
	tenantStatus := api.HealthDegraded
	if len(nodes) == len(p.alive)*c.Observed.Primaries() {
		tenantStatus = api.HealthDown
	}
	slices.Sort(nodes)
	return incident{
		Reason: api.Reason{
			Kind: api.TroubleNodeUnreachable, Status: tenantStatus, Subject: "cluster/" + c.Name,
			Cause: fmt.Sprintf("%s cannot reach %s of cluster %s, so commands fail there.",
				nounAndNames("Gateway", gatewayNames(gateways)), nounAndNames("node", slices.Compact(nodes)), c.Name),
			Remedy: "tenantd last found the node up. If that lasts, mend the network between them.",
		},
		tenantStatus: tenantStatus,
		teamCause:    fmt.Sprintf("%d of %d gateways cannot reach a node of cluster %s, so commands fail there.", len(gateways), len(p.alive), c.Name),
	}, true
}

// unservedIncident reports the pool's gateways that cannot use a tenant's entry in the snapshot.
func (p *pool) unservedIncident(tenant snapshot.TenantID) (i incident, found bool) {
	gateways := filter(p.alive, func(g store.Gateway) bool { return slices.Contains(g.Obstacles.Unserved, tenant) })
	i.tenantStatus = api.HealthDegraded
	if len(gateways) == len(p.alive) {
		i.tenantStatus = api.HealthDown
	}
	i.Reason = api.Reason{
		Kind: api.TroubleUnserved, Status: i.tenantStatus, Subject: "pool/" + p.name,
		Cause:  nounAndNames("Gateway", gatewayNames(gateways)) + " cannot use the tenant's settings, so its clients cannot sign in there.",
		Remedy: "Bring the gateway to tenantd's version. Its log says what is wrong.",
	}
	i.teamCause = fmt.Sprintf("%d of %d gateways cannot use the tenant's settings, so its clients cannot sign in there.", len(gateways), len(p.alive))
	return i, len(gateways) > 0
}
