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
type Fence struct{ posts []*post }

// post is a connection to one node, as the admin.
type post struct {
	peer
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
		posts, err := c.posts(ctx)
		f.posts, errs = append(f.posts, posts...), append(errs, err)
	}
	return f, cmp.Or(errs...)
}

func (c Cluster) posts(ctx context.Context) (posts []*post, err error) {
	members, err := c.members(ctx)
	for _, member := range members {
		// One that has failed serves nobody. Should it come back, it is as a replica,
		// and its keeper fences it.
		if !member.Failed || len(member.Slots) > 0 {
			posts = append(posts, &post{cluster: c, member: member})
		}
	}
	unreached := each(posts, func(p *post) (err error) {
		p.peer, err = dial(ctx, c.Admin, p.member.Addr)
		return err
	})
	posts = slices.DeleteFunc(posts, func(p *post) bool { return p.client == nil })
	if unreached != nil && !c.Slotted && len(posts) > 0 && posts[0].member.Primary {
		// Likewise for a node that is not among a standalone primary's replicas.
		if role, err := posts[0].array(ctx, "ROLE"); err == nil && len(role) == 3 && len(elements(role[2])) < len(posts) {
			unreached = nil
		}
	}
	if err = cmp.Or(err, unreached); err != nil {
		return posts, fmt.Errorf("a node of cluster %s cannot be fenced: %w", c.Name, err)
	}
	return posts, nil
}

// Close disconnects.
func (f *Fence) Close() {
	for _, p := range f.posts {
		p.close()
	}
}

// Raise gives the users rules, and unblocks their clients, which would otherwise wait
// where nothing more is written. Once it returns nil, none of their commands can run.
func (f *Fence) Raise(ctx context.Context, rules []string) error {
	return each(f.posts, func(p *post) error {
		var commands [][]string
		for _, user := range p.cluster.Users {
			commands = append(commands, append([]string{"ACL", "SETUSER", user}, rules...))
		}
		replies, err := p.all(ctx, append(commands, []string{"CLIENT", "LIST", "TYPE", "normal"})...)
		if err != nil {
			return err
		}
		commands = nil
		for client := range clientsIn(text(replies[len(replies)-1])) {
			if strings.Contains(client("flags"), "b") && slices.Contains(p.cluster.Users, client("user")) {
				commands = append(commands, []string{"CLIENT", "UNBLOCK", client("id"), "ERROR"})
			}
		}
		if _, err := p.all(ctx, commands...); err != nil {
			return err
		}
		return p.cluster.confirm(ctx, p.peer, p.member)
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
