package clusters

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/store"
	"example.com/leasehold/tenantd/survey"
)

// Survey connects to a cluster's nodes and Sentinels as its admin, and returns what they report. It changes nothing.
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

// inspect surveys the deployment at a cluster's addresses. It refuses a deployment that is unfit, or that is a standalone
// node registered under another name.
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
		// An admin who has to change the nodes anyway can follow the advice too. After a wrong password the advice would mislead.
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

// observationOf converts a survey's result to the form that the registry stores, with the primaries first.
func observationOf(cluster store.Cluster, d survey.Deployment) store.Observation {
	seen := store.Observation{
		Warnings: d.Warnings, Hostnames: cluster.Observed.Hostnames, ClusterMode: cluster.External() && d.Members[0].Kind == snapshot.KindCluster,
	}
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

// readdressLabels returns a cluster's labels, each with the address that its node has now.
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
