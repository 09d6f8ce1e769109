package provision

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/engine/pace"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/store"
	"example.com/leasehold/tenantd/survey"
)

// maxStepKeys is the most keys that one step of a wipe takes.
const maxStepKeys = 1000

// runWiper wipes and frees the databases of deleted tenants, and those that
// migrations have left. It runs beside the reconciler so that a long wipe holds up nothing else.
func (rc *reconciler) runWiper(ctx context.Context) {
	failures := failureLog{log: rc.log, message: "cannot wipe a deleted tenant"}
	var disconnected int64
	// A database is never wiped again once it was seen empty. An old status
	// still lists it after it is freed, when it may have a new tenant.
	wiped := map[string]bool{} // by UserTag
	for {
		select {
		case <-rc.newStatus:
		case <-ctx.Done():
			return
		}
		s := rc.status.Load()
		listed := map[string]bool{}
		var errs []error
		for _, r := range s.plan.residents {
			if r.State != store.Deleting {
				continue
			}
			if listed[r.UserTag] = wiped[r.UserTag]; !wiped[r.UserTag] && r.StateVersion <= s.applied {
				if r.StateVersion > disconnected {
					// A gateway writes to the ledger until it has dropped the tenant.
					rc.AwaitGateways(ctx, s.plan.version)
					disconnected = s.plan.version
				}
				empty, err := rc.wipe(ctx, s, r)
				listed[r.UserTag], errs = empty, append(errs, err)
			}
			if listed[r.UserTag] {
				errs = append(errs, rc.free(ctx, r))
			}
		}
		wiped = listed
		failures.record(ctx, errors.Join(errs...))
	}
}

// wipe removes a tenant's keys from the nodes that answer. It reports whether
// every node, answering or not, is known to have neither its keys nor its users.
func (rc *reconciler) wipe(ctx context.Context, s *status, r store.Resident) (empty bool, err error) {
	if rc.external {
		return true, nil // its keys are its owner's, and its database goes to no other tenant
	}
	if !s.readings.allChecked() {
		return false, nil
	}
	if standing, err := rc.Store.Standing(ctx); standing != store.Current {
		return false, err // a gateway may yet show that the database has gone to another
	}
	addrs := slices.Collect(maps.Keys(s.readings))
	errs := make([]error, len(addrs))
	var unfinished atomic.Bool
	survey.Each(addrs, func(i int, addr string) {
		node := s.readings[addr]
		if !node.ok() {
			unfinished.Store(true)
			return
		}
		for _, number := range r.Numbers(false) {
			if !slices.Contains(node.Occupied, number) {
				continue
			}
			unfinished.Store(true) // until a later reading shows it empty
			if node.Primary && errs[i] == nil {
				_, errs[i] = rc.deleteMatching(ctx, node, number, "*")
			}
		}
	})
	if !unfinished.Load() {
		survey.Each(addrs, func(i int, addr string) {
			var found int
			if found, errs[i] = rc.deleteMatching(ctx, s.readings[addr], snapshot.LedgerDatabase, r.Tenant.LedgerPrefix()+"*"); found > 0 {
				unfinished.Store(true)
			}
		})
	}
	err = errors.Join(errs...)
	return err == nil && !unfinished.Load(), err
}

// deleteMatching counts the keys that match a pattern and, on a primary, removes them.
// FLUSHDB would abort slot migrations and invalidate every tenant's tracking.
func (rc *reconciler) deleteMatching(ctx context.Context, node *reading, database int, pattern string) (found int, err error) {
	client, err := survey.Dial(ctx, rc.access(node.worker, database), node.Addr)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	job := pace.NewJob(client, maxStepKeys)
	for cursor := uint64(0); ; {
		scanCtx, cancel := context.WithTimeout(ctx, survey.Timeout)
		page, err := job.Do(scanCtx, client.B().Scan().Cursor(cursor).Match(pattern).Count(int64(job.Size())).Build())[0].AsScanEntry()
		cancel()
		if err != nil {
			return found, fmt.Errorf("SCAN on %s: %w", node.Addr, err)
		}
		found += len(page.Elements)
		if node.Primary && len(page.Elements) > 0 {
			rc.Hook.Reach(StepWiping)
			if err := rc.unlink(ctx, client, job, page.Elements); err != nil {
				return found, fmt.Errorf("UNLINK on %s: %w", node.Addr, err)
			}
		}
		job.Rest(ctx)
		if cursor = page.Cursor; cursor == 0 {
			break
		}
	}
	if node.Primary && found > 0 {
		signal(rc.wantReadings)
	}
	return found, nil
}

// unlink sends a command for each key, since they are in different slots.
func (rc *reconciler) unlink(ctx context.Context, client valkey.Client, job *pace.Job, keys []string) error {
	ctx, cancel := context.WithTimeout(ctx, survey.Timeout)
	defer cancel()
	commands := make([]valkey.Completed, len(keys))
	for i, key := range keys {
		commands[i] = client.B().Unlink().Key(key).Build()
	}
	var first error
	var removed int64
	for _, reply := range job.Do(ctx, commands...) {
		count, err := reply.AsInt64()
		if removed += count; first == nil {
			first = err
		}
	}
	rc.keysWiped.WithLabelValues(rc.lease.Cluster).Add(float64(removed))
	return first
}

// free gives up a resident's database, unless that is already done.
func (rc *reconciler) free(ctx context.Context, r store.Resident) error {
	rc.Hook.Reach(StepWiped)
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	err := rc.write(ctx, func(tx store.Tx) error { return tx.Free(ctx, rc.lease, r) })
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err == nil {
		rc.Hook.Reach(StepFreed)
	}
	return err
}
