package main

import (
	"context"
	"errors"
	"fmt"

	"example.com/leasehold/internal/devstack"
)

// forwarding compares the gateway with twemproxy under one load.
type forwarding struct {
	load load
	// cpuRatio is the most CPU that the gateway may use, as a multiple of twemproxy's.
	cpuRatio float64
}

func (f forwarding) run(ctx context.Context, host *devstack.Host, s settings) (_ []verdict, err error) {
	f.load.requests = int(float64(f.load.requests) * s.Scale)
	cpus, err := splitCores(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, cpus.rejoin(ctx)) }()
	twemproxy, err := startTwemproxy(ctx, host, cpus)
	if err != nil {
		return nil, err
	}
	gateway, err := startGateway(ctx, host, cpus, s)
	if err != nil {
		return nil, err
	}
	fmt.Printf("%d SETs then as many GETs a turn: %d bytes, %d keys, %d connections, pipeline %d\n",
		f.load.requests, valueBytes, keys, connections, f.load.pipeline)
	fmt.Printf("each proxy on CPU %s; its %d nodes and the load on CPU %s\n\n", cpus.proxy, nodesPerProxy, cpus.rest)
	fmt.Printf("%-20s %12s %12s %12s\n", "", "CPU µs/op", "ops/s", "p99 ms")

	samples, err := f.takeTurns(ctx, [2]proxy{gateway, twemproxy}, s.Rounds)
	if err != nil {
		return nil, err
	}
	ours, theirs := medianSample(samples[0]), medianSample(samples[1])
	ratio := ours.cpuMicros / theirs.cpuMicros
	fmt.Println()
	printSample("median "+gateway.name, ours)
	printSample("median "+twemproxy.name, theirs)
	fmt.Printf("%-20s %11.2f× %11.2f× %11.2f×\n", "ratio", ratio, ours.opsPerSecond/theirs.opsPerSecond, ours.p99Millis/theirs.p99Millis)
	return []verdict{{
		what:  fmt.Sprintf("CPU per operation against twemproxy's, pipeline %d", f.load.pipeline),
		value: ratio, limit: f.cpuRatio, unit: "×",
	}}, nil
}

// takeTurns swaps who goes first each round, so that a drift in the machine's
// speed favours neither.
func (f forwarding) takeTurns(ctx context.Context, proxies [2]proxy, rounds int) (samples [2][]sample, err error) {
	for _, p := range proxies {
		if err := fill(ctx, p); err != nil {
			return samples, err
		}
	}
	for round := range rounds {
		for turn := range proxies {
			i := (round + turn) % len(proxies)
			s, err := f.load.measure(ctx, proxies[i])
			if err != nil {
				return samples, err
			}
			printSample(fmt.Sprintf("round %d %s", round+1, proxies[i].name), s)
			samples[i] = append(samples[i], s)
		}
	}
	return samples, nil
}

// medianSample takes the median of each figure on its own.
func medianSample(samples []sample) sample {
	var cpu, rate, p99 []float64
	for _, s := range samples {
		cpu, rate, p99 = append(cpu, s.cpuMicros), append(rate, s.opsPerSecond), append(p99, s.p99Millis)
	}
	return sample{cpuMicros: median(cpu), opsPerSecond: median(rate), p99Millis: median(p99)}
}

func printSample(label string, s sample) {
	fmt.Printf("%-20s %12.2f %12.0f %12.2f\n", label, s.cpuMicros, s.opsPerSecond, s.p99Millis)
}
