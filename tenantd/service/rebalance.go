package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/placement"
	"example.com/leasehold/tenantd/store"
)

// maxMoves is the most migrations that one request starts.
const maxMoves = 256

// Goal is what a plan is for. The zero value is to even out memory.
type Goal struct {
	Drain       string `query:"drain" doc:"Plan to move every tenant off this cluster."`
	Tenant      string `query:"tenant" doc:"Plan the move after which this tenant can have memory_bytes."`
	MemoryBytes int64  `query:"memory_bytes"`
}

// Plan is migrations that have not been started.
type Plan struct {
	Moves    []Move        `json:"moves" nullable:"false"`
	Drain    string        `json:"drain,omitempty"`
	Bytes    int64         `json:"bytes" doc:"About how much data all would move."`
	Clusters []PlanCluster `json:"clusters" nullable:"false"`
	Notes    []string      `json:"notes,omitempty" doc:"What the plan has to leave as it is."`
}

// Move is one of a plan's migrations.
type Move struct {
	Tenant      string   `json:"tenant"`
	From        []string `json:"from,omitempty"`
	To          []string `json:"to" nullable:"false"`
	Bytes       int64    `json:"bytes,omitempty"`
	MemoryBytes int64    `json:"memory_bytes,omitempty" doc:"The quota that is to fit afterwards."`
}

// PlanCluster is a cluster's memory before and after a plan.
type PlanCluster struct {
	Name               string `json:"name"`
	CapacityBytes      int64  `json:"capacity_bytes"`
	ReservedBytes      int64  `json:"reserved_bytes"`
	ReservedBytesAfter int64  `json:"reserved_bytes_after"`
}

// Rebalance asks to apply a plan.
type Rebalance struct {
	Moves []Move `json:"moves" nullable:"false" doc:"As the plan gave them."`
	Drain string `json:"drain,omitempty" doc:"Also set this cluster's max_tenants to 0."`
	MigrationPatch
}

// Plan proposes migrations, and changes nothing.
func (s *Service) Plan(ctx context.Context, goal Goal) (plan Plan, err error) {
	switch {
	case goal.Drain != "" && goal.Tenant != "":
		return plan, refuse(Invalid, "give either drain or tenant")
	case (goal.Tenant == "") != (goal.MemoryBytes == 0) || goal.MemoryBytes < 0 || goal.MemoryBytes > placement.MaxMemoryBytes:
		return plan, refuse(Invalid, "tenant and memory_bytes go together, and memory_bytes must be from 1 to %d", int64(placement.MaxMemoryBytes))
	}
	_, err = s.Store.Read(ctx, func(r store.Reader) (err error) {
		plan, err = makePlan(ctx, r, goal)
		return err
	})
	return plan, err
}

func makePlan(ctx context.Context, r store.Reader, goal Goal) (Plan, error) {
	clusters, err := readFleet(ctx, r)
	if err != nil {
		return Plan{}, err
	}
	free, notes, err := movableTenants(ctx, r, goal)
	if err != nil {
		return Plan{}, err
	}
	down, err := observedOutages(ctx, r)
	if err != nil {
		return Plan{}, err
	}
	free, leftOut, err := down.leaveOut(ctx, free, goal)
	if err != nil {
		return Plan{}, err
	}
	notes = append(leftOut, notes...)
	var made *placement.Plan
	switch {
	case goal.Drain != "":
		if _, err := find(ctx, "cluster", goal.Drain, r.Cluster); err != nil {
			return Plan{}, err
		}
		made, err = placement.Drain(clusters, free, goal.Drain)
	case goal.Tenant != "":
		tenant, err := find(ctx, "tenant", goal.Tenant, r.Tenant)
		if err != nil {
			return Plan{}, err
		}
		i := slices.IndexFunc(free, func(t placement.Tenant) bool { return t.Name == tenant.Name })
		if tenant.State != store.Active {
			return Plan{}, refuse(Conflict, "tenant %s cannot be moved now: it is %s", tenant.Name, tenant.State)
		} else if i < 0 {
			return Plan{}, refuse(Conflict, "tenant %s cannot be moved now: it has a migration under way", tenant.Name)
		}
		if clusters.resize(tenant, goal.MemoryBytes) == nil {
			made = placement.NewPlan(clusters)
		} else if made, err = placement.Grow(clusters, free[i], goal.MemoryBytes); err != nil {
			return Plan{}, noRoom(err, leftOut)
		}
	default:
		made = placement.Balance(clusters, free)
	}
	if err != nil {
		return Plan{}, noRoom(err, leftOut)
	}

	plan := Plan{Moves: []Move{}, Drain: goal.Drain, Clusters: []PlanCluster{}, Notes: notes}
	if len(made.Moves) > maxMoves {
		plan.Notes = append(plan.Notes, fmt.Sprintf("these are the first %d of %d moves, and the clusters are shown after all; plan again for the rest", maxMoves, len(made.Moves)))
		made.Moves = made.Moves[:maxMoves]
	}
	for _, move := range made.Moves {
		plan.Moves, plan.Bytes = append(plan.Moves, Move{move.Tenant, move.From, move.To, move.Bytes, goal.MemoryBytes}), plan.Bytes+move.Bytes
	}
	for _, c := range clusters {
		if c.Kind != snapshot.KindExternal {
			plan.Clusters = append(plan.Clusters, PlanCluster{c.Name, c.Capacity(), c.ReservedBytes, made.Reserved[c.Name]})
		}
	}
	return plan, nil
}

