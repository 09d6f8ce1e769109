package feed

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/store"
)

// build returns the snapshot set that follows old, with the registry's ready clusters, active tenants and
// fault rules. It reads only the tenants that have changed since old.
func (f *Feed) build(ctx context.Context, old *snapshotSet) (*snapshotSet, error) {
	next := &snapshotSet{replaced: make(chan struct{}), pools: map[string]string{}, updates: map[updateKey]func() ([]byte, error){}}
	change := delta{since: old.version}
	var err error
	next.version, err = f.store.Read(ctx, func(r store.Reader) (err error) {
		if next.history, err = r.RegistryHistory(ctx, old.history); err != nil {
			return err
		}
		next.history.Signature = f.keyring.Sign(next.history)
		change.journal = next.history.Journal != old.history.Journal
		if next.tenants, change.tenants, err = f.readTenants(ctx, r, old.tenants); err != nil {
			return err
		}
		next.lending = lendingOf(next.tenants)
		change.tenants = append(change.tenants, next.lending.changedSince(old.lending)...)
		if next.clusters, err = f.readClusters(ctx, r, next.lending); err != nil {
			return err
		}
		pools, err := r.PoolURLs(ctx)
		if err != nil {
			return err
		}
		for name, text := range pools {
			if address, err := url.Parse(cmp.Or(text, f.gatewayURL)); err == nil { // It was checked when it was stored.
				next.pools[name] = address.Host
			}
		}
		faults, err := r.Faults(ctx)
		for _, fault := range faults {
			next.faults = append(next.faults, fault.Fault)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("build the snapshot: %w", err)
	}
	for _, side := range []map[string]json.RawMessage{old.clusters, next.clusters} {
		for name := range side {
			if !bytes.Equal(old.clusters[name], next.clusters[name]) {
				change.clusters = append(change.clusters, name)
			}
		}
	}
	if old.version != 0 {
		next.deltas = append([]delta{change}, old.deltas[:min(len(old.deltas), keptDeltas-1)]...)
	}
	return next, nil
}

func (f *Feed) readClusters(ctx context.Context, r store.Reader, lending lending) (map[string]json.RawMessage, error) {
	clusters, err := r.Clusters(ctx)
	if err != nil {
		return nil, err
	}
	loads, err := r.Loads(ctx)
	entries := map[string]json.RawMessage{}
	for _, c := range clusters {
		if c.Ready && err == nil {
			entries[c.Name], err = json.Marshal(f.cluster(c, loads[c.ID], lending.clusters[c.Name]))
		}
	}
	return entries, err
}

// readTenants returns the entries of all active tenants, and the ids of those that were added, changed or
// removed since old. A tenant whose stamp is unchanged keeps its entry.
func (f *Feed) readTenants(ctx context.Context, r store.Reader, old map[snapshot.TenantID]*tenantEntry) (all map[snapshot.TenantID]*tenantEntry, changed []snapshot.TenantID, err error) {
	stamps, err := r.Stamps(ctx)
	if err != nil {
		return nil, nil, err
	}
	all = make(map[snapshot.TenantID]*tenantEntry, len(stamps))
	for _, stamp := range stamps {
		known := old[stamp.Tenant]
		if known == nil || known.stamp != stamp.Value || known.returning {
			known, changed = &tenantEntry{stamp: stamp.Value}, append(changed, stamp.Tenant)
		}
		all[stamp.Tenant] = known
	}
	if len(changed) > 0 {
		err = f.fillEntries(ctx, r, changed, all)
	}
	for id := range old {
		if all[id] == nil {
			changed = append(changed, id)
		}
	}
	return all, changed, err
}

// fillEntries reads and encodes the tenants ids, into their entries.
func (f *Feed) fillEntries(ctx context.Context, r store.Reader, ids []snapshot.TenantID, entries map[snapshot.TenantID]*tenantEntry) error {
	stored, err := r.CredentialsOf(ctx, ids)
	if err != nil {
		return err
	}
	credentials := map[snapshot.TenantID][]snapshot.Credential{}
	for _, c := range stored {
		credential := snapshot.Credential{ID: c.ID, SecretHash: c.SecretHash, ReadOnly: c.ReadOnly}
		if c.ExpiresAt != nil {
			credential.ExpiresAt = c.ExpiresAt.UTC()
		}
		credentials[c.Tenant] = append(credentials[c.Tenant], credential)
	}
	limits, err := r.KeyLimits(ctx, ids...)
	if err != nil {
		return err
	}
	keyLimits := map[snapshot.TenantID][]snapshot.KeyLimit{}
	for _, l := range limits {
		keyLimits[l.Tenant] = append(keyLimits[l.Tenant], l.KeyLimit)
	}
	migrations, err := r.ActiveMigrations(ctx)
	if err != nil {
		return err
	}
	migrating := map[snapshot.TenantID]*store.Migration{}
	for _, m := range migrations {
		migrating[m.Tenant] = &m
	}
	borrowing, err := r.Borrowing(ctx, ids)
	if err != nil {
		return err
	}
	tenants, err := r.TenantsByID(ctx, ids)
	if err != nil {
		return err
	}
	for _, t := range tenants {
		e, served := entries[t.ID], snapshot.Tenant{
			ID: t.ID, Name: t.Name, Mode: t.Mode, Quota: t.Quota, Policy: t.Policy, Suspended: t.Suspended != "",
			Credentials: credentials[t.ID], Placement: f.placement(t, migrating[t.ID]), KeyLimits: keyLimits[t.ID],
		}
		e.pools, e.clusters = t.Pools, t.AllClusters()
		e.returning = !t.Quota.MayBorrow() && slices.Contains(borrowing, t.ID)
		if e.body, err = json.Marshal(served); err != nil {
			return err
		}
		if t.Quota.MayBorrow() || e.returning {
			served.Credentials, served.KeyLimits = nil, nil
			if e.withoutCredentials, err = json.Marshal(served); err != nil {
				return err
			}
		}
	}
	return nil
}
