package main

import (
	"context"
	"fmt"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/tenantd/api"
)

// writeRates are medians, in commands a second.
type writeRates struct{ newKeys, overwritesFull, overwritesBelow float64 }

// writesAtQuota measures what eviction and write credit cost a full tenant. Pipelined SETs run at full
// speed, in turns of a second. They first add new keys to a tenant that fills its quota. They then
// overwrite workingKeys keys, in turn in that tenant and in a tenant that holds nothing else. Two bare
// Valkeys with allkeys-lru, and the quota as their maxmemory, get the same loads.
func writesAtQuota(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	p, err := startPlatform(ctx, host, s, countableCluster())
	if err != nil {
		return nil, err
	}
	var tenants, bare [2]endpoint
	for i, name := range []string{"full", "below"} {
		if tenants[i], err = p.addTenant(ctx, api.NewTenant{Name: name, Quota: api.QuotaPatch{MemoryBytes: new(int64(quotaBytes))}}); err != nil {
			return nil, err
		}
		if bare[i], err = startBare(ctx, host, quotaBytes); err != nil {
			return nil, err
		}
	}
	fmt.Printf("SETs of %d bytes on %d connections at pipeline 16, with a quota or maxmemory of %d MiB\n\n", valueBytes, connections, quotaBytes>>20)
	fmt.Printf("%-14s %12s %22s %12s %8s %8s\n", "", "new keys/s", "overwrites/s at quota", "below", "ratio", "use")
	ours, err := measureWrites(ctx, tenants[0], tenants[1], s.Rounds)
	if err != nil {
		return nil, err
	}
	if _, err := measureWrites(ctx, bare[0], bare[1], s.Rounds); err != nil {
		return nil, err
	}
	return []verdict{
		{what: "new keys a second at quota", value: ours.newKeys, bound: atLeast, limit: 20_000},
		{what: "overwrite speed at quota against below", value: 100 * ours.overwritesFull / ours.overwritesBelow, bound: atLeast, limit: 80, unit: "%"},
	}, nil
}

// measureWrites fills one endpoint, leaves the other with only the working set,
// and prints their speeds. Their overwrites take turns, so that a drift in the
// machine's speed favours neither.
func measureWrites(ctx context.Context, full, below endpoint, rounds int) (writeRates, error) {
	use, err := newCensus(ctx, full)
	if err != nil {
		return writeRates{}, err
	}
	if err := store(ctx, full, "old:", quotaBytes/valueBytes); err != nil {
		return writeRates{}, err
	}
	fresh, overwrite := set("new:", counting()), set(workingPrefix, uniform(workingKeys))
	var newKeys, atQuota, belowQuota []float64
	turn := func(into *[]float64, to endpoint, next command) error {
		writer := crowd{to: to, connections: connections, step: pipelined(16, next)}
		return writer.during(ctx, func(ctx context.Context) error {
			served, err := rates(ctx, time.Second, &writer.tally)
			*into = append(*into, served[0])
			return err
		})
	}
	for range rounds {
		if err := turn(&newKeys, full, fresh); err != nil {
			return writeRates{}, err
		}
	}
	for _, to := range []endpoint{full, below} {
		if err := store(ctx, to, workingPrefix, workingKeys); err != nil {
			return writeRates{}, err
		}
	}
	for range rounds {
		if err := turn(&atQuota, full, overwrite); err != nil {
			return writeRates{}, err
		}
		if err := turn(&belowQuota, below, overwrite); err != nil {
			return writeRates{}, err
		}
	}
	bytes, err := use.count(ctx)
	if err != nil {
		return writeRates{}, err
	}
	got, fullness := writeRates{median(newKeys), median(atQuota), median(belowQuota)}, float64(bytes)/quotaBytes
	fmt.Printf("%-14s %12.0f %22.0f %12.0f %7.2f× %7.2f×\n", full.side, got.newKeys, got.overwritesFull, got.overwritesBelow, got.overwritesFull/got.overwritesBelow, fullness)
	if full.side == ourSide && fullness < 0.9 {
		return writeRates{}, fmt.Errorf("the tenant was not at its quota, but at %.2f of it", fullness)
	}
	return got, nil
}
