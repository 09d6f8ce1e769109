package service

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/provision"
	"example.com/leasehold/tenantd/store"
)

// RecoveryAction is what recovery does about one thing.
type RecoveryAction string

// The actions. RecoveryStep says what each means.
const (
	ActionRevoke   RecoveryAction = "revoke"
	ActionRestore  RecoveryAction = "restore"
	ActionSuspend  RecoveryAction = "suspend"
	ActionDisplace RecoveryAction = "displace"
	ActionAbandon  RecoveryAction = "abandon"
	ActionDrop     RecoveryAction = "drop"
	ActionReview   RecoveryAction = "review"
)

// Outcome is what recovery does about a database.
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

// Recovery is how a stale registry is squared with what gateways and nodes have seen.
type Recovery struct {
	Witnesses []RecoveryWitness `json:"witnesses" nullable:"false" doc:"Those that have seen writes which the registry lacks, the newest first."`
	Silent    []string          `json:"silent_nodes" nullable:"false" doc:"Nodes that could not be asked, and may know more."`
	Steps     []RecoveryStep    `json:"steps" nullable:"false" doc:"Whatever they do not name stays as it is."`

	// databases has the outcome for each, by cluster.
	databases map[string][]RecoveredDatabase
}

// RecoveryWitness is a pool's gateways or a cluster's nodes.
type RecoveryWitness struct {
	Source string    `json:"source" doc:"pool NAME or cluster NAME."`
	SeenAt time.Time `json:"seen_at" doc:"When the last write that they have seen was made."`
}

// RecoveryStep is one thing that recovery does.
type RecoveryStep struct {
	Subject string         `json:"subject" doc:"Such as credential/ID (TENANT)."`
	Team    string         `json:"team,omitempty"`
	Action  RecoveryAction `json:"action" enum:"revoke,restore,suspend,displace,abandon,drop,review" doc:"revoke: it is removed. restore: it becomes as gateways last had it. suspend: until an admin resumes it. displace: the tenant is suspended, and gets empty databases. abandon: a database or a migration is given up, unwiped. drop: the tenant is no longer served. review: nothing is done, and an admin should look."`
	Reason  string         `json:"reason"`
}

// ClusterRecovery is a Recovery with all the databases of one cluster.
type ClusterRecovery struct {
	Recovery
	Cluster   string              `json:"cluster"`
	Databases []RecoveredDatabase `json:"databases" nullable:"false" doc:"Those that the registry gives to tenants."`
	Unclaimed []int               `json:"unclaimed_databases" nullable:"false" doc:"Those that are in use, and that it gives to none. Their keys stay, and their users go."`
}

// RecoveredDatabase is a database that a stale registry gives to a tenant.
type RecoveredDatabase struct {
	Number  int     `json:"number"`
	Tenant  string  `json:"tenant"`
	Outcome Outcome `json:"outcome" enum:"kept,displaced,abandoned" doc:"kept: it is still the tenant's. displaced: the tenant is suspended, and gets empty databases. abandoned: the tenant was leaving it or migrating to it, and gives it up."`
}

// PlanRecovery returns what Recover would do now.
func (s *Service) PlanRecovery(ctx context.Context) (Recovery, error) {
	evidence, err := s.gather(ctx)
	if err != nil {
		return Recovery{}, err
	}
	var plan recoveryPlan
	_, err = s.Store.Read(ctx, func(r store.Reader) (err error) {
		plan, _, err = s.planRecovery(ctx, r, evidence)
		return err
	})
	return plan.Recovery, err
}

// Recover repeats the withdrawals and changes that a stale registry has lost, and takes from tenants
// every database that is not shown to be still theirs. It wipes none. Gateways then follow the registry again.
func (s *Service) Recover(ctx context.Context) (Recovery, error) {
	evidence, err := s.gather(ctx)
	if err != nil {
		return Recovery{}, err
	}
	var plan recoveryPlan
	version, err := s.Store.Write(ctx, func(tx store.Tx) (err error) {
		var newest int64
		if plan, newest, err = s.planRecovery(ctx, tx.Reader, evidence); err != nil {
			return err
		}
		err = tx.Recover(ctx, newest)
		for i := 0; i < len(plan.work) && err == nil; i++ {
			err = plan.work[i](tx)
		}
		if err != nil {
			return err
		}
		return audit(ctx, tx, store.Change{Action: "registry.recover", Subject: "registry", After: plan.Recovery})
	})
	if err != nil {
		return Recovery{}, err
	}
	_, err = s.awaitUsers(ctx, slices.Collect(maps.Keys(plan.databases)), version)
	s.Feed.AwaitGateways(ctx, version)
	return plan.Recovery, err
}

