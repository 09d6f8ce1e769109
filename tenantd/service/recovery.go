package service

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/store"
)

// Outcome is what recovering a cluster does about one of its databases.
type Outcome string

// The outcomes. Only a database that is Kept is ever served or wiped again.
const (
	Kept      Outcome = "kept"
	Displaced Outcome = "displaced"
	Abandoned Outcome = "abandoned"
)

// displacedReason is shown to the team of a tenant that is Displaced.
const displacedReason = "the registry was restored from before this tenant was last moved or deleted, so its latest keys are out of reach; " +
	"an admin can resume or delete it"

// Recovery is how a stale registry is squared with a cluster.
type Recovery struct {
	Cluster   string              `json:"cluster"`
	Databases []RecoveredDatabase `json:"databases" nullable:"false" doc:"Those that the registry gives to tenants."`
	Unclaimed []int               `json:"unclaimed_databases" nullable:"false" doc:"Those that are in use, and that it gives to none. Their keys stay, and their users go."`
}

// RecoveredDatabase is a database that a stale registry gives to a tenant.
type RecoveredDatabase struct {
	Number  int     `json:"number"`
	Tenant  string  `json:"tenant"`
	Outcome Outcome `json:"outcome" enum:"kept,displaced,abandoned" doc:"kept: the nodes show that it is still the tenant's, which loses any migration that it leads. displaced: the tenant is suspended, and gets empty databases. abandoned: the tenant was leaving it or migrating to it, and gives it up."`
}

// verdict is the outcome for a tenant's database, with the tenant as it was.
type verdict struct {
	RecoveredDatabase
	tenant store.Tenant
}

// PlanRecovery returns what Recover would do now.
func (s *Service) PlanRecovery(ctx context.Context, name string) (Recovery, error) {
	cluster, evidence, err := s.gather(ctx, name)
	if err != nil {
		return Recovery{}, err
	}
	var verdicts []verdict
	_, err = s.Store.Read(ctx, func(r store.Reader) (err error) {
		verdicts, err = judge(ctx, r, cluster, evidence)
		return err
	})
	return presentRecovery(cluster, verdicts), err
}

// Recover takes from a stale cluster's tenants every database that its nodes do not
// show to be still theirs, and has tenantd look after it again. It wipes none of those.
func (s *Service) Recover(ctx context.Context, name string) (recovery Recovery, err error) {
	cluster, evidence, err := s.gather(ctx, name)
	if err != nil {
		return Recovery{}, err
	}
	version, err := s.Store.Write(ctx, func(tx store.Tx) error {
		if current, err := findStale(ctx, tx.Reader, name); err != nil {
			return err
		} else if current.ID != cluster.ID {
			return refuse(Conflict, "cluster %s was changed meanwhile; try again", name)
		}
		verdicts, err := judge(ctx, tx.Reader, cluster, evidence)
		for i := 0; i < len(verdicts) && err == nil; i++ {
			err = verdicts[i].enforce(ctx, tx, name)
		}
		if err != nil {
			return err
		}
		recovery = presentRecovery(cluster, verdicts)
		return cmp.Or(tx.Recover(ctx, cluster.ID, evidence.Mark),
			audit(ctx, tx, store.Change{Action: "cluster.recover", Subject: "cluster/" + name, After: recovery}))
	})
	if err == nil {
		_, err = s.settleCluster(ctx, name, version)
	}
	return recovery, err
}

func (s *Service) gather(ctx context.Context, name string) (store.Cluster, provision.Evidence, error) {
	cluster, err := findStale(ctx, s.Store.Reader, name)
	if err != nil {
		return cluster, provision.Evidence{}, err
	}
	evidence, err := s.Provisioner.Gather(ctx, cluster)
	if silent, ok := errors.AsType[*provision.SilentError](err); ok {
		err = refuse(Unavailable, "cluster %s cannot be recovered until all its primaries answer: %v", name, silent)
	}
	return cluster, evidence, err
}