// noRoom is a plan's refusal, with the notes on clusters that might have had the room.
func noRoom(err error, leftOut []string) error {
	return refuse(Conflict, "%s", strings.Join(append([]string{err.Error()}, leftOut...), "; "))
}

// observedOutages returns the clusters that did not serve when tenantd last looked. A plan asks no
// node itself, since it may cover every cluster. Applying it does.
func observedOutages(ctx context.Context, r store.Reader) (outages, error) {
	clusters, err := r.Clusters(ctx)
	down := outages{}
	for _, c := range clusters {
		if problem := c.Observed.Problem(); problem != "" {
			down[c.Name] = errors.New(problem)
		}
	}
	return down, err
}

// leaveOut drops the tenants that have keys on a cluster that does not serve, and returns a note on
// each such cluster. It refuses a goal that cannot be reached without moving one of them.
func (o outages) leaveOut(ctx context.Context, tenants []placement.Tenant, goal Goal) (free []placement.Tenant, notes []string, err error) {
	field := "tenant"
	if goal.Drain != "" {
		field = "drain"
	}
	for _, t := range tenants {
		switch err := o.check(ctx, field, t.Partitions.Clusters()); {
		case err == nil:
			free = append(free, t)
		case t.Name == goal.Tenant || t.Partitions.Count(goal.Drain) > 0:
			return nil, nil, refuseField(Conflict, field, "tenant %s cannot be moved now: %v", t.Name, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(o)) {
		notes = append(notes, fmt.Sprintf("cluster %s does not serve, so the plan moves nothing to it or from it: %v; %s", name, o[name], outageRemedy(name)))
	}
	return free, notes, nil
}

// movableTenants returns the tenants that a plan may move, and a note on each other
// one that is in the way of its goal.
func movableTenants(ctx context.Context, r store.Reader, goal Goal) (free []placement.Tenant, notes []string, err error) {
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
		if migrating[t.Name] = true; goal == (Goal{}) || slices.ContainsFunc(t.Databases, func(db store.Database) bool { return db.Cluster == goal.Drain }) {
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

// Apply starts all of a plan's migrations, or none. They are automatic unless the
// request says otherwise.
func (s *Service) Apply(ctx context.Context, request Rebalance) (Page[Migration], error) {
	if len(request.Moves) > maxMoves {
		return Page[Migration]{}, refuseField(Invalid, "moves", "must have at most %d entries; apply the rest after these", maxMoves)
	}
	request.Auto = cmp.Or(request.Auto, new(true))
	wanted := make([]NewMigration, len(request.Moves))
	for i, move := range request.Moves {
		wanted[i] = NewMigration{Tenant: move.Tenant, To: move.To, MemoryBytes: move.MemoryBytes, MigrationPatch: request.MigrationPatch}
	}
	down, err := s.prepareMoves(ctx, wanted...)
	if err != nil {
		return Page[Migration]{}, err
	}
	return create(ctx, s, func(tx store.Tx) (none Page[Migration], err error) {
		var started []store.Migration
		if request.Drain != "" {
			cluster, err := find(ctx, "cluster", request.Drain, tx.Cluster)
			if err != nil {
				return none, referred(ctx, "drain", err)
			}
			closed := cluster
			closed.MaxTenants = 0
			if err := cmp.Or(tx.UpdateClusterSettings(ctx, closed), auditCluster(ctx, tx, "update", &cluster, &closed)); err != nil {
				return none, err
			}
		}
		for i, move := range wanted {
			m, err := startMigration(ctx, tx, move, down)
			if refusal, ok := errors.AsType[*Error](err); ok {
				for j, f := range refusal.Fields {
					if slices.Contains([]string{"tenant", "to", "memory_bytes"}, f.Field) {
						refusal.Fields[j].Field = fmt.Sprintf("moves[%d].%s", i, f.Field)
					}
				}
			}
			if started = append(started, m); err != nil {
				return none, err
			}
		}
		return whole(started, presentMigration), nil
	})
}

// proposal returns advice for a tenant whose memory quota does not fit where it is,
// or "". Only admins are told of other clusters.
func proposal(ctx context.Context, r store.Reader, tenant string, quota int64) string {
	plan, err := makePlan(ctx, r, Goal{Tenant: tenant, MemoryBytes: quota})
	switch {
	case err != nil || len(plan.Moves) == 0:
		return ""
	case !callerOf(ctx).Admin:
		return "; an admin can move the tenant to where it would fit"
	}
	return fmt.Sprintf("; it would fit after a migration to %s with memory_bytes %d", strings.Join(plan.Moves[0].To, ", "), quota)
}
