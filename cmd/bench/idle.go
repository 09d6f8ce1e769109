package main

import (
	"context"
	"fmt"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

const (
	idlers = 1000
	// idleWindow is one measurement, because a median of short ones would leave
	// out work that is done only now and then.
	idleWindow = 20 * time.Second
	idleAfter  = 5 * time.Second
)

// idleTenants measures the gateway's CPU while its tenants do nothing. The tenants share one standalone
// node, and each writes a key and keeps a connection open. CPU time is taken over idleWindow, starting
// idleAfter after the last write.
func idleTenants(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	p, err := startPlatform(ctx, host, s, devstack.ClusterOptions{Kind: snapshot.KindStandalone, MaxMemory: 4 << 30})
	if err != nil {
		return nil, err
	}
	places, err := p.addTenants(ctx, idlers, api.NewTenant{Mode: snapshot.ModeSingle, Quota: api.QuotaPatch{MemoryBytes: new(int64(1 << 20))}})
	if err != nil {
		return nil, err
	}
	bare, err := startBare(ctx, host, 0)
	if err != nil {
		return nil, err
	}
	for range idlers {
		places = append(places, bare)
	}
	clients := make([]*client, len(places))
	for i, place := range places {
		if clients[i], err = dial(ctx, place); err != nil {
			return nil, err
		}
		if _, err := clients[i].do("SET", fmt.Sprint("key:", i), filler(valueBytes)); err != nil {
			return nil, err
		}
	}
	fmt.Printf("%d tenants, each with a key and a connection, for %v from %v after the last write\n\n", idlers, idleWindow, idleAfter)
	if err := sleep(ctx, idleAfter); err != nil {
		return nil, err
	}

	percents, err := corePercents(ctx, idleWindow, p.Gateways[0].PID(), p.Clusters[0].Nodes()[0].PID(), bare.nodes[0].PID())
	if err != nil {
		return nil, err
	}
	for i, name := range []string{ourSide, "the node behind it", bareSide} {
		fmt.Printf("%-20s %6.2f%% of a core\n", name, percents[i])
	}
	for _, c := range clients {
		if _, err := c.do("PING"); err != nil {
			return nil, fmt.Errorf("an idle connection did not stay open: %w", err)
		}
	}
	return []verdict{{what: "gateway's CPU with 1,000 idle tenants", value: percents[0], bound: under, limit: 2, unit: "% of a core"}}, nil
}

// corePercents returns the part of a core that each process uses during the next while.
func corePercents(ctx context.Context, while time.Duration, pids ...int) (percents []float64, err error) {
	before, began := make([]float64, len(pids)), time.Now()
	for i, pid := range pids {
		if before[i], err = cpuSeconds(pid); err != nil {
			return nil, err
		}
	}
	if err := sleep(ctx, while); err != nil {
		return nil, err
	}
	for i, pid := range pids {
		after, err := cpuSeconds(pid)
		if err != nil {
			return nil, err
		}
		percents = append(percents, 100*(after-before[i])/time.Since(began).Seconds())
	}
	return percents, nil
}

// upkeep measures the CPU that tenantd spends on watching an idle cluster, which has about as many
// tenants as a full one. tenantd visits the nodes of larger clusters less often, so the figure does not
// scale with the number of nodes. It has no target.
func upkeep(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	const nodes, tenants, window = 10, 200, time.Minute
	p, err := startPlatform(ctx, host, s, devstack.ClusterOptions{Primaries: nodes, MaxMemory: 1 << 30})
	if err != nil {
		return nil, err
	}
	if _, err := p.addTenants(ctx, tenants, api.NewTenant{Quota: api.QuotaPatch{MemoryBytes: new(int64(1 << 20))}}); err != nil {
		return nil, err
	}
	if err := sleep(ctx, idleAfter); err != nil {
		return nil, err
	}
	percents, err := corePercents(ctx, window, p.Tenantd.PID())
	if err == nil {
		fmt.Printf("tenantd with %d nodes of %d tenants, for %v: %.2f%% of a core\n", nodes, tenants, window, percents[0])
	}
	return nil, err
}
