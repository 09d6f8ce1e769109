package clusters

import (
	"cmp"
	"context"
	"slices"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/store"
	"example.com/leasehold/tenantd/survey"
)

// checkDistinct refuses a deployment that shares a node with another registered cluster.
func checkDistinct(ctx context.Context, r store.Reader, cluster store.Cluster, d survey.Deployment) error {
	others, err := r.Clusters(ctx)
	for _, other := range others {
		if other.ID != cluster.ID && overlaps(other, d, sameIDOrAddr) {
			return alreadyRegistered(other.Name)
		}
	}
	return err
}

func sameIDOrAddr(n store.Node, m survey.Member) bool {
	return sameID(n, m) || n.Addr == m.Addr || n.Addr == m.Announced
}

// checkRunIDs refuses a deployment that has a node of another standalone cluster. It asks those clusters' nodes for their
// run ids, because a standalone node gets a new id at each restart and the registry's may be out of date.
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
		// The error is ignored: a node that does not answer cannot be one of those that have just answered the survey.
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

func alreadyRegistered(name string) error {
	return refusal.Conflict.FieldErrorf("addrs", "this deployment is already registered as cluster %s", name)
}

// checkSameDeployment refuses new addresses that lead to somebody else's keys in a tenant's database. The tenant could
// otherwise read those keys, and deleting the tenant would wipe them.
func (s *Service) checkSameDeployment(ctx context.Context, tx store.Tx, cluster store.Cluster, d survey.Deployment) error {
	gateway := s.Keyring.Gateway(cluster).Name
	if overlaps(cluster, d, sameID) || slices.ContainsFunc(d.Members, func(m survey.Member) bool { return slices.Contains(m.Users, gateway) }) {
		return nil
	}
	loads, err := tx.Loads(ctx)
	for _, m := range d.Members {
		for _, number := range m.Occupied {
			if slices.Contains(loads[cluster.ID].Databases, number) || slices.Contains(loads[cluster.ID].Extra, number) {
				return refusal.Conflict.FieldErrorf("addrs", "%s is not known as a node of cluster %s, and holds keys in database %d, which is a tenant's",
					m.Addr, cluster.Name, number)
			}
		}
	}
	return err
}

// overlaps reports whether a deployment has a node that a cluster is known to have.
func overlaps(c store.Cluster, d survey.Deployment, same func(store.Node, survey.Member) bool) bool {
	return slices.ContainsFunc(c.Observed.Nodes, func(n store.Node) bool {
		return slices.ContainsFunc(d.Members, func(m survey.Member) bool { return same(n, m) })
	})
}

func sameID(n store.Node, m survey.Member) bool { return n.ID == m.ID }
