package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
)

// twoCores compares the CPU for each command of a gateway on two CPUs with that of a gateway on one.
// They take turns under the loads of pipeline-16 and pipeline-1.
//
// It then checks that one tenant can keep both event loops busy. With GET and SET, the nodes and the
// load would take most of the two CPUs, so the tenant sends pipelines of PINGs. The less busy loop must
// do a quarter of that work.
func twoCores(ctx context.Context, host *devstack.Host, s settings) (_ []verdict, err error) {
	cpus, err := splitCores(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, cpus.rejoin(ctx)) }()
	setup := usualGateway(cpus, 1)
	one, err := setup.start(ctx, host, s)
	if err != nil {
		return nil, err
	}
	setup.launcher = cpus.launcherOnBoth()
	two, err := setup.start(ctx, host, s)
	if err != nil {
		return nil, err
	}
	one.name, two.name = "one core", "two cores"
	verdicts, err := compareVariant(ctx, s, two, one, 1.15)
	if err != nil {
		return nil, err
	}
	share, err := lesserLoopShare(ctx, two.places[0], s.Rounds)
	return append(verdicts, verdict{what: "less busy loop's part of one large tenant's work", value: 100 * share, bound: atLeast, limit: 25, unit: "%"}), err
}

// lesserLoopShare floods a gateway from one tenant, and returns the median part of the work that the less
// busy of its two loops does. That is NaN if the gateway does not report two loops.
func lesserLoopShare(ctx context.Context, tenant endpoint, rounds int) (float64, error) {
	const turn = 2 * time.Second
	fmt.Printf("\npipelines of PINGs from one tenant on %d connections, for %v a round\n\n", connections, turn)
	fmt.Printf("%-10s %12s %14s %14s\n", "", "ops/s", "loop 0 busy s", "loop 1 busy s")
	var shares []float64
	flood := crowd{to: tenant, connections: connections, step: pings()}
	err := flood.during(ctx, func(ctx context.Context) error {
		// The gateway spreads a tenant only after it has seen a loop stay busy.
		if err := sleep(ctx, turn); err != nil {
			return err
		}
		for round := range rounds {
			before, errBefore := tenant.gateway.HTTP.Text(ctx, "/metrics")
			served, err := rates(ctx, turn, &flood.tally)
			after, errAfter := tenant.gateway.HTTP.Text(ctx, "/metrics")
			if err := errors.Join(errBefore, err, errAfter); err != nil {
				return err
			}
			first, second := busySeconds(after, 0)-busySeconds(before, 0), busySeconds(after, 1)-busySeconds(before, 1)
			fmt.Printf("round %-4d %12.0f %14.2f %14.2f\n", round+1, served[0], first, second)
			shares = append(shares, min(first, second)/(first+second))
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return median(shares), nil
}

var loopBusy = regexp.MustCompile(`(?m)^leasehold_gateway_loop_busy_seconds_total\{loop="(\d+)"\} (\S+)`)

// busySeconds finds a loop's busy time in a gateway's metrics, and is NaN if they lack it.
func busySeconds(metrics string, loop int) float64 {
	for _, match := range loopBusy.FindAllStringSubmatch(metrics, -1) {
		if seconds, err := strconv.ParseFloat(match[2], 64); err == nil && match[1] == strconv.Itoa(loop) {
			return seconds
		}
	}
	return math.NaN()
}
