package main

import (
	"context"
	"fmt"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// bookedPercent of the node's maxmemory is the tenants' quotas.
const bookedPercent = 70

// setUp is a way to give the workloads memory.
type setUp int

const (
	// These three have the same maxmemory in all.
	valkeyEach setUp = iota
	sharedValkey
	leasehold
	// quotaAlone is what a tenant is guaranteed: a Valkey with its quota as room for data.
	quotaAlone

	setUps
)

func (s setUp) String() string {
	return [...]string{valkeyEach: "a Valkey each", sharedValkey: "shared Valkey", leasehold: "Leasehold", quotaAlone: "quota alone"}[s]
}

// pool is all the set-ups for one amount of memory.
type pool struct {
	platform
	maxMemory, quota int
	// emptyBytes is what a bare Valkey uses without keys.
	emptyBytes int
	workloads  []poolWorkload
	// applications are in the order of the workloads, and each has a cache for every setUp.
	applications []*application
}

func startPool(ctx context.Context, host *devstack.Host, s settings, workloads []poolWorkload, maxMemory int) (_ *pool, err error) {
	p := &pool{workloads: workloads, maxMemory: maxMemory, quota: maxMemory * bookedPercent / 100 / len(workloads)}
	if p.platform, err = startPlatform(ctx, host, s, devstack.ClusterOptions{Kind: snapshot.KindStandalone, MaxMemory: int64(maxMemory)}); err != nil {
		return nil, err
	}
	shared, err := startBare(ctx, host, maxMemory)
	if err != nil {
		return nil, err
	}
	for _, w := range workloads {
		if err := p.add(ctx, host, w, shared); err != nil {
			return nil, fmt.Errorf("%s: %w", w.name, err)
		}
		shared = shared.nextDoor()
	}
	return p, nil
}

// add gives a workload its place in every set-up.
func (p *pool) add(ctx context.Context, host *devstack.Host, w poolWorkload, shared endpoint) error {
	own, err := startBare(ctx, host, p.maxMemory/len(p.workloads))
	if err != nil {
		return err
	}
	tenant, err := p.addTenant(ctx, api.NewTenant{
		Name: w.name, Mode: snapshot.ModeSingle,
		Quota: api.QuotaPatch{MemoryBytes: new(int64(p.quota)), BurstMemoryBytes: new(int64(p.maxMemory))},
	})
	if err != nil {
		return err
	}
	items, caches := newCatalog(w.keyBytes, w.valueBytes), make([]*cache, setUps)
	for way, at := range []endpoint{valkeyEach: own, sharedValkey: shared, leasehold: tenant} {
		if caches[way], err = openCache(ctx, items, at); err != nil {
			return err
		}
	}
	if caches[quotaAlone], p.emptyBytes, err = startCacheWithRoom(ctx, host, items, p.quota); err != nil {
		return err
	}
	p.applications = append(p.applications, &application{caches: caches, draw: zipf(w.items(), w.exponent), readsPerSecond: w.readsPerSecond})
	return nil
}
