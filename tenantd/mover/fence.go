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

// Fence takes a tenant's users out of service on every node of some clusters.
type Fence struct{ nodes []*fenceNode }

// fenceNode is a connection to one node, as the admin.
type fenceNode struct {
	conn
	cluster Cluster
	member  engine.Node
}

// OpenFence connects to the nodes, and returns a fence that the caller must Close.
// The error names one that could serve the tenant and cannot be reached, in which
// case the fence has only the others.
func OpenFence(ctx context.Context, clusters []Cluster) (*Fence, error) {
	f := new(Fence)
	var errs []error
	for _, c := range clusters {
		posts, err := c.dialForFence(ctx)
		f.nodes, errs = append(f.nodes, posts...), append(errs, err)
	}
	return f, cmp.Or(errs...)
}

func (c Cluster) dialForFence(ctx context.Context) (dialForFence []*fenceNode, err error) {
	members, err := c.members(ctx)
	for _, member := range members {
		// One that has failed serves nobody. Should it come back, it is as a replica,
		// and its reconciler fences it.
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
		// Likewise for a node that is not among a standalone primary's replicas.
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

// Raise gives the users rules, and unblocks their clients, which would otherwise wait
// where nothing more is written. Once it returns nil, none of their commands can run.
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

// clientsIn yields the fields of each client in an answer to CLIENT LIST.
func clientsIn(list string) iter.Seq[func(field string) string] {
	return func(yield func(func(string) string) bool) {
		for line := range strings.Lines(strings.TrimPrefix(list, "txt:")) {
			line = " " + strings.TrimSpace(line)
			if !yield(func(field string) string {
				_, rest, _ := strings.Cut(line, " "+field+"=") // no value has a space
				value, _, _ := strings.Cut(rest, " ")
				return value
			}) {
				return
			}
		}
	}
}