func findStale(ctx context.Context, r store.Reader, name string) (store.Cluster, error) {
	cluster, err := find(ctx, "cluster", name, r.Cluster)
	if err == nil && !cluster.Stale {
		err = refuse(Conflict, "cluster %s has not seen a later registry than this one, so there is nothing to recover", name)
	}
	return cluster, err
}

// checkNoneStale refuses work that needs the nodes of clusters that tenantd is leaving alone.
func checkNoneStale(ctx context.Context, r store.Reader, clusters []string) error {
	stale, err := r.StaleClusters(ctx, clusters)
	if len(stale) > 0 {
		return refuse(Conflict, "%s", provision.StaleWarning(stale[0]))
	}
	return err
}

func judge(ctx context.Context, r store.Reader, cluster store.Cluster, evidence provision.Evidence) ([]verdict, error) {
	residents, err := r.Residents(ctx, cluster.ID)
	if err != nil {
		return nil, err
	}
	verdicts := make([]verdict, len(residents))
	for i, resident := range residents {
		tenant, err := r.TenantByID(ctx, resident.Tenant)
		if err != nil {
			return nil, err
		}
		outcome := Abandoned
		if evidence.Proves(resident) {
			outcome = Kept
		} else if resident.State != store.Deleting && tenant.Layout().Uses(cluster.Name) {
			outcome = Displaced
		}
		verdicts[i] = verdict{RecoveredDatabase{resident.Database, tenant.Name, outcome}, tenant}
	}
	return verdicts, nil
}

func (v verdict) enforce(ctx context.Context, tx store.Tx, cluster string) error {
	switch v.Outcome {
	case Kept:
		// Its migration may have ended since, and the other side have been put to another use.
		if v.tenant.Layout().Uses(cluster) {
			_, err := dropMigration(ctx, tx, v.tenant, func(store.Layout) bool { return true })
			return err
		}
	case Displaced:
		if err := tx.Displace(ctx, v.tenant, displacedReason); err != nil {
			return err
		}
		after, err := tx.TenantByID(ctx, v.tenant.ID)
		return cmp.Or(err, auditTenant(ctx, tx, after, "tenant.displace", presentTenant(v.tenant), presentTenant(after)))
	case Abandoned:
		return abandon(ctx, tx, v.tenant, cluster)
	}
	return nil
}

// abandon gives up a database that does not serve its tenant. If it is part of a
// migration's follower, the migration ends and the rest of the follower goes too.
func abandon(ctx context.Context, tx store.Tx, tenant store.Tenant, cluster string) error {
	if dropped, err := dropMigration(ctx, tx, tenant, func(follower store.Layout) bool { return follower.Uses(cluster) }); dropped || err != nil {
		return err
	}
	return tx.Abandon(ctx, tenant.ID, cluster)
}

// dropMigration ends a tenant's migration, if it has one whose follower is chosen, and gives that up unwiped.
func dropMigration(ctx context.Context, tx store.Tx, tenant store.Tenant, chosen func(follower store.Layout) bool) (dropped bool, err error) {
	active, err := tx.ActiveMigrations(ctx)
	for _, m := range active {
		leader, follower := m.Sides()
		if m.Tenant != tenant.ID || m.Phase.Ended() || !chosen(follower) {
			continue
		}
		before := m
		if m.Phase = store.Cancelled; before.Phase == store.Switched {
			m.Phase = store.Done
		}
		left := slices.DeleteFunc(append(follower.Partitions.Clusters(), follower.Home), leader.Uses)
		if err := cmp.Or(tx.EndMigration(ctx, m), tx.Abandon(ctx, tenant.ID, left...)); err != nil {
			return false, err
		}
		_, err := auditMigration(ctx, tx, "abandon", &before, m.ID)
		return true, err
	}
	return false, err
}

func presentRecovery(cluster store.Cluster, verdicts []verdict) Recovery {
	recovery := Recovery{Cluster: cluster.Name, Databases: make([]RecoveredDatabase, len(verdicts)), Unclaimed: append([]int{}, cluster.Observed.Foreign...)}
	for i, v := range verdicts {
		recovery.Databases[i] = v.RecoveredDatabase
	}
	return recovery
}
