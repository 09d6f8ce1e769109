package provision

import (
	"context"
	"errors"
	"slices"

	"example.com/leasehold/tenantd/placement"
	"example.com/leasehold/tenantd/store"
)

// ReserveExtra gives a tenant those of some extra databases that it lacks, on every cluster that holds its keys,
// and reports whether it lacked any. Reconcilers do the rest. Where there is no room, its error is a *placement.Refusal.
func ReserveExtra(ctx context.Context, tx store.Tx, tenant store.Tenant, indexes []int) (lacked bool, err error) {
	loads, err := tx.Loads(ctx)
	if err != nil {
		return false, err
	}
	for _, db := range tenant.Databases {
		missing := slices.DeleteFunc(slices.Clone(indexes), func(index int) bool { _, has := db.ExtraAt(index); return has })
		if !db.HoldsKeys() || len(missing) == 0 {
			continue
		}
		cluster, err := tx.Cluster(ctx, db.Cluster)
		room := cluster.ForPlanning(loads[cluster.ID])
		for i := 0; i < len(missing) && err == nil; i++ {
			e := store.Extra{Index: missing[i], Number: missing[i], Stage: store.StageReserved}
			switch {
			case !cluster.External():
				e.Number, err = room.AddExtra()
			case !db.Whole || e.Number >= room.Databases:
				err = &placement.Refusal{Reason: "the tenant has not adopted that database of cluster " + cluster.Name + ", and can have others only once it has been migrated"}
			}
			if err == nil {
				err = tx.PutExtra(ctx, tenant.ID, db.Cluster, e)
			}
		}
		lacked = true
		if err != nil {
			return false, err
		}
	}
	return lacked, nil
}

// advanceExtra takes extra databases to their next stage, and reports whether it has changed the registry.
func (rc *reconciler) advanceExtra(ctx context.Context, s *status) (advanced bool, err error) {
	var steps []func(store.Tx) error
	for _, r := range s.plan.residents {
		if r.State == store.Deleting || r.Fencing {
			continue
		}
		if adopted, err := rc.adoptOccupied(ctx, s, r); adopted || err != nil {
			return adopted, err
		}
		for _, was := range r.Extra {
			next := was
			advance := func(tx store.Tx) error { return tx.AdvanceExtra(ctx, rc.lease, r.Tenant, was, next) }
			switch {
			case was.Stage == store.StageReady || was.StateVersion > s.applied:
			case was.Stage == store.StageEmpty:
				next.Stage, steps = store.StageReady, append(steps, advance)
			case rc.external || !slices.Contains(s.inUse, was.Number):
				next.Stage, steps = store.StageEmpty, append(steps, advance)
			default:
				if moved, err := rc.replaceNumber(ctx, s, was.Number, func(tx store.Tx, free int) error { next.Number = free; return advance(tx) }); moved || err != nil {
					return moved, err
				}
			}
		}
	}
	if len(steps) == 0 {
		return false, nil
	}
	if err := rc.write(ctx, func(tx store.Tx) (err error) {
		for i := 0; i < len(steps) && err == nil; i++ {
			err = steps[i](tx)
		}
		return err
	}); err != nil {
		return false, err
	}
	return true, rc.load(ctx)
}

// adoptOccupied gives a tenant that has adopted a whole cluster each database in which keys have appeared,
// as they do while its applications still write there directly. A migration would otherwise leave them behind.
func (rc *reconciler) adoptOccupied(ctx context.Context, s *status, r store.Resident) (adopted bool, err error) {
	if !r.Whole {
		return false, nil
	}
	occupied := slices.DeleteFunc(slices.Clone(s.inUse), func(number int) bool { return slices.Contains(r.Numbers(true), number) })
	if len(occupied) == 0 {
		return false, nil
	}
	err = rc.write(ctx, func(tx store.Tx) error {
		tenant, err := tx.TenantByID(ctx, r.Tenant)
		if err == nil {
			_, err = ReserveExtra(ctx, tx, tenant, occupied)
		}
		return err
	})
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, rc.load(ctx)
}
