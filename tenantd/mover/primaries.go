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

// ReadPrimaries takes a reading of each of a cluster's primaries, for package loss. It fails unless all of
// them serve.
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
	if err := inParallel(nodes, func(p *primary) (err error) {
		if p.admin, err = dial(ctx, c.Admin, p.member.Addr); err != nil {
			return err
		}
		defer p.admin.close()
		return cmp.Or(p.checkServing(ctx), p.checkNoLoss(ctx))
	}); err != nil {
		return nil, fmt.Errorf("cluster %s: %w", c.Name, err)
	}
	return lastReadings(nodes), nil
}

// StillRuns reports whether a former primary still answers as the same process. If so, it moved its slots
// away, and did not die with them.
func StillRuns(ctx context.Context, c Cluster, was loss.Primary) bool {
	if !c.ClusterMode {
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
	return err == nil && is.RunID == was.RunID
}

// checkServing fails for a node that answers INFO, but would refuse the tenant's commands.
func (p *primary) checkServing(ctx context.Context) error {
	replies, err := p.admin.doAll(ctx, []string{"PING"}, []string{"ROLE"})
	if err != nil {
		return err
	}
	if role := elements(replies[1]); len(role) == 0 || text(role[0]) != "master" {
		return fmt.Errorf("node %s is no longer a primary", p.member.Addr)
	}
	if !p.cluster.ClusterMode {
		return nil
	}
	info, err := p.admin.text(ctx, "CLUSTER", "INFO")
	if err == nil && !strings.Contains(info, "cluster_state:ok") {
		err = fmt.Errorf("node %s says that the cluster is down", p.member.Addr)
	}
	return err
}

// checkNoLoss takes a new reading of the node, and returns a *loss.Error if it may have lost keys since the
// last one. The last reading is then kept, so that every later call fails too. It also fails if keys have
// appeared in an adopted database that the mover does not copy yet.
func (p *primary) checkNoLoss(ctx context.Context) error {
	p.readingMu.Lock()
	defer p.readingMu.Unlock()
	info, err := p.admin.text(ctx, loss.InfoCommand()...)
	if err != nil {
		return err
	}
	now := loss.Primary{Cluster: p.cluster.Name, Addr: p.member.Addr, ID: identity(p.member)}
	others := now.ReadInfo(info, p.cluster.Databases)
	if before := p.lastReading.Load(); before != nil {
		if err := loss.Detect([]loss.Primary{*before}, []loss.Primary{now}, func(loss.Primary) bool { return false }); err != nil {
			return err
		}
	}
	p.lastReading.Store(&now)
	if p.cluster.AllDatabases && len(others) > 0 {
		return fmt.Errorf("database %d of node %s has keys, and the tenant has yet to be given it on both sides", others[0], p.member.Addr)
	}
	return nil
}

func identity(member engine.Node) string { return cmp.Or(member.ID, member.Addr) }

// Primaries returns the last readings of one cluster's primaries.
func (m *Mover) Primaries(cluster string) []loss.Primary {
	return lastReadings(m.clusters[cluster].primaries)
}

func lastReadings(nodes []*primary) []loss.Primary {
	primaries := make([]loss.Primary, len(nodes))
	for i, n := range nodes {
		primaries[i] = *n.lastReading.Load()
	}
	slices.SortFunc(primaries, func(a, b loss.Primary) int { return cmp.Compare(a.ID, b.ID) })
	return primaries
}
