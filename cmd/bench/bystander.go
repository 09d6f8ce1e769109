package main

import (
	"context"
	"math"
	"slices"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

const (
	// A bystander sends a SET every 5 ms, from bystanderLead before the load that it watches.
	bystanderRate = 200
	bystanderLead = time.Second
	// keptWaiting is the latency from which a SET counts as having waited for someone else.
	keptWaiting = 2 * time.Millisecond
)

// startSharedNode starts Leasehold in front of one standalone node.
func startSharedNode(ctx context.Context, host *devstack.Host, s settings) (platform, error) {
	return startPlatform(ctx, host, s, devstack.ClusterOptions{Kind: snapshot.KindStandalone, MaxMemory: 8 << 30})
}

// addSingle adds a tenant to a standalone node. The policies are the defaults, unless eviction is given.
func (p platform) addSingle(ctx context.Context, name string, memoryBytes int64, eviction snapshot.Eviction) (endpoint, error) {
	tenant := api.NewTenant{Name: name, Mode: snapshot.ModeSingle, Quota: api.QuotaPatch{MemoryBytes: &memoryBytes}}
	if eviction != "" {
		tenant.Policy.Eviction = &eviction
	}
	return p.addTenant(ctx, tenant)
}

// waits is what a bystander saw.
type waits struct {
	// latencies are of the SETs from the start of the load on, in their order.
	latencies []time.Duration
	errors    int64
}

// standBy has a neighbour send SETs on a fixed schedule while load runs.
func standBy(ctx context.Context, at endpoint, load func(context.Context) error) (waits, error) {
	neighbour := stream{to: at, perSecond: bystanderRate, command: set(workingPrefix, uniform(100))}
	err := neighbour.during(ctx, func(ctx context.Context) error {
		if err := sleep(ctx, bystanderLead); err != nil {
			return err
		}
		return load(ctx)
	})
	// A SET that was sent just before the load began can have waited for the load too.
	first := min(sentDuring(bystanderLead)-1, len(neighbour.latencies))
	return waits{neighbour.latencies[first:], neighbour.refused.Load()}, err
}

func sentDuring(d time.Duration) int { return int(d.Seconds() * bystanderRate) }

// longestMillis is NaN for no SETs, which meets no target.
func (w waits) longestMillis() float64 {
	if len(w.latencies) == 0 {
		return math.NaN()
	}
	return millis(slices.Max(w.latencies))
}

// percentWaiting returns the share of the load's first turn in which the neighbour was kept waiting. The
// neighbour sends its SETs whether or not earlier ones were answered, so they sample time evenly. The
// share of SETs that waited is therefore the share of the time.
func (w waits) percentWaiting(turn time.Duration) float64 {
	sampled := w.latencies[:min(len(w.latencies), sentDuring(turn))]
	var waited float64
	for _, latency := range sampled {
		if latency > keptWaiting {
			waited++
		}
	}
	return 100 * waited / float64(len(sampled))
}
