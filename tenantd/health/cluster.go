package health

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/store"
)

// fullNodeRatio is the fraction of its maxmemory at which a node is about to refuse writes. Lending stays well below it.
const fullNodeRatio = 0.99

// NodeTrouble returns the kind of trouble that a node of a cluster is in, or "".
func NodeTrouble(c store.Cluster, n store.Node) api.Trouble {
	switch {
	case n.Problem == "":
		return ""
	case !n.Down:
		return api.TroubleNodeUnmanaged
	case n.Replaced:
		return api.TroubleFailedOver
	case !n.Primary:
		return api.TroubleReplicaDown
	case hasReplica(c, n) && promotesByItself(c):
		return api.TroubleFailingOver
	}
	return api.TroubleShardLost
}

// hasReplica reports whether a primary has a replica that answers.
func hasReplica(c store.Cluster, primary store.Node) bool {
	return slices.ContainsFunc(c.Observed.Nodes, func(n store.Node) bool {
		return !n.Primary && !n.Down && (c.Shape() == snapshot.KindStandalone || n.Follows == primary.ID)
	})
}

// promotesByItself reports whether a majority is left to elect a new primary: of the Sentinels, or in cluster mode of the primaries.
func promotesByItself(c store.Cluster) bool {
	voters := c.Observed.Sentinels
	if c.Shape() == snapshot.KindCluster {
		voters = filter(c.Observed.Nodes, func(n store.Node) bool { return n.Primary })
	}
	return 2*len(filter(voters, func(n store.Node) bool { return n.Problem == "" || n.Primary && !n.Down })) > len(voters)
}

// clusterIncidents returns what is wrong with a cluster, with at most one incident of each kind.
func clusterIncidents(c store.Cluster) (found []incident) {
	for _, kind := range []api.Trouble{api.TroubleShardLost, api.TroubleFailingOver, api.TroubleFailedOver, api.TroubleReplicaDown, api.TroubleNodeUnmanaged} {
		if nodes := filter(c.Observed.Nodes, func(n store.Node) bool { return NodeTrouble(c, n) == kind }); len(nodes) > 0 {
			found = append(found, nodeIncident(c, kind, nodes))
		}
	}
	subject := "cluster/" + c.Name
	if silent := addrs(filter(c.Observed.Sentinels, func(n store.Node) bool { return n.Problem != "" })); len(silent) > 0 {
		found = append(found, incident{Reason: api.Reason{
			Kind: api.TroubleSentinelDown, Status: api.HealthDegraded, Subject: subject,
			Cause:  fmt.Sprintf("%s of cluster %s cannot be asked. A failover needs most of the Sentinels.", nounAndNames("Sentinel", silent), c.Name),
			Remedy: "The cluster's page has the error. Restart the Sentinel, or correct its user.",
		}})
	}
	full := addrs(filter(c.Observed.Nodes, func(n store.Node) bool {
		return n.Primary && n.MaxBytes > 0 && float64(n.UsedBytes) >= fullNodeRatio*float64(n.MaxBytes)
	}))
	if len(full) > 0 && !c.External() { // An external cluster may be a cache that evicts by itself.
		found = append(found, incident{
			Reason: api.Reason{
				Kind: kindOf(usage.NodeFull), Status: api.HealthDegraded, Subject: subject,
				Cause: fmt.Sprintf("%s of cluster %s %s reached maxmemory, so every tenant's writes there are refused.",
					nounAndNames("Node", full), c.Name, verbFor(full, "has", "have")),
				Remedy: "Raise maxmemory if the host has room, or move a tenant away.",
			},
			tenantStatus: api.HealthDegraded, teamCause: fmt.Sprintf("A node of cluster %s is full, and refuses writes whatever the quota.", c.Name),
		})
	}
	return found
}

func addrs(nodes []store.Node) []string { return store.Observation{Nodes: nodes}.Addrs() }