// ForCluster calls PlanRecovery or Recover, and adds the outcome for each of a cluster's databases.
func (s *Service) ForCluster(ctx context.Context, name string, operation func(context.Context) (Recovery, error)) (ClusterRecovery, error) {
	cluster, err := find(ctx, "cluster", name, s.Store.Cluster)
	if err != nil {
		return ClusterRecovery{}, err
	}
	recovery, err := operation(ctx)
	unclaimed := slices.DeleteFunc(append([]int{}, cluster.Observed.Foreign...), func(number int) bool {
		return slices.ContainsFunc(recovery.databases[name], func(db RecoveredDatabase) bool { return db.Number == number && db.Outcome == Kept })
	})
	return ClusterRecovery{recovery, name, append([]RecoveredDatabase{}, recovery.databases[name]...), unclaimed}, err
}

func checkRecoverable(standing store.Standing, err error) error {
	if err == nil && !standing.NeedsRecovery() {
		return refuse(Conflict, "no gateway or node has seen a later registry than this one, so there is nothing to recover")
	}
	return err
}

// gather reads the nodes of every cluster, by the cluster's id. It first gives gateways time to
// send what they have, since they can show more than nodes.
func (s *Service) gather(ctx context.Context) (map[int64]provision.Evidence, error) {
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
	p.Recovery = Recovery{[]RecoveryWitness{}, []string{}, []RecoveryStep{}, map[string][]RecoveredDatabase{}}
	witnesses, err := r.Witnesses(ctx)
	if err := cmp.Or(err, checkRecoverable(r.Standing(ctx))); err != nil {
		return p, 0, err
	}
	for _, nodes := range evidence {
		witnesses, p.Silent = append(witnesses, nodes.Witnesses...), append(p.Silent, nodes.Silent...)
	}
	slices.Sort(p.Silent)
	slices.SortStableFunc(witnesses, func(a, b store.Witness) int { return cmp.Compare(b.Mark, a.Mark) })
	p.served = map[snapshot.TenantID]servedTenant{}
	for _, w := range witnesses {
		if newest = max(newest, w.Mark); !slices.ContainsFunc(p.Witnesses, func(listed RecoveryWitness) bool { return listed.Source == w.Source }) {
			p.Witnesses = append(p.Witnesses, RecoveryWitness{w.Source, time.UnixMilli(w.Mark).UTC()})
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
	tenants, err := everyTenant(ctx, r)
	byID := make(map[snapshot.TenantID]store.Tenant, len(tenants))
	for i := 0; i < len(tenants) && err == nil; i++ {
		if byID[tenants[i].ID] = tenants[i]; tenants[i].State != store.Deleting {
			err = cmp.Or(p.planCredentials(ctx, r, tenants[i]), p.planSettings(ctx, r, tenants[i]))
		}
	}
	if err == nil {
		err = cmp.Or(p.planEntries(ctx, r), s.planDatabases(ctx, r, &p, byID, evidence))
	}
	p.planNewcomers(byID)
	return p, newest, err
}

func everyTenant(ctx context.Context, r store.Reader) (all []store.Tenant, err error) {
	for page := (store.Page{Limit: MaxPageSize}); ; page.After = all[len(all)-1].Name {
		some, err := r.TenantPage(ctx, store.TenantFilter{Scope: store.Scope{All: true}}, page)
		if all = append(all, some...); err != nil || len(some) < page.Limit {
			return all, err
		}
	}
}

// holds reports whether a database was still a resident's when the lost writes ended.
func (s *Service) holds(p *recoveryPlan, cluster store.Cluster, r store.Resident, nodes provision.Evidence) bool {
	database := store.DatabaseSubject(r.Tenant, cluster.ID)
	switch {
	// Users are written before a database is found empty, so nothing shows whose keys are in one that is not ready.
	case !r.Ready, p.lost.Recorded(database) != 0, p.lost.Recorded(store.TenantSubject(r.Tenant)) != 0:
		return false
	case nodes.Ahead && !nodes.Proves(r):
		return false
	case p.lost.Unrecorded == 0:
		return true
	}
	user := s.Keyring.Database(r.Tenant, store.Database{UserTag: r.UserTag}).ReadWrite.Name
	if served := p.served[r.Tenant]; p.shows(served, database) && slices.ContainsFunc(served.Placement.Databases, func(db snapshot.Database) bool {
		return db.Cluster == cluster.Name && db.Number == r.Database && db.ReadWrite.Name == user
	}) {
		return true
	}
	// A node that is silent may have the only users that are not old.
	return len(nodes.Silent) == 0 && nodes.Proves(r)
}

// planDatabases judges every database before it plans anything, since one can displace a tenant from the others.
func (s *Service) planDatabases(ctx context.Context, r store.Reader, p *recoveryPlan, tenants map[snapshot.TenantID]store.Tenant, evidence map[int64]provision.Evidence) error {
	type verdict struct {
		cluster       string
		resident      store.Resident
		holds, serves bool
		extra         map[int]int
	}
	var verdicts []verdict
	displaced := map[snapshot.TenantID]bool{}
	clusters, err := r.Clusters(ctx)
	for i := 0; i < len(clusters) && err == nil; i++ {
		cluster := clusters[i]
		nodes, gathered := evidence[cluster.ID]
		if !gathered {
			return refuse(Conflict, "cluster %s was registered meanwhile; try again", cluster.Name)
		}
		p.databases[cluster.Name] = nil
		var residents []store.Resident
		residents, err = r.Residents(ctx, cluster.ID)
		for _, resident := range residents {
			v := verdict{cluster.Name, resident, s.holds(p, cluster, resident, nodes), resident.State != store.Deleting && tenants[resident.Tenant].Layout().Uses(cluster.Name), p.extraOf(cluster, resident, nodes)}
			verdicts, displaced[resident.Tenant] = append(verdicts, v), displaced[resident.Tenant] || v.serves && !v.holds
		}
	}
	migrations, errMigrations := r.ActiveMigrations(ctx)
	if err := cmp.Or(err, errMigrations); err != nil {
		return err
	}
	for _, m := range migrations {
		// It may have ended since, and the other side have been put to another use.
		if subject := store.MigrationSubject(m.Tenant); !m.Phase.Ended() && !displaced[m.Tenant] && p.lost.Possible(subject) != 0 {
			tenant := tenants[m.Tenant]
			p.add(RecoveryStep{"migration/" + m.ID + " (" + tenant.Name + ")", tenant.Team, ActionAbandon, p.because("taken further", subject)}, func(tx store.Tx) error {
				_, err := dropMigration(ctx, tx, tenant, func(store.Layout) bool { return true })
				return err
			})
		}
	}
	planned, regained := map[snapshot.TenantID]bool{}, []lostExtra{}
	for _, v := range verdicts {
		tenant, outcome := tenants[v.resident.Tenant], Kept
		step := RecoveryStep{Subject: "tenant/" + tenant.Name, Team: tenant.Team}
		switch {
		case displaced[tenant.ID]:
			if outcome = Abandoned; v.serves {
				outcome = Displaced
			}
			if !planned[tenant.ID] {
				planned[tenant.ID] = true
				step.Action, step.Reason = ActionDisplace, "nothing shows that it has not been moved or deleted since the backup, so it is suspended and gets empty databases; the keys stay where they are"
				p.add(step, func(tx store.Tx) error { return displace(ctx, tx, tenant.ID) })
			}
		case !v.holds:
			outcome = Abandoned
			step.Action, step.Reason = ActionAbandon, fmt.Sprintf("it gives up database %d of cluster %s, which it was leaving or migrating to, and any migration there", v.resident.Database, v.cluster)
			p.add(step, func(tx store.Tx) error { return abandon(ctx, tx, tenant, v.cluster) })
		}
		for _, number := range v.resident.Numbers(false) {
			p.databases[v.cluster] = append(p.databases[v.cluster], RecoveredDatabase{number, tenant.Name, outcome})
		}
		if outcome == Kept && v.resident.State != store.Deleting {
			regained = append(regained, lostExtras(tenant, v.cluster, v.resident, v.extra)...)
		}
	}
	p.planExtra(ctx, regained)
	return nil
}

func displace(ctx context.Context, tx store.Tx, id snapshot.TenantID) error {
	before, err := tx.TenantByID(ctx, id)
	if err != nil {
		return err
	}
	if err := tx.Displace(ctx, before, displacedReason); err != nil {
		return err
	}
	after, err := tx.TenantByID(ctx, id)
	return cmp.Or(err, auditTenant(ctx, tx, after, "tenant.displace", presentTenant(before), presentTenant(after)))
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
