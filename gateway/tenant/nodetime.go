package tenant

import (
	"cmp"
	"slices"
	"time"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/nodetime"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
)

// maxRunaways is the most runaway scripts and commands that wait to be reported.
const maxRunaways = 16

func (t *Tenant) newNodeTime(tenantLedger *ledger.Ledger) *nodetime.Account {
	return nodetime.New(nodetime.Options{
		Quota: t.Shares, Ledger: tenantLedger, Stalled: t.recordStall, Cleared: t.Scripts.Unban, BansDue: t.Scripts.ExpireBans,
		Limit: func() time.Duration { return t.Config().Policy.MaxCommand() },
		Charged: func(took time.Duration, ops int) {
			t.Metrics.NodeTime.Add(int64(took))
			t.Metrics.Operations.Add(int64(ops))
		},
	})
}

// nodeTimes returns the tenant's time on the nodes that got most of it since the last call.
func (t *Tenant) nodeTimes() (nodes []usage.NodeTime) {
	for node, took := range t.NodeTime.Report() {
		if took >= time.Microsecond {
			nodes = append(nodes, usage.NodeTime{Cluster: node.Cluster, Node: node.Addr, Micros: took.Microseconds()})
		}
	}
	slices.SortFunc(nodes, func(a, b usage.NodeTime) int { return cmp.Compare(b.Micros, a.Micros) })
	return nodes[:min(len(nodes), usage.MaxNodes)]
}

// banRunaway bans the scripts of a job that a node was told to kill.
func (t *Tenant) banRunaway(r backend.Runaway) {
	shas := slices.Compact(slices.Sorted(slices.Values(r.Scripts)))
	t.log.Warn("a script stalled a node", "tenant", t.Config().Name, "cluster", r.Cluster, "node", r.Node, "sha", shas[0], "killed", r.Killed)
	for _, sha := range shas[:min(len(shas), maxRunaways)] {
		t.Scripts.Ban(sha)
		t.reporting.add(usage.Runaway{SHA: sha, Cluster: r.Cluster, Node: r.Node, Killed: r.Killed, At: time.Now()})
	}
}

// recordStall records a script or a command after which its node has answered nobody. A script is also banned.
func (t *Tenant) recordStall(s nodetime.Stall) {
	t.log.Warn("a node fell silent under a script or a slow command",
		"tenant", t.Config().Name, "cluster", s.Node.Cluster, "node", s.Node.Addr, "sha", s.ID, "command", s.Command)
	if s.Command == "" && !s.Over {
		t.Scripts.Ban(s.ID)
	}
	t.reporting.add(usage.Runaway{SHA: s.ID, Command: s.Command, Cluster: s.Node.Cluster, Node: s.Node.Addr, Silent: true, At: time.Now()})
}

func (n *usageState) add(r usage.Runaway) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.runaways) < maxRunaways {
		n.runaways = append(n.runaways, r)
	}
}

// markShared tells each cluster whether more than one tenant has keys on it.
func markShared(clusters map[string]*backend.Cluster, tenants []snapshot.Tenant) {
	first, shared := make(map[string]snapshot.TenantID), make(map[string]bool)
	for i := range tenants {
		t := &tenants[i]
		for _, db := range t.Placement.Databases {
			id, seen := first[db.Cluster]
			first[db.Cluster], shared[db.Cluster] = t.ID, shared[db.Cluster] || seen && id != t.ID
		}
	}
	for name, cluster := range clusters {
		cluster.SetShared(shared[name])
	}
}
