package provision

import (
	"context"
	"reflect"
	"slices"
	"time"

	"example.com/leasehold/tenantd/placement"
	"example.com/leasehold/tenantd/store"
)

// advance records a status in the registry, and takes each step that the status allows.
func (rc *reconciler) advance(ctx context.Context, s *status) error {
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	if trusted, err := rc.checkRegistry(ctx, s); !trusted || s.applied == 0 {
		return err
	}
	rc.status.Store(s)
	signal(rc.newStatus)
	if err := rc.report(ctx, s); err != nil || s.observed.Problem() != "" {
		return err
	}
	if err := rc.saveNotifications(ctx, s); err != nil {
		return err
	}
	if advanced, err := rc.advanceExtra(ctx, s); advanced || err != nil {
		return err
	}
	return rc.markReady(ctx, s)
}

// markReady records as ready each new database that has its users and is empty. If one turns out to be in
// use, the tenant gets another number instead.
func (rc *reconciler) markReady(ctx context.Context, s *status) error {
	var verified []store.Resident
	for _, r := range s.plan.residents {
		extraPending := slices.ContainsFunc(r.Extra, func(e store.Extra) bool { return e.Stage != store.StageReady })
		if r.Ready || r.StateVersion > s.applied || extraPending {
			continue
		}
		if rc.external || !slices.Contains(s.inUse, r.Database) {
			verified = append(verified, r)
		} else if moved, err := rc.renumber(ctx, s, r); moved || err != nil {
			return err
		}
	}
	if len(verified) == 0 {
		return nil
	}
	rc.Hook.Reach(StepVerified)
	if err := rc.write(ctx, func(tx store.Tx) error {
		for _, r := range verified {
			if err := tx.MarkReady(ctx, rc.lease, r); err != nil {
				return err
			}
		}
		return nil
	}); err != nil {
		return err
	}
	rc.Hook.Reach(StepReady)
	return rc.load(ctx)
}

// report stores what has been observed of the cluster, and the applied version. Only a change that gateways
// need makes a new version of the registry.
func (rc *reconciler) report(ctx context.Context, s *status) error {
	c := &rc.cluster
	ready := c.Ready || !c.Stale && s.observed.Problem() == ""
	// The snapshot's headroom follows from the primaries and their memory.
	resized := s.observed.Primaries() != c.Observed.Primaries() || s.observed.NodeMemory != c.Observed.NodeMemory
	if ready != c.Ready || resized || !slices.Equal(s.observed.Addrs(), c.Observed.Addrs()) {
		if err := rc.write(ctx, func(tx store.Tx) error { return tx.Publish(ctx, rc.lease, s.observed, ready) }); err != nil {
			return err
		}
		c.Observed, c.Ready = s.observed, ready
	}
	// If only the nodes' memory use has changed, it is stored once in so many intervals.
	const useIntervals = 5
	applied := s.applied
	if s.notificationsPending {
		// A tenant that has asked for keyspace events waits for this version, and then expects every event.
		applied = c.AppliedVersion
	}
	if applied != c.AppliedVersion || !reflect.DeepEqual(s.observed.WithoutUse(), c.Observed.WithoutUse()) || time.Since(rc.reported) > useIntervals*rc.Interval {
		if err := rc.Store.RecordObservation(ctx, rc.lease, s.observed, applied); err != nil {
			return err
		}
		c.Observed, c.AppliedVersion, rc.reported = s.observed, applied, time.Now()
	}
	return nil
}

// renumber moves a new tenant off a database that turned out to be in use.
func (rc *reconciler) renumber(ctx context.Context, s *status, r store.Resident) (moved bool, err error) {
	return rc.replaceNumber(ctx, s, r.Database, func(tx store.Tx, free int) error { return tx.Renumber(ctx, rc.lease, r, free) })
}

// replaceNumber finds a free database in place of the number used, and calls take to record it.
func (rc *reconciler) replaceNumber(ctx context.Context, s *status, used int, take func(tx store.Tx, free int) error) (moved bool, err error) {
	numbers := placement.Cluster{Databases: s.observed.Databases, Assigned: s.plan.databases(), Foreign: s.inUse}
	if _, ok := numbers.FreeDatabase(); !ok {
		return false, nil // The tenant's creation times out, unless a database is freed.
	}
	if err := rc.write(ctx, func(tx store.Tx) error {
		loads, err := tx.Loads(ctx)
		if err != nil {
			return err
		}
		numbers.Assigned, numbers.Extra = loads[rc.lease.ClusterID].Databases, loads[rc.lease.ClusterID].Extra
		if number, ok := numbers.FreeDatabase(); ok {
			return take(tx, number)
		}
		return nil
	}); err != nil {
		return false, err
	}
	rc.log.Warn("a database that no tenant has is in use; leaving it alone", "database", used)
	return true, rc.load(ctx)
}
