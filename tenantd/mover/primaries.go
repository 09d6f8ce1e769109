package mover

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/tenantd/loss"
	"example.com/leasehold/tenantd/survey"
)

// ReadPrimaries asks each of a cluster's primaries about itself. It fails unless all
// of them serve.
func ReadPrimaries(ctx context.Context, c Cluster) ([]loss.Primary, error) {
	members, err := c.members(ctx)
	if err != nil {
		return nil, err
	}
	var nodes []*primary
	for _, member := range members {
		if len(member.Slots) > 0 {
			nodes = append(nodes, &primary{cluster: &cluster{Cluster: c}, member: member})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, survey.Timeout)
	defer cancel()
	if err := each(nodes, func(n *primary) (err error) {
		if n.admin, err = dial(ctx, c.Admin, n.member.Addr); err != nil {
			return err
		}
		defer n.admin.close()
		return cmp.Or(n.confirmServing(ctx), n.confirmKeys(ctx))
	}); err != nil {
		return nil, fmt.Errorf("cluster %s: %w", c.Name, err)
	}
	return lastSeen(nodes), nil
}

// StillRuns reports whether a node that had some of a cluster's slots answers as the same process.
func StillRuns(ctx context.Context, c Cluster, was loss.Primary) bool {
	if !c.Slotted {
		return false // Only a failover takes a standalone primary's keys elsewhere.
	}
	ctx, cancel := context.WithTimeout(ctx, survey.Timeout)
	defer cancel()
	admin, err := dial(ctx, c.Admin, was.Addr)
	if err != nil {
		return false
	}
	defer admin.close()
	info, err := admin.text(ctx, loss.InfoCommand()...)
	var is loss.Primary
	is.ReadInfo(info, nil)
	return err == nil && is.Run == was.Run
}

// confirmServing fails for a node that answers INFO, but would refuse the tenant's commands.
func (n *primary) confirmServing(ctx context.Context) error {
	replies, err := n.admin.all(ctx, []string{"PING"}, []string{"ROLE"})
	if err != nil {
		return err
	}
	if role := elements(replies[1]); len(role) == 0 || text(role[0]) != "master" {
		return fmt.Errorf("node %s is no longer a primary", n.member.Addr)
	}
	if !n.cluster.Slotted {
		return nil
	}
	info, err := n.admin.text(ctx, "CLUSTER", "INFO")
	if err == nil && !strings.Contains(info, "cluster_state:ok") {
		err = fmt.Errorf("node %s says that the cluster is down", n.member.Addr)
	}
	return err
}

// confirmKeys reads the node again, and returns a *loss.Error if it has lost keys since
// the last reading. That reading then stays, so that every later call fails too.
func (n *primary) confirmKeys(ctx context.Context) error {
	n.seeing.Lock()
	defer n.seeing.Unlock()
	info, err := n.admin.text(ctx, loss.InfoCommand()...)
	if err != nil {
		return err
	}
	now := loss.Primary{Cluster: n.cluster.Name, Addr: n.member.Addr, ID: identity(n.member)}
	others := now.ReadInfo(info, n.cluster.Databases)
	if before := n.seen.Load(); before != nil {
		if err := loss.Between([]loss.Primary{*before}, []loss.Primary{now}, func(loss.Primary) bool { return false }); err != nil {
			return err
		}
	}
	n.seen.Store(&now)
	if n.cluster.Whole && len(others) > 0 {
		return fmt.Errorf("database %d of node %s has keys, and the tenant has yet to be given it on both sides", others[0], n.member.Addr)
	}
	return nil
}

func identity(member engine.Node) string { return cmp.Or(member.ID, member.Addr) }

// Primaries returns the last readings of one cluster's primaries.
func (m *Mover) Primaries(cluster string) []loss.Primary {
	return lastSeen(m.clusters[cluster].primaries)
}

func lastSeen(nodes []*primary) []loss.Primary {
	primaries := make([]loss.Primary, len(nodes))
	for i, n := range nodes {
		primaries[i] = *n.seen.Load()
	}
	slices.SortFunc(primaries, func(a, b loss.Primary) int { return cmp.Compare(a.ID, b.ID) })
	return primaries
}
