package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/tenantd/api"
)

const (
	connectionQuota = 100
	// The waves of sign-ins are a second apart, and outlast the 6 s for which the ledger
	// remembers a gateway that fails to renew its connections.
	signInWaves = 8
)

// shortOfCPU checks that quotas hold on gateways that lack CPU. Two gateways share one CPU with a busy
// process, and another tenant floods both. In each round one new tenant sends the load of rateQuota, and
// a second tries to sign in eight times as many connections as its quota allows.
func shortOfCPU(ctx context.Context, host *devstack.Host, s settings) (verdicts []verdict, err error) {
	cpus, err := splitCores(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, cpus.rejoin(ctx)) }()
	p, err := startPlatform(ctx, host, s, devstack.ClusterOptions{}, cpus.launcher()...)
	if err != nil {
		return nil, err
	}
	second, err := p.StartGateway(ctx)
	if err != nil {
		return nil, err
	}
	flooder, err := p.addTenant(ctx, api.NewTenant{Name: "flood", Policy: api.PolicyPatch{TimeoutMS: new(int64(30_000))}})
	if err != nil {
		return nil, err
	}
	if err := store(ctx, flooder, workingPrefix, workingKeys); err != nil {
		return nil, err
	}
	// It stops by itself, well after the last round should have ended.
	spin := fmt.Sprintf("while ((SECONDS < %d)); do :; done", 60*(s.Rounds+1))
	busy, err := host.Run(ctx, devstack.Program{Name: "busy", Args: append(cpus.launcher(), "bash", "-c", spin)})
	if err != nil {
		return nil, err
	}

	// GETs alone would use up the CPU of the nodes before that of the gateways.
	gets, ping := pipelined(16, randomGet()), pings()
	both := func(c *client, t *tally) error { return errors.Join(gets(c, t), ping(c, t)) }
	floods := [2]crowd{{to: flooder, connections: connections, step: both}, {to: flooder, connections: connections, step: both}}
	floods[1].to.addr = second.Addr
	measure := func(ctx context.Context) error {
		percents, err := corePercents(ctx, 2*time.Second, p.Gateways[0].PID(), second.PID(), busy.PID())
		if err != nil {
			return err
		}
		fmt.Printf("of CPU %s, two flooded gateways get %.0f%% and %.0f%%, and a busy process %.0f%%\n", cpus.proxy, percents[0], percents[1], percents[2])
		verdicts, err = judgeQuotas(ctx, p, []string{flooder.addr, second.Addr}, s.Rounds)
		return err
	}
	err = floods[0].during(ctx, func(ctx context.Context) error { return floods[1].during(ctx, measure) })
	if err == nil && !busy.Running() {
		err = errors.New("the busy process ended before the last round")
	}
	return verdicts, err
}

// judgeQuotas has new tenants press on their rate and on their connections in each round, through all of addrs.
func judgeQuotas(ctx context.Context, p platform, addrs []string, rounds int) ([]verdict, error) {
	fmt.Printf("%d GETs a second against a quota of %d, then %d sign-ins against one of %d\n\n", offeredRate, opsQuota, signInWaves*connectionQuota, connectionQuota)
	fmt.Printf("%-10s %12s %12s %12s\n", "", "served/s", "of quota", "connections")
	var distances, held []float64
	var refusals failures
	for round := range rounds {
		paced, errPaced := p.addTenant(ctx, api.NewTenant{Name: fmt.Sprint("rate-", round), Quota: api.QuotaPatch{MemoryBytes: new(int64(1 << 20)), OpsPerSecond: new(int64(opsQuota))}})
		capped, errCapped := p.addTenant(ctx, api.NewTenant{Name: fmt.Sprint("connections-", round), Quota: api.QuotaPatch{MemoryBytes: new(int64(1 << 20)), Connections: new(int64(connectionQuota))}})
		if err := errors.Join(errPaced, errCapped); err != nil {
			return nil, err
		}
		served, err := offer(ctx, paced, addrs, len(addrs))
		if err != nil {
			return nil, err
		}
		open, err := holdConnections(ctx, capped, addrs, &refusals)
		if err != nil {
			return nil, err
		}
		fmt.Printf("round %-4d %12.0f %11.3f× %12d\n", round+1, served, served/opsQuota, open)
		distances, held = append(distances, 100*math.Abs(served/opsQuota-1)), append(held, float64(open))
	}
	refusals.print()
	return []verdict{
		{what: "rate's distance from the quota, short of CPU", value: median(distances), limit: 10, unit: "%"},
		{what: "most connections held in any round, short of CPU", value: slices.Max(held), limit: connectionQuota},
		{what: "connections granted, short of CPU", value: median(held), bound: atLeast, limit: 0.9 * connectionQuota},
	}, nil
}

// holdConnections tries a whole quota of sign-ins at once in each wave, and closes none that succeeds.
// It returns how many of them still answer at the end.
func holdConnections(ctx context.Context, tenant endpoint, addrs []string, refusals *failures) (open int, err error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	clients := make([]*client, signInWaves*connectionQuota)
	for wave := range slices.Chunk(clients, connectionQuota) {
		var group sync.WaitGroup
		for i := range wave {
			to := tenant
			to.addr = addrs[i%len(addrs)]
			group.Go(func() {
				if c, err := dial(ctx, to); err != nil {
					refusals.add(err.Error())
				} else {
					wave[i] = c
				}
			})
		}
		group.Wait()
		if err := sleep(ctx, time.Second); err != nil {
			return 0, err
		}
	}
	// All are asked before any is heard, since a starved gateway is slow to answer each.
	clients = slices.DeleteFunc(clients, func(c *client) bool { return c == nil || c.send(1, fixed("PING")) != nil })
	for _, c := range clients {
		if _, err := c.receive(); err == nil {
			open++
		}
	}
	return open, nil
}
