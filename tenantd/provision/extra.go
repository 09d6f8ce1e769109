package provision

import (
	"context"
	"errors"
	"slices"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/placement"
	"example.com/leasehold/tenantd/store"
)

// ReserveExtra reserves a number for each of the given database indexes that a tenant lacks, on every cluster
// that holds its keys. It reports whether any was lacking. The clusters' reconcilers then make the databases
// ready. If there is no room, the error is a *placement.Refusal.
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
		if err := reserveExtraOn(ctx, tx, tenant, db, loads, missing); err != nil {
			return false, err
		}
		lacked = true
	}
	return lacked, nil
}

// reserveExtraOn reserves a number for each of indexes on the cluster of db. An external cluster's databases
// keep their own numbers.
func reserveExtraOn(ctx context.Context, tx store.Tx, tenant store.Tenant, db store.Database, loads map[int64]store.Load, indexes []int) error {
	cluster, err := tx.Cluster(ctx, db.Cluster)
	if err != nil {
		return err
	}
	room := cluster.ForPlanning(loads[cluster.ID])
	for _, index := range indexes {
		e := store.Extra{Index: index, Number: index, Stage: store.StageReserved}
		switch {
		case !cluster.External():
			e.Number, err = room.AddExtra()
		case !db.Whole || e.Number >= room.Databases:
			err = &placement.Refusal{Reason: "the tenant has not adopted that database of cluster " + cluster.Name + ", and can have others only once it has been migrated"}
		}
		if err != nil {
			return err
		}
		if err := tx.PutExtra(ctx, tenant.ID, db.Cluster, e); err != nil {
			return err
		}
	}
	return nil
}

// advanceExtra takes extra databases to their next stage, and reports whether it has changed the registry. A
// tenant in the middle of a switch waits, since its users must not be rewritten then.
func (rc *reconciler) advanceExtra(ctx context.Context, s *status) (advanced bool, err error) {
	var steps []func(store.Tx) error
	for _, r := range s.plan.residents {
		if r.State == api.TenantDeleting || r.Fencing {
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
				// It needs nothing more, or the nodes have yet to apply its present stage.
			case was.Stage == store.StageEmpty:
				next.Stage, steps = store.StageReady, append(steps, advance)
			case rc.external || !slices.Contains(s.inUse, was.Number):
				next.Stage, steps = store.StageEmpty, append(steps, advance)
			default:
				take := func(tx store.Tx, free int) error {
					next.Number = free
					return advance(tx)
				}
				if moved, err := rc.replaceNumber(ctx, s, was.Number, take); moved || err != nil {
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

// adoptOccupied is for a tenant that has adopted all of an external cluster. It gives the tenant each
// database in which keys have appeared, as they can while its applications still write there directly. A
// migration would otherwise leave those keys behind.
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
