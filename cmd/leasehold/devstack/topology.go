package devstack

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/keyhash"
)

func (c *Cluster) formStandalone(ctx context.Context) error {
	primary := c.Primaries()[0]
	for _, replica := range c.Replicas(primary) {
		if err := replica.must(ctx, "REPLICAOF", c.options.hostname(), strconv.Itoa(primary.config.ports.client)); err != nil {
			return err
		}
	}
	if err := c.awaitReplicas(ctx); err != nil || !c.options.Sentinel {
		return err
	}
	return c.startSentinels(ctx)
}

func (c *Cluster) formCluster(ctx context.Context) error {
	if err := c.setPingInterval(ctx, 100); err != nil {
		return err
	}
	primaries, nodes := c.Primaries(), c.Nodes()
	for i, primary := range primaries {
		first, next := i*keyhash.Slots/len(primaries), (i+1)*keyhash.Slots/len(primaries)
		if err := primary.must(ctx, "CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(first), strconv.Itoa(next-1)); err != nil {
			return err
		}
	}
	for i, node := range nodes {
		// Distinct epochs and direct meetings save many rounds of gossip.
		if err := node.must(ctx, "CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(len(nodes)-i)); err != nil {
			return err
		}
		if err := meet(ctx, node, nodes[:i]); err != nil {
			return err
		}
	}
	for _, primary := range primaries {
		for _, replica := range c.Replicas(primary) {
			// This fails until the replica has heard from its primary.
			if err := await(ctx, replica.Name()+" to follow its primary", func(ctx context.Context) error {
				return replica.must(ctx, "CLUSTER", "REPLICATE", primary.ID)
			}); err != nil {
				return err
			}
		}
	}
	if err := c.awaitReplicas(ctx); err != nil {
		return err
	}
	if err := c.AwaitAgreement(ctx); err != nil {
		return err
	}
	return c.setPingInterval(ctx, 0)
}

// setPingInterval sets how often the nodes ping each other, where 0 is the default. A node learns another's slots only
// from that node itself, and by default they may not be in touch for half of cluster-node-timeout.
func (c *Cluster) setPingInterval(ctx context.Context, milliseconds int) error {
	if c.options.Redis { // Redis 7.0 lacks the setting.
		return nil
	}
	for _, node := range c.Nodes() {
		if err := node.must(ctx, "CONFIG", "SET", "cluster-ping-interval", strconv.Itoa(milliseconds)); err != nil {
			return err
		}
	}
	return nil
}

func meet(ctx context.Context, node *Node, others []*Node) error {
	for _, other := range others {
		ports := other.config.ports
		if err := node.must(ctx, "CLUSTER", "MEET", loopback, strconv.Itoa(ports.client), strconv.Itoa(ports.bus)); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) awaitReplicas(ctx context.Context) error {
	return await(ctx, "replicas to sync", func(ctx context.Context) error {
		for _, replica := range c.Nodes()[len(c.Primaries()):] {
			if err := replica.expect(ctx, "master_link_status:up", "INFO", "replication"); err != nil {
				return err
			}
		}
		return nil
	})
}

// AwaitAgreement waits until every running node of a cluster-mode deployment
// serves, and sees the same members, roles and slots. None may be paused.
func (c *Cluster) AwaitAgreement(ctx context.Context) error {
	return await(ctx, "the nodes of "+c.Name+" to agree", func(ctx context.Context) error {
		all := c.Nodes()
		var agreed []engine.Node
		for _, node := range running(all) {
			if err := node.expect(ctx, "cluster_state:ok", "CLUSTER", "INFO"); err != nil {
				return err
			}
			view, err := node.View(ctx)
			if err != nil {
				return err
			}
			if len(view) != len(all) {
				return fmt.Errorf("%s knows %d of %d nodes", node.Name(), len(view), len(all))
			}
			slices.SortFunc(view, func(a, b engine.Node) int { return strings.Compare(a.ID, b.ID) })
			if agreed != nil && !slices.EqualFunc(agreed, view, sameDuties) {
				return fmt.Errorf("%s sees %v, and another node %v", node.Name(), view, agreed)
			}
			agreed = view
		}
		return nil
	})
}

func sameDuties(a, b engine.Node) bool {
	return a.ID == b.ID && a.Primary == b.Primary && slices.Equal(a.Slots, b.Slots)
}

// Owner returns the primary of a slot, as the first running node sees it.
func (c *Cluster) Owner(ctx context.Context, slot int) (*Node, error) {
	nodes := c.Nodes()
	up := running(nodes)
	if len(up) == 0 {
		return nil, errors.New("no node of " + c.Name + " is running")
	}
	view, err := up[0].View(ctx)
	if err != nil {
		return nil, err
	}
	for _, member := range view {
		owns := slices.ContainsFunc(member.Slots, func(r engine.SlotRange) bool { return r.First <= slot && slot <= r.Last })
		if i := slices.IndexFunc(nodes, func(n *Node) bool { return n.ID == member.ID }); owns && i >= 0 {
			return nodes[i], nil
		}
	}
	return nil, fmt.Errorf("no node of %s owns slot %d", c.Name, slot)
}

func running(nodes []*Node) []*Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool { return !n.Running() })
}
