package migrations

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/placement"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/clusters"
	"example.com/leasehold/tenantd/service/commit"
	"example.com/leasehold/tenantd/service/fleet"
	"example.com/leasehold/tenantd/service/present"
	"example.com/leasehold/tenantd/store"
)

// maxMoves is the most migrations that one request starts.
const maxMoves = 256

// Plan proposes the migrations that would reach a goal, and changes nothing.
func (s *Service) Plan(ctx context.Context, goal api.Goal) (plan api.Plan, err error) {
	switch {
	case goal.Drain != "" && goal.Tenant != "":
		return plan, refusal.Invalid.Errorf("give either drain or tenant")
	case (goal.Tenant == "") != (goal.MemoryBytes == 0) || goal.MemoryBytes < 0 || goal.MemoryBytes > placement.MaxMemoryBytes:
		return plan, refusal.Invalid.Errorf("tenant and memory_bytes go together, and memory_bytes must be from 1 to %d", int64(placement.MaxMemoryBytes))
	}
	_, err = s.Store.Read(ctx, func(r store.Reader) (err error) {
		plan, err = makePlan(ctx, r, goal)
		return err
	})
	return plan, err
}

// Apply starts all of a plan's migrations, or none. They are automatic unless the
// request says otherwise.
func (s *Service) Apply(ctx context.Context, request api.Rebalance, retry commit.Retry) (api.Page[api.Migration], error) {
	if len(request.Moves) > maxMoves {
		return api.Page[api.Migration]{}, refusal.Invalid.FieldErrorf("moves", "must have at most %d entries; apply the rest after these", maxMoves)
	}
	request.Auto = cmp.Or(request.Auto, new(true))
	wanted := make([]api.NewMigration, len(request.Moves))
	for i, move := range request.Moves {
		wanted[i] = api.NewMigration{Tenant: move.Tenant, To: move.To, MemoryBytes: move.MemoryBytes, MigrationPatch: request.MigrationPatch}
	}
	down, err := s.prepareMoves(ctx, wanted...)
	if err != nil {
		return api.Page[api.Migration]{}, err
	}
	return commit.Create(ctx, s.Writer, retry, func(tx store.Tx) (none api.Page[api.Migration], err error) {
		var started []store.Migration
		if request.Drain != "" {
			cluster, err := access.Find(ctx, "cluster", request.Drain, tx.Cluster)
			if err != nil {
				return none, access.BlameField(ctx, "drain", err)
			}
			closed := cluster
			closed.MaxTenants = 0
			if err := cmp.Or(tx.UpdateClusterSettings(ctx, closed), clusters.AuditSettings(ctx, tx, api.UpdateCluster.Action, &cluster, &closed)); err != nil {
				return none, err
			}
		}
		for i, move := range wanted {
			m, err := startMigration(ctx, tx, move, down)
			if refused, ok := errors.AsType[*refusal.Error](err); ok {
				for j, f := range refused.Fields {
					if slices.Contains([]string{"tenant", "to", "memory_bytes"}, f.Field) {
						refused.Fields[j].Field = fmt.Sprintf("moves[%d].%s", i, f.Field)
					}
				}
			}
			started = append(started, m)
			if err != nil {
				return none, err
			}
		}
		return present.Whole(started, present.Migration), nil
	})
}

// MoveProposal returns advice for a tenant whose memory quota does not fit where it is,
// or "". Only admins are told of other clusters.
func MoveProposal(ctx context.Context, r store.Reader, tenant string, quota int64) string {
	plan, err := makePlan(ctx, r, api.Goal{Tenant: tenant, MemoryBytes: quota})
	switch {
	case err != nil || len(plan.Moves) == 0:
		return ""
	case !access.CallerOf(ctx).Admin:
		return "; an admin can move the tenant to where it would fit"
	}
	return fmt.Sprintf("; it would fit after a migration to %s with memory_bytes %d", strings.Join(plan.Moves[0].To, ", "), quota)
}

