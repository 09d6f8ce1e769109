package clusters

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/store"
	"example.com/leasehold/tenantd/survey"
)

// inspect surveys the deployment that a cluster's addresses lead to, and
// refuses one that is unfit or registered under another name.
func (s *Service) inspect(ctx context.Context, cluster store.Cluster) (survey.Deployment, error) {
	d, err := s.Survey(ctx, cluster)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return d, err
	}
	if len(d.Problems) > 0 {
		var problems []refusal.FieldError
		for _, problem := range d.Problems {
			problems = append(problems, refusal.FieldError{Field: problem.Field, Message: problem.Text})
		}
		// Whoever has to change the nodes anyway can follow the advice too. For a wrong password it would mislead.
		if slices.ContainsFunc(problems, func(f refusal.FieldError) bool { return f.Field == "addrs" }) {
			for _, warning := range slices.Concat(d.Warnings, d.Advisories) {
				problems = append(problems, refusal.FieldError{Field: "addrs", Message: warning + " (advised, not required)"})
			}
		}
		purpose, all := "share", make([]string, len(problems))
		if cluster.External() {
			purpose = "import from"
		}
		for i, problem := range problems {
			all[i] = problem.Message
		}
		refused := refusal.Invalid.Errorf("cluster %s is unfit to %s: %s", cluster.Name, purpose, strings.Join(all, ". "))
		refused.Fields = problems
		return d, refused
	}
	if d.Members[0].Kind == snapshot.KindStandalone {
		err = s.checkRunIDs(ctx, cluster, d)
	}
	return d, err
}

func (s *Service) Survey(ctx context.Context, cluster store.Cluster) (survey.Deployment, error) {
	admin, err := s.Keyring.Admin(cluster)
	if err != nil {
		return survey.Deployment{}, err
	}
	if cluster.Sentinel == nil {
		return survey.Inspect(ctx, admin, cluster.Kind, cluster.Addrs), nil
	}
	sentinelAdmin, err := s.Keyring.SentinelAdmin(cluster)
	if err != nil {
		return survey.Deployment{}, err
	}
	return survey.InspectMonitored(ctx, admin, sentinelAdmin, cluster.Sentinel.Name, cluster.Addrs), nil
}

// observationOf returns what a survey saw, primaries first.
func observationOf(cluster store.Cluster, d survey.Deployment) store.Observation {
	seen := store.Observation{Warnings: d.Warnings, Hostnames: cluster.Observed.Hostnames, ClusterMode: cluster.External() && d.Members[0].Kind == snapshot.KindCluster}
	seen.NodeMemory, seen.Databases = survey.Limits(d.Nodes())
	var primaries, others []store.Node
	for _, m := range d.Members {
		node := store.Node{ID: m.ID, Addr: m.Announced, Primary: m.Serving}
		if node.Primary {
			primaries = append(primaries, node)
		} else {
			others = append(others, node)
		}
	}
	seen.Nodes = slices.Concat(primaries, others)
	for _, sentinel := range d.Sentinels {
		seen.Sentinels = append(seen.Sentinels, store.Node{ID: sentinel.RunID, Addr: sentinel.Addr})
	}
	return seen
}

// readdressLabels returns a cluster's labels, each with the address that its node now has.
func readdressLabels(c store.Cluster, now store.Observation) []store.Label {
	labels := slices.Clone(c.Labels)
	for i, label := range labels {
		for _, was := range c.Observed.Nodes {
			at := slices.IndexFunc(now.Nodes, func(n store.Node) bool { return n.ID == was.ID })
			if was.Addr == label.Addr && at >= 0 {
				labels[i].Addr = now.Nodes[at].Addr
			}
		}
	}
	return labels
}

// overlaps reports whether a deployment has a node that a cluster is known to have.
func overlaps(c store.Cluster, d survey.Deployment, same func(store.Node, survey.Member) bool) bool {
	return slices.ContainsFunc(c.Observed.Nodes, func(n store.Node) bool {
		return slices.ContainsFunc(d.Members, func(m survey.Member) bool { return same(n, m) })
	})
}

func sameID(n store.Node, m survey.Member) bool { return n.ID == m.ID }

func sameIDOrAddr(n store.Node, m survey.Member) bool {
	return sameID(n, m) || n.Addr == m.Addr || n.Addr == m.Announced
}

func alreadyRegistered(name string) error {
	return refusal.Conflict.FieldErrorf("addrs", "this deployment is already registered as cluster %s", name)
}

// checkDistinct compares a deployment with what the registry has on record.
func checkDistinct(ctx context.Context, r store.Reader, cluster store.Cluster, d survey.Deployment) error {
	others, err := r.Clusters(ctx)
	for _, other := range others {
		if other.ID != cluster.ID && overlaps(other, d, sameIDOrAddr) {
			return alreadyRegistered(other.Name)
		}
	}
	return err
}

// checkRunIDs asks the registered standalone nodes who they are now. Such a
// node has no id that outlasts a restart, so the record may be out of date.
func (s *Service) checkRunIDs(ctx context.Context, cluster store.Cluster, d survey.Deployment) error {
	others, err := s.Store.Clusters(ctx)
	if err != nil {
		return err
	}
	type owner struct {
		name  string
		admin engine.Access
	}
	var (
		addrs  []string
		owners []owner
	)
	for _, other := range others {
		if other.ID == cluster.ID || other.Shape() != snapshot.KindStandalone {
			continue
		}
		admin, err := s.Keyring.Admin(other)
		if err != nil {
			return err
		}
		for _, addr := range other.Observed.Addrs() {
			addrs, owners = append(addrs, addr), append(owners, owner{name: other.Name, admin: admin})
		}
	}
	clashes := make([]error, len(addrs))
	survey.Each(addrs, func(i int, addr string) {
		// A node that does not answer is not one of those that just did.
		_ = survey.Visit(ctx, owners[i].admin, addr, func(ctx context.Context, client valkey.Client) error {
			node, err := survey.Read(ctx, client, addr)
			if err == nil && slices.ContainsFunc(d.Members, func(m survey.Member) bool { return m.RunID == node.RunID }) {
				clashes[i] = alreadyRegistered(owners[i].name)
			}
			return err
		})
	})
	return cmp.Or(clashes...)
}

// checkSameDeployment keeps a cluster from being pointed at a stranger's data, which its
// tenants could then read, and which deleting them would wipe.
func (s *Service) checkSameDeployment(ctx context.Context, tx store.Tx, cluster store.Cluster, d survey.Deployment) error {
	gateway := s.Keyring.Gateway(cluster).Name
	if overlaps(cluster, d, sameID) || slices.ContainsFunc(d.Members, func(m survey.Member) bool { return slices.Contains(m.Users, gateway) }) {
		return nil
	}
	loads, err := tx.Loads(ctx)
	for _, m := range d.Members {
		for _, number := range m.Occupied {
			if slices.Contains(loads[cluster.ID].Databases, number) || slices.Contains(loads[cluster.ID].Extra, number) {
				return refusal.Conflict.FieldErrorf("addrs", "%s is not known as a node of cluster %s, and holds keys in database %d, which is a tenant's", m.Addr, cluster.Name, number)
			}
		}
	}
	return err
}
