// Package recovery brings a registry that was restored from a backup in line with what gateways and nodes have seen since.
// The gateways of a pool, or the nodes of a cluster, that have seen a later registry are called a witness.
package recovery

import (
	"example.com/leasehold/tenantd/service/commit"

	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/audit"
	"example.com/leasehold/tenantd/store"
)

// Service has the operations on a stale registry.
type Service struct {
	*commit.Writer
	Keyring     *provision.Keyring
	Provisioner *provision.Provisioner
}

// Plan returns what Recover would do now.
func (s *Service) Plan(ctx context.Context) (api.Recovery, error) {
	plan, err := s.preview(ctx)
	return plan.Recovery, err
}

// Recover repeats the withdrawals and changes that a stale registry has lost, and takes from tenants
// every database that is not shown to be still theirs. It wipes none. Gateways then follow the registry again.
func (s *Service) Recover(ctx context.Context) (api.Recovery, error) {
	plan, err := s.apply(ctx)
	return plan.Recovery, err
}

// PlanForCluster is Plan, with the outcome for each of a cluster's databases.
func (s *Service) PlanForCluster(ctx context.Context, name string) (api.ClusterRecovery, error) {
	return s.forCluster(ctx, name, s.preview)
}

// RecoverForCluster is Recover, with the outcome for each of a cluster's databases.
func (s *Service) RecoverForCluster(ctx context.Context, name string) (api.ClusterRecovery, error) {
	return s.forCluster(ctx, name, s.apply)
}

func (s *Service) preview(ctx context.Context) (plan recoveryPlan, err error) {
	evidence, err := s.gatherEvidence(ctx)
	if err != nil {
		return plan, err
	}
	_, err = s.Store.Read(ctx, func(r store.Reader) (err error) {
		plan, _, err = s.planRecovery(ctx, r, evidence)
		return err
	})
	return plan, err
}

func (s *Service) apply(ctx context.Context) (plan recoveryPlan, err error) {
	evidence, err := s.gatherEvidence(ctx)
	if err != nil {
		return plan, err
	}
	version, err := s.Store.Write(ctx, func(tx store.Tx) (err error) {
		var newest int64
		if plan, newest, err = s.planRecovery(ctx, tx.Reader, evidence); err != nil {
			return err
		}
		if err := tx.Recover(ctx, newest); err != nil {
			return err
		}
		for _, work := range plan.work {
			if err := work(tx); err != nil {
				return err
			}
		}
		return audit.Record(ctx, tx, store.Change{Action: "registry.recover", Subject: "registry", After: plan.Recovery})
	})
	if err != nil {
		return recoveryPlan{}, err
	}
	_, err = s.AwaitUsers(ctx, slices.Collect(maps.Keys(plan.databases)), version)
	s.Feed.AwaitGateways(ctx, version)
	return plan, err
}

func (s *Service) forCluster(ctx context.Context, name string, operation func(context.Context) (recoveryPlan, error)) (api.ClusterRecovery, error) {
	cluster, err := access.Find(ctx, "cluster", name, s.Store.Cluster)
	if err != nil {
		return api.ClusterRecovery{}, err
	}
	plan, err := operation(ctx)
	databases := append([]api.RecoveredDatabase{}, plan.databases[name]...)
	unclaimed := slices.DeleteFunc(append([]int{}, cluster.Observed.Foreign...), func(number int) bool {
		return slices.ContainsFunc(databases, func(db api.RecoveredDatabase) bool { return db.Number == number && db.Outcome == api.DatabaseKept })
	})
	return api.ClusterRecovery{Recovery: plan.Recovery, Cluster: name, Databases: databases, Unclaimed: unclaimed}, err
}

func checkRecoverable(state store.Standing, err error) error {
	if err == nil && !state.NeedsRecovery() {
		return refusal.Conflict.Errorf("no gateway or node has seen a later registry than this one, so there is nothing to recover")
	}
	return err
}

