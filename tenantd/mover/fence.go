package mover

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"example.com/leasehold/internal/engine"
)

// Fence holds an admin connection to every node of some clusters, so that a switch can stop a tenant's
// commands in one round trip. It includes the replicas, which serve reads and may be promoted.
type Fence struct{ nodes []*fenceNode }

// fenceNode is a connection to one node, as the admin.
type fenceNode struct {
	conn
	cluster Cluster
	member  engine.Node
}

// OpenFence connects to the nodes, and changes nothing. It always returns a fence, which the caller must
// Close. An error names a node that could serve the tenant and cannot be reached. The fence then covers only
// the other nodes.
func OpenFence(ctx context.Context, clusters []Cluster) (*Fence, error) {
	f := new(Fence)
	var errs []error
	for _, c := range clusters {
		nodes, err := c.dialForFence(ctx)
		f.nodes, errs = append(f.nodes, nodes...), append(errs, err)
	}
	return f, cmp.Or(errs...)
}

func (c Cluster) dialForFence(ctx context.Context) (dialForFence []*fenceNode, err error) {
	members, err := c.members(ctx)
	for _, member := range members {
		// A failed node without slots serves nobody. If it comes back, it does so as a replica, and package
		// provision fences the users there.
		if !member.Failed || len(member.Slots) > 0 {
			dialForFence = append(dialForFence, &fenceNode{cluster: c, member: member})
		}
	}
	unreached := inParallel(dialForFence, func(n *fenceNode) (err error) {
		n.conn, err = dial(ctx, c.Admin, n.member.Addr)
		return err
	})
	dialForFence = slices.DeleteFunc(dialForFence, func(n *fenceNode) bool { return n.client == nil })
	if unreached != nil && !c.ClusterMode && len(dialForFence) > 0 && dialForFence[0].member.Primary {
		// If the primary has no more replicas than were reached, the unreachable node is not one of them, and
		// serves nobody.
		if role, err := dialForFence[0].array(ctx, "ROLE"); err == nil && len(role) == 3 && len(elements(role[2])) < len(dialForFence) {
			unreached = nil
		}
	}
	if err = cmp.Or(err, unreached); err != nil {
		return dialForFence, fmt.Errorf("a node of cluster %s cannot be fenced: %w", c.Name, err)
	}
	return dialForFence, nil
}

// Close disconnects.
func (f *Fence) Close() {
	for _, p := range f.nodes {
		p.close()
	}
}

// Raise applies ACL rules, which must take away all access, to the tenant's users on every node. It also ends
// their blocked commands, which would otherwise wait on a side that gets no more writes. Once it returns nil,
// no command of those users can touch a key.
//
// There is no way to lower a fence. The tenant gets new users instead.
func (f *Fence) Raise(ctx context.Context, rules []string) error {
	return inParallel(f.nodes, func(n *fenceNode) error {
		var commands [][]string
		for _, user := range n.cluster.Users {
			commands = append(commands, append([]string{"ACL", "SETUSER", user}, rules...))
		}
		replies, err := n.doAll(ctx, append(commands, []string{"CLIENT", "LIST", "TYPE", "normal"})...)
		if err != nil {
			return err
		}
		commands = nil
		for client := range clientsIn(text(replies[len(replies)-1])) {
			if strings.Contains(client("flags"), "b") && slices.Contains(n.cluster.Users, client("user")) {
				commands = append(commands, []string{"CLIENT", "UNBLOCK", client("id"), "ERROR"})
			}
		}
		if _, err := n.doAll(ctx, commands...); err != nil {
			return err
		}
		return n.cluster.checkTopology(ctx, n.conn, n.member)
	})
}

// clientsIn yields, for each client in a reply to CLIENT LIST, a function that looks up its fields.
func clientsIn(list string) iter.Seq[func(field string) string] {
	return func(yield func(func(string) string) bool) {
		for line := range strings.Lines(strings.TrimPrefix(list, "txt:")) {
			line = " " + strings.TrimSpace(line)
			if !yield(func(field string) string {
				_, rest, _ := strings.Cut(line, " "+field+"=") // No value has a space.
				value, _, _ := strings.Cut(rest, " ")
				return value
			}) {
				return
			}
		}
	}
}