// nodeIncident describes the nodes that are in one kind of trouble.
func nodeIncident(c store.Cluster, kind api.Trouble, nodes []store.Node) incident {
	names := addrs(nodes)
	i := incident{Reason: api.Reason{Kind: kind, Status: api.HealthDegraded, Subject: "cluster/" + c.Name, Since: earliest(nodes)}}
	silent := fmt.Sprintf("%s of cluster %s %s not answer", nounAndNames("Node", names), c.Name, verbFor(names, "does", "do"))
	switch kind {
	case api.TroubleShardLost, api.TroubleFailingOver:
		var fails string
		i.tenantStatus, fails = outage(c)
		next := "No replica can take over by itself."
		i.Status, i.Remedy = api.HealthDown, restartAdvice(c, nodes)
		if kind == api.TroubleFailingOver {
			next = "A replica should take over."
			i.Status, i.Remedy = i.tenantStatus, "Wait for the failover, and then restart the node. If none comes within a minute, "+promotionAdvice(c)+"."
			i.teamRemedy = "Retry: a failover usually takes seconds. Tell an admin if it takes over a minute."
		}
		i.Cause = fmt.Sprintf("%s, so %s. %s", silent, fails, next)
		i.teamCause = fmt.Sprintf("A node of cluster %s is down, so %s. %s", c.Name, fails, next)
	case api.TroubleFailedOver:
		i.Cause = silent + ". A replica has taken over, and every key is served."
		i.Remedy = "Restart it as a replica, or replace it. Until then its shard has one copy less."
	case api.TroubleReplicaDown:
		i.Cause = silent + ". " + verbFor(names, "It is a replica", "They are replicas") + ", so every key is served."
		i.Remedy = "Restart or replace it. Until then its shard has one copy less, and deletes and switches wait."
	default:
		i.Cause = fmt.Sprintf("tenantd cannot manage %s of cluster %s: %s.", nounAndNames("node", names), c.Name, strings.TrimSuffix(nodes[0].Problem, "."))
		i.Remedy = "Correct the cluster's user, password or certificate. Until then its tenants' changes do not reach the node."
		if refusing := addrs(filter(nodes, func(n store.Node) bool { return n.Primary && n.LacksUsers })); len(refusing) > 0 {
			i.Status, i.tenantStatus = api.HealthDown, api.HealthDegraded
			if len(refusing) == c.Observed.Primaries() {
				i.tenantStatus = api.HealthDown
			}
			i.Cause += fmt.Sprintf(" %s %s the tenants' users, so commands fail there.", nounAndNames("Node", refusing), verbFor(refusing, "lacks", "lack"))
			i.Remedy = "tenantd creates those users as soon as it can manage the node. If the node refuses tenantd, give it the cluster's user and password."
			i.teamCause = fmt.Sprintf("A node of cluster %s has not been set up for its tenants, so commands fail there.", c.Name)
		}
	}
	return i
}

// outage returns the status of a tenant that is only on this cluster while some of its primaries are down, and a clause
// that describes the effect.
func outage(c store.Cluster) (api.HealthStatus, string) {
	down, all := len(filter(c.Observed.Nodes, func(n store.Node) bool { return n.Primary && n.Down })), c.Observed.Primaries()
	// In cluster mode the primaries that are left stop serving once they are no majority.
	if 2*down >= all {
		return api.HealthDown, "commands on that cluster fail"
	}
	return api.HealthDegraded, fmt.Sprintf("commands fail on %d of the cluster's %d shards", down, all)
}

// restartAdvice tells an admin how to bring back primaries that are down.
func restartAdvice(c store.Cluster, nodes []store.Node) string {
	switch {
	case strings.Contains(nodes[0].Problem, "BUSY"):
		return "It runs a script that cannot be killed. Stop it with SHUTDOWN NOSAVE, and start it again."
	case slices.ContainsFunc(nodes, func(n store.Node) bool { return hasReplica(c, n) }):
		return "First " + promotionAdvice(c) + ", and then restart or replace the node. A node that comes back empty as the primary would empty its replica."
	}
	return "Restart the node at the same address. It serves again by itself, even if it comes back empty."
}

// promotionAdvice returns a clause that tells an admin how to promote a replica by hand.
func promotionAdvice(c store.Cluster) string {
	switch {
	case c.Shape() == snapshot.KindCluster:
		return "promote its replica with CLUSTER FAILOVER TAKEOVER"
	case c.Sentinel != nil:
		return "bring the Sentinels back, and promote a replica with SENTINEL FAILOVER"
	}
	return "promote its replica with REPLICAOF NO ONE"
}

func earliest(nodes []store.Node) time.Time {
	return slices.MinFunc(nodes, func(a, b store.Node) int { return a.Since.Compare(b.Since) }).Since
}
