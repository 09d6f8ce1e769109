package recovery

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/audit"
	"example.com/leasehold/tenantd/service/commit"
	"example.com/leasehold/tenantd/store"
)

// Service has the operations on a stale registry.
type Service struct {
	*commit.Writer
	Keyring     *provision.Keyring
	Provisioner *provision.Provisioner
}

// RegistryState says whether the registry is current, or may have lost writes. It checks no caller's role.
func (s *Service) RegistryState(ctx context.Context) (store.RegistryState, error) {
	return s.Store.RegistryState(ctx)
}

// Plan returns what Recover would do now.
func (s *Service) Plan(ctx context.Context) (api.Recovery, error) {
	plan, err := s.preview(ctx)
	return plan.Recovery, err
}

// Recover repeats the revocations and changes that a stale registry has lost, and takes from tenants every database that
// the evidence does not show to be still theirs. It wipes none. Gateways then follow the registry again.
func (s *Service) Recover(ctx context.Context) (api.Recovery, error) {
	plan, err := s.apply(ctx)
	return plan.Recovery, err
}

// PlanForCluster is Plan, with the outcome for each of a cluster's databases.
func (s *Service) PlanForCluster(ctx context.Context, name string) (api.ClusterRecovery, error) {
	return s.forCluster(ctx, name, s.preview)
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

// RecoverForCluster is Recover, with the outcome for each of a cluster's databases.
func (s *Service) RecoverForCluster(ctx context.Context, name string) (api.ClusterRecovery, error) {
	return s.forCluster(ctx, name, s.apply)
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
		return audit.Record(ctx, tx, store.Change{Action: api.Recover.Action, Subject: "registry", After: plan.Recovery})
	})
	if err != nil {
		return recoveryPlan{}, err
	}
	_, err = s.AwaitUsers(ctx, slices.Collect(maps.Keys(plan.databases)), version)
	s.Feed.AwaitGateways(ctx, version)
	return plan, err
}

// gatherEvidence reads the nodes of every cluster, and returns what they show by the cluster's id. It first gives gateways
// time to send their snapshots, which show more than nodes can.
func (s *Service) gatherEvidence(ctx context.Context) (map[int64]provision.Evidence, error) {
	if err := checkRecoverable(s.Store.AwaitRegistryState(ctx)); err != nil {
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
			found[i], err = s.Provisioner.GatherEvidence(ctx, cluster)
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

func checkRecoverable(state store.RegistryState, err error) error {
	if err == nil && !state.NeedsRecovery() {
		return refusal.Conflict.Errorf("no gateway or node has seen a later registry than this one, so there is nothing to recover")
	}
	return err
}
