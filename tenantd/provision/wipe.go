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
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/store"
	"example.com/leasehold/tenantd/survey"
)

// maxStepKeys is the most keys that one step of a wipe takes.
const maxStepKeys = 1000

// runWiper wipes and frees the databases of deleted tenants, and those that migrations have left, one at a
// time. It has its own goroutine, so that a long wipe holds up nothing else.
func (rc *reconciler) runWiper(ctx context.Context) {
	failures := failureLog{log: rc.log, message: "cannot wipe a deleted tenant"}
	w := wiper{reconciler: rc}
	for {
		select {
		case <-rc.newStatus:
			failures.record(ctx, w.wipeAll(ctx, rc.status.Load()))
		case <-ctx.Done():
			return
		}
	}
}

// wiper is what runWiper remembers from one status to the next.
type wiper struct {
	*reconciler
	// gatewaysVersion is the latest version that gateways have had time to apply.
	gatewaysVersion int64
	// wiped is true, by UserTag, for the databases that have been seen empty. They must never be wiped again:
	// an old status still lists a database after it has been freed, when it may have a new tenant.
	wiped map[string]bool
}

// wipeAll wipes each database that a status lists as deleting, and frees those that are empty.
func (w *wiper) wipeAll(ctx context.Context, s *status) error {
	wiped := map[string]bool{}
	var errs []error
	for _, r := range s.plan.residents {
		if r.State != api.TenantDeleting {
			continue
		}
		empty := w.wiped[r.UserTag]
		usersGone := r.StateVersion <= s.applied
		if !empty && usersGone {
			if r.StateVersion > w.gatewaysVersion {
				// A gateway writes to the ledger until it has dropped the tenant.
				w.AwaitGateways(ctx, s.plan.version)
				w.gatewaysVersion = s.plan.version
			}
			var err error
			empty, err = w.wipe(ctx, s, r)
			errs = append(errs, err)
		}
		wiped[r.UserTag] = empty
		if empty {
			errs = append(errs, w.free(ctx, r))
		}
	}
	w.wiped = wiped
	return errors.Join(errs...)
}

// wipe deletes a resident's keys from the nodes that answer, and then its ledger. It reports true only if
// every node answers, and has none of those keys.
func (rc *reconciler) wipe(ctx context.Context, s *status, r store.Resident) (empty bool, err error) {
	if rc.external {
		return true, nil // The keys stay with the cluster's owner, and no other tenant will get the database.
	}
	if !s.readings.allChecked() {
		return false, nil
	}
	if standing, err := rc.Store.RegistryState(ctx); standing != store.Current {
		return false, err // A gateway may yet show that the database has gone to another tenant.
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
			unfinished.Store(true) // Only a later reading can show that the database is empty.
			if node.Primary && errs[i] == nil {
				_, errs[i] = rc.deleteMatching(ctx, node, number, "*")
			}
		}
	})
	if !unfinished.Load() {
		survey.Each(addrs, func(i int, addr string) {
			found, err := rc.deleteMatching(ctx, s.readings[addr], snapshot.LedgerDatabase, r.Tenant.LedgerPrefix()+"*")
			errs[i] = err
			if found > 0 {
				unfinished.Store(true)
			}
		})
	}
	err = errors.Join(errs...)
	return err == nil && !unfinished.Load(), err
}

// deleteMatching counts the keys that match a pattern and, on a primary, deletes them at the pace of package
// pace. It does not use FLUSHDB, which would abort slot migrations and invalidate every tenant's client-side
// cache.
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
		cursor = page.Cursor
		if cursor == 0 {
			break
		}
	}
	if node.Primary && found > 0 {
		signal(rc.wantReadings)
	}
	return found, nil
}

// unlink deletes keys with one command each, since they may be in different slots.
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
		removed += count
		if first == nil {
			first = err
		}
	}
	rc.keysWiped.WithLabelValues(rc.lease.Cluster).Add(float64(removed))
	return first
}

// free removes a resident's database from the registry, so that its number and memory can be given out again.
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
