package feed

import (
	"context"
	"encoding/json"
	"fmt"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/store"
)

// build encodes the registry's ready clusters, active tenants and fault rules.
func (f *Feed) build(ctx context.Context) (*edition, error) {
	var (
		clusters    []store.Cluster
		tenants     []store.Tenant
		credentials []store.Credential
		limits      []store.KeyLimit
		faults      []store.Fault
		migrations  []store.Migration
		loads       map[int64]store.Load
	)
	version, err := f.store.Read(ctx, func(r store.Reader) (err error) {
		if clusters, err = r.Clusters(ctx); err != nil {
			return err
		}
		if tenants, err = r.ActiveTenants(ctx); err != nil {
			return err
		}
		if loads, err = r.Loads(ctx); err != nil {
			return err
		}
		if limits, err = r.AllKeyLimits(ctx); err != nil {
			return err
		}
		if faults, err = r.Faults(ctx); err != nil {
			return err
		}
		if migrations, err = r.ActiveMigrations(ctx); err != nil {
			return err
		}
		credentials, err = r.Credentials(ctx)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("build the snapshot: %w", err)
	}

	s := snapshot.Snapshot{Format: snapshot.Format, Version: version, Clusters: []snapshot.Cluster{}, Tenants: []snapshot.Tenant{}}
	for _, c := range clusters {
		if c.Ready {
			s.Clusters = append(s.Clusters, f.cluster(c, c.ForPlanning(loads[c.ID]).Headroom()))
		}
	}
	byTenant := map[snapshot.TenantID][]snapshot.Credential{}
	for _, c := range credentials {
		credential := snapshot.Credential{ID: c.ID, SecretHash: c.SecretHash, ReadOnly: c.ReadOnly}
		if c.ExpiresAt != nil {
			credential.ExpiresAt = c.ExpiresAt.UTC()
		}
		byTenant[c.Tenant] = append(byTenant[c.Tenant], credential)
	}
	keyLimits := map[snapshot.TenantID][]snapshot.KeyLimit{}
	for _, l := range limits {
		keyLimits[l.Tenant] = append(keyLimits[l.Tenant], l.KeyLimit)
	}
	migrating := map[snapshot.TenantID]*store.Migration{}
	for _, m := range migrations {
		migrating[m.Tenant] = &m
	}
	for _, t := range tenants {
		s.Tenants = append(s.Tenants, snapshot.Tenant{
			ID: t.ID, Name: t.Name, Mode: t.Mode, Quota: t.Quota, Policy: t.Policy, Suspended: t.Suspended != "",
			Credentials: byTenant[t.ID], Placement: f.placement(t, migrating[t.ID]), KeyLimits: keyLimits[t.ID],
		})
	}
	for _, fault := range faults {
		s.Faults = append(s.Faults, fault.Fault)
	}
	body, err := json.Marshal(s)
	if err != nil {
		return nil, fmt.Errorf("encode the snapshot: %w", err)
	}
	return &edition{version: version, body: body, replaced: make(chan struct{})}, nil
}
