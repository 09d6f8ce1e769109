package survey

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/valkey-io/valkey-go"
	"golang.org/x/sync/errgroup"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
)

const (
	// MaxNodes is the largest deployment accepted. Gossip gets costly above it.
	MaxNodes = 400
	// Timeout bounds one conversation with a node.
	Timeout = 2 * time.Second

	parallelVisits = 64
)

// Member is a node, and its part in a deployment.
type Member struct {
	Node
	// ID is the node's id in cluster mode, and otherwise its RunID.
	ID string
	// Announced is the address by which the deployment knows the node.
	Announced string
	// Serving is set for a primary that holds a share of the keys.
	Serving bool
	// Users names the node's ACL users.
	Users []string

	view []engine.Node
}

// Deployment is the result of a survey. It is fit to share if it has no problems.
type Deployment struct {
	Members   []Member
	Sentinels []Sentinel
	Problems  []Problem
	Warnings  []string
	// Advisories name versions with known faults. Unlike Warnings they are only shown to whoever asked for
	// the survey, and are not stored with the cluster.
	Advisories []string
}

// Nodes returns what each member says about itself.
func (d Deployment) Nodes() []Node {
	nodes := make([]Node, len(d.Members))
	for i, member := range d.Members {
		nodes[i] = member.Node
	}
	return nodes
}

// Inspect finds every node of the deployment that addrs belong to, and reports everything that makes it
// unfit. An external deployment may be standalone or in cluster mode.
func Inspect(ctx context.Context, access engine.Access, kind snapshot.Kind, addrs []string) Deployment {
	external := kind == snapshot.KindExternal
	var (
		d                              Deployment
		problems, warnings, advisories Findings
		asked                          = map[string]bool{}
	)
	for len(addrs) > 0 && len(d.Problems) == 0 {
		addrs = slices.DeleteFunc(slices.Clone(addrs), func(addr string) bool {
			seen := asked[addr]
			asked[addr] = true
			return seen
		})
		visits := make([]inspection, len(addrs))
		Each(addrs, func(i int, addr string) { visits[i] = inspectNode(ctx, access, addr, external) })

		var next []string
		for i, v := range visits {
			if v.failure == nil && kind == snapshot.KindExternal {
				kind = v.Kind
			}
			switch {
			case v.failure != nil:
				problems.record(addrs[i], *v.failure)
			case v.Kind != kind:
				problems.record(v.Addr, Problem{"kind", fmt.Sprintf("the node is of kind %s, not %s; change kind, or the node's cluster-enabled", v.Kind, kind)})
			case len(v.view) > MaxNodes || len(d.Members) > MaxNodes:
				d.Problems = []Problem{addrsProblem("the deployment has more than %d nodes; split it into several clusters", MaxNodes)}
			case !slices.ContainsFunc(d.Members, func(m Member) bool { return m.RunID == v.RunID }):
				for _, problem := range v.problems {
					problems.record(v.Addr, problem)
				}
				d.Members = append(d.Members, v.Member)
				next = append(next, v.neighbours()...)
			}
		}
		addrs = next
	}
	// An external cluster has only one tenant, so its settings and versions are left to its owner.
	if !external {
		CheckSettings(d.Nodes(), &problems, &warnings)
		for _, m := range d.Members {
			adviseUpgrade(m.Addr, m.Version, &advisories)
		}
	}
	if len(d.Members) > 0 && len(d.Problems) == 0 {
		d.Problems = checkShape(kind, d.Members)
	}
	d.Problems = append(d.Problems, problems.problems()...)
	d.Warnings, d.Advisories = warnings.List(), advisories.List()
	return d
}

// Each calls visit for every address, many at a time, and waits for them all.
func Each(addrs []string, visit func(i int, addr string)) {
	var group errgroup.Group
	group.SetLimit(parallelVisits)
	for i, addr := range addrs {
		group.Go(func() error { visit(i, addr); return nil })
	}
	_ = group.Wait() // visits return no error
}

// Visit runs talk on a new connection to a node, within Timeout.
func Visit(ctx context.Context, access engine.Access, addr string, talk func(context.Context, valkey.Client) error) error {
	client, err := Dial(ctx, access, addr)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	return talk(ctx, client)
}

// Dial is access.Dial, but returns as soon as ctx ends. The attempt itself
// then runs on until engine.DialTimeout at most.
func Dial(ctx context.Context, access engine.Access, addr string) (valkey.Client, error) {
	type result struct {
		client valkey.Client
		err    error
	}
	done := make(chan result)
	go func() {
		client, err := access.Dial(addr)
		select {
		case done <- result{client, err}:
		case <-ctx.Done():
			if err == nil {
				client.Close()
			}
		}
	}()
	select {
	case r := <-done:
		return r.client, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func checkShape(kind snapshot.Kind, members []Member) (problems []Problem) {
	if kind == snapshot.KindStandalone {
		var primaries []string
		for _, m := range members {
			if m.Primary {
				primaries = append(primaries, m.Addr)
			}
		}
		if len(primaries) != 1 {
			problems = append(problems, addrsProblem("a standalone cluster has one primary, and %d were found %v", len(primaries), primaries))
		}
		return problems
	}
	view := members[0].view
	if covered := Coverage(view); covered != keyhash.Slots {
		problems = append(problems, addrsProblem("only %d of %d slots are covered; assign the rest, as with valkey-cli --cluster fix", covered, keyhash.Slots))
	}
	for _, m := range members {
		if !slices.ContainsFunc(view, func(n engine.Node) bool { return n.ID == m.ID }) {
			return append(problems, addrsProblem("%s and %s are not in the same cluster; register each cluster by itself", members[0].Addr, m.Addr))
		}
	}
	return problems
}

// Coverage counts the slots that have an owner in a view of a cluster.
func Coverage(view []engine.Node) (slots int) {
	for _, node := range view {
		for _, r := range node.Slots {
			slots += r.Last - r.First + 1
		}
	}
	return slots
}
