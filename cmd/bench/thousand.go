package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
)

// thousandTenants compares a gateway of 1,000 busy tenants with a gateway of 100. They take turns under
// the load of many-tenants, with the default deadline. There are two gateways so that the upkeep of the
// other 900 tenants does not add to the cost of the 100.
//
// Before the turns, the larger gateway is restarted once for each round, and all its tenants connect and
// write their keys at once. Neither those cold starts nor the turns may have an error.
func thousandTenants(ctx context.Context, host *devstack.Host, s settings) (_ []verdict, err error) {
	cpus, err := splitCores(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, cpus.rejoin(ctx)) }()
	var cold, warm failures
	hundred := contender{name: "100 tenants", load: manyTenants().with(func(l *load) { l.failures = &warm })}
	thousand := contender{name: "1,000 tenants", load: hundred.load.with(func(l *load) { l.connections *= 10 })}
	for _, c := range []*contender{&hundred, &thousand} {
		if c.proxy, err = (gatewaySetup{launcher: cpus.launcher(), tenants: c.load.tenants()}).start(ctx, host, s); err != nil {
			return nil, err
		}
		fmt.Println(c.load)
	}

	fmt.Println()
	gateway := thousand.proxy.places[0].gateway
	for round := range s.Rounds {
		// A new process has no connection to a node for any tenant.
		if err := gateway.Restart(ctx); err != nil {
			return nil, err
		}
		before, began := cold.total(), time.Now()
		thousand.load.fillAtOnce(ctx, thousand.proxy.places, &cold)
		fmt.Printf("cold start %d: %.2f s, %d errors\n", round+1, time.Since(began).Seconds(), cold.total()-before)
	}
	cold.print()

	thousand.proxy.pid = gateway.PID()
	medians, err := takeTurns(ctx, s, hundred, thousand)
	warm.print()
	// An interrupt closes the connections, which must not pass for errors of the gateway.
	if err := errors.Join(err, ctx.Err()); err != nil {
		return nil, err
	}
	return []verdict{
		{what: "CPU per operation of 1,000 tenants against 100", value: medians[1].cpuMicros / medians[0].cpuMicros, limit: 1.5, unit: "×"},
		{what: "errors as 1,000 tenants start at once", value: float64(cold.total())},
		{what: "errors in the turns of 100 and 1,000 tenants", value: float64(warm.total())},
	}, nil
}

// fillAtOnce has every tenant connect, sign in and write its keys, without waiting for any other.
func (l load) fillAtOnce(ctx context.Context, tenants []endpoint, failed *failures) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	var group sync.WaitGroup
	start := make(chan struct{})
	for _, tenant := range tenants {
		group.Go(func() {
			<-start
			c, err := dial(ctx, tenant)
			for next, left := l.everyKey(), l.keys/l.connections; left > 0 && err == nil; left -= l.pipeline {
				err = c.exchange(min(left, l.pipeline), next, failed.see)
			}
			if err != nil {
				failed.add(err.Error())
			}
		})
	}
	close(start)
	group.Wait()
}