func makePlan(ctx context.Context, r store.Reader, goal api.Goal) (api.Plan, error) {
	clusters, err := fleet.Read(ctx, r)
	if err != nil {
		return api.Plan{}, err
	}
	free, notes, err := movableTenants(ctx, r, goal)
	if err != nil {
		return api.Plan{}, err
	}
	down, err := observedOutages(ctx, r)
	if err != nil {
		return api.Plan{}, err
	}
	free, leftOut, err := down.leaveOut(ctx, free, goal)
	if err != nil {
		return api.Plan{}, err
	}
	notes = append(leftOut, notes...)
	var made *placement.Plan
	switch {
	case goal.Drain != "":
		if _, err := access.Find(ctx, "cluster", goal.Drain, r.Cluster); err != nil {
			return api.Plan{}, err
		}
		made, err = placement.Drain(clusters, free, goal.Drain)
	case goal.Tenant != "":
		tenant, err := access.Find(ctx, "tenant", goal.Tenant, r.Tenant)
		if err != nil {
			return api.Plan{}, err
		}
		i := slices.IndexFunc(free, func(t placement.Tenant) bool { return t.Name == tenant.Name })
		if tenant.State != api.TenantActive {
			return api.Plan{}, refusal.Conflict.Errorf("tenant %s cannot be moved now: it is %s", tenant.Name, tenant.State)
		} else if i < 0 {
			return api.Plan{}, refusal.Conflict.Errorf("tenant %s cannot be moved now: it has a migration under way", tenant.Name)
		}
		if clusters.Resize(tenant, goal.MemoryBytes) == nil {
			made = placement.NewPlan(clusters)
		} else if made, err = placement.Grow(clusters, free[i], goal.MemoryBytes); err != nil {
			return api.Plan{}, noRoom(err, leftOut)
		}
	default:
		made = placement.Balance(clusters, free)
	}
	if err != nil {
		return api.Plan{}, noRoom(err, leftOut)
	}

	plan := api.Plan{Moves: []api.Move{}, Drain: goal.Drain, Clusters: []api.PlanCluster{}, Notes: notes}
	if len(made.Moves) > maxMoves {
		plan.Notes = append(plan.Notes, fmt.Sprintf("these are the first %d of %d moves, and the clusters are shown after all; plan again for the rest",
			maxMoves, len(made.Moves)))
		made.Moves = made.Moves[:maxMoves]
	}
	for _, move := range made.Moves {
		plan.Bytes += move.Bytes
		plan.Moves = append(plan.Moves, api.Move{Tenant: move.Tenant, From: move.From, To: move.To, Bytes: move.Bytes, MemoryBytes: goal.MemoryBytes})
	}
	for _, c := range clusters {
		if c.Kind != snapshot.KindExternal {
			plan.Clusters = append(plan.Clusters, api.PlanCluster{
				Name: c.Name, CapacityBytes: c.Capacity(), ReservedBytes: c.ReservedBytes, ReservedBytesAfter: made.Reserved[c.Name],
			})
		}
	}
	return plan, nil
}

// movableTenants returns the tenants that a plan may move, and a note on each tenant that is in the way of the goal.
func movableTenants(ctx context.Context, r store.Reader, goal api.Goal) (free []placement.Tenant, notes []string, err error) {
	active, err := r.ActiveMigrations(ctx)
	if err != nil {
		return nil, nil, err
	}
	migrating := make(map[string]bool)
	for _, m := range active {
		t, err := r.TenantByID(ctx, m.Tenant)
		if err != nil {
			return nil, nil, err
		}
		migrating[t.Name] = true
		if goal == (api.Goal{}) || slices.ContainsFunc(t.Databases, func(db store.Database) bool { return db.Cluster == goal.Drain }) {
			notes = append(notes, fmt.Sprintf("tenant %s has migration %s under way, and holds room on both sides until that ends", t.Name, m.ID))
		}
	}
	free, err = r.PlacedTenants(ctx)
	free = slices.DeleteFunc(free, func(t placement.Tenant) bool { return migrating[t.Name] })
	for _, t := range free {
		if t.Home == goal.Drain && t.Partitions.Count(t.Home) == 0 {
			notes = append(notes, fmt.Sprintf("tenant %s keeps its ledger here until it has left its external cluster", t.Name))
		}
	}
	return free, notes, err
}

// noRoom returns the refusal for a goal that cannot be reached, with the notes on clusters that were left out.
func noRoom(err error, leftOut []string) error {
	return refusal.Conflict.Errorf("%s", strings.Join(append([]string{err.Error()}, leftOut...), "; "))
}