// gatherEvidence reads the nodes of every cluster, by the cluster's id. It first gives gateways time to
// send what they have, since they can show more than nodes.
func (s *Service) gatherEvidence(ctx context.Context) (map[int64]provision.Evidence, error) {
	if err := checkRecoverable(s.Store.AwaitStanding(ctx)); err != nil {
		return nil, err
	}
	witnesses, errWitnesses := s.Store.Witnesses(ctx)
	clusters, err := s.Store.Clusters(ctx)
	if err := cmp.Or(errWitnesses, err); err != nil {
		return nil, err
	}
	if len(witnesses) > 0 {
		first := slices.MinFunc(witnesses, func(a, b store.Witness) int { return a.RecordedAt.Compare(b.RecordedAt) })
		select {
		case <-time.After(min(store.WitnessWait, store.WitnessWait-time.Since(first.RecordedAt))):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	found := make([]provision.Evidence, len(clusters))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, cluster := range clusters {
		group.Go(func() (err error) {
			found[i], err = s.Provisioner.Gather(ctx, cluster)
			return err
		})
	}
	err = group.Wait()
	evidence := map[int64]provision.Evidence{}
	for i, cluster := range clusters {
		evidence[cluster.ID] = found[i]
	}
	return evidence, err
}

// planRecovery also returns the newest mark that any witness has seen.
func (s *Service) planRecovery(ctx context.Context, r store.Reader, evidence map[int64]provision.Evidence) (p recoveryPlan, newest int64, err error) {
	p.Recovery = api.Recovery{Witnesses: []api.RecoveryWitness{}, Silent: []string{}, Steps: []api.RecoveryStep{}}
	p.databases = map[string][]api.RecoveredDatabase{}
	witnesses, err := r.Witnesses(ctx)
	if err := cmp.Or(err, checkRecoverable(r.Standing(ctx))); err != nil {
		return p, 0, err
	}
	for _, nodes := range evidence {
		witnesses = append(witnesses, nodes.Witnesses...)
		p.Silent = append(p.Silent, nodes.Silent...)
	}
	slices.Sort(p.Silent)
	slices.SortStableFunc(witnesses, func(a, b store.Witness) int { return cmp.Compare(b.Mark, a.Mark) })
	p.served = map[snapshot.TenantID]servedTenant{}
	for _, w := range witnesses {
		if newest = max(newest, w.Mark); !slices.ContainsFunc(p.Witnesses, func(listed api.RecoveryWitness) bool { return listed.Source == w.Source }) {
			p.Witnesses = append(p.Witnesses, api.RecoveryWitness{Source: w.Source, SeenAt: time.UnixMilli(w.Mark).UTC()})
		}
		for _, tenant := range w.Tenants {
			if p.served[tenant.ID].mark == 0 {
				p.served[tenant.ID] = servedTenant{tenant, w.Mark}
			}
		}
	}
	if p.lost, err = r.LostChanges(ctx, witnesses); err != nil {
		return p, 0, err
	}
	tenants, err := allTenants(ctx, r)
	byID := make(map[snapshot.TenantID]store.Tenant, len(tenants))
	for i := 0; i < len(tenants) && err == nil; i++ {
		if byID[tenants[i].ID] = tenants[i]; tenants[i].State != api.TenantDeleting {
			err = cmp.Or(p.planCredentials(ctx, r, tenants[i]), p.planSettings(ctx, r, tenants[i]))
		}
	}
	if err == nil {
		err = cmp.Or(p.planJournaledObjects(ctx, r), s.planDatabases(ctx, r, &p, byID, evidence))
	}
	p.planUnknownTenants(byID)
	return p, newest, err
}

func allTenants(ctx context.Context, r store.Reader) (all []store.Tenant, err error) {
	for page := (store.Page{Limit: api.MaxPageSize}); ; page.After = all[len(all)-1].Name {
		some, err := r.TenantPage(ctx, store.TenantFilter{Scope: store.Scope{All: true}}, page)
		if all = append(all, some...); err != nil || len(some) < page.Limit {
			return all, err
		}
	}
}

// Standing says whether the registry can be acted on. It asks nobody's permission.
func (s *Service) RegistryState(ctx context.Context) (store.Standing, error) {
	return s.Store.Standing(ctx)
}
