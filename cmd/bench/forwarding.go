package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"example.com/leasehold/cmd/leasehold/devstack"
)

// forwarding compares the gateway with twemproxy under one load. It is the method of every scenario from
// pipeline-16 to many-tenants.
//
// The two proxies take turns on one CPU, each in front of its own three nodes. The nodes and the load
// share another CPU. Sign-in, quotas, metrics and hot-key sampling are on. A turn is SETs and then GETs
// of random keys. An error reply fails the run, and so does a shortfall in the nodes' own counts of SETs
// and hits.
//
// Without a pipeline most of the CPU goes to the kernel, for the client's one read and one write. With
// large values the kernel also clears and copies pages. A loop that polled less often would save CPU,
// but would raise the p50 past its target. A node in cluster mode takes an MGET for one slot only, so
// the gateway sends a command for each key where twemproxy sends one for each node.
//
// With many tenants, twemproxy has a pool for each. The same connections are then also measured as a
// single tenant, which costs the gateway less, because only one tenant's commands can share a write to a
// node.
type forwarding struct {
	what string
	load load
	// The targets are ratios to twemproxy, and 0 means that there is none. Those for
	// CPU and p50 are upper limits, and that for throughput is a lower one.
	cpu, p50, throughput float64
}

func (f forwarding) run(ctx context.Context, host *devstack.Host, s settings) (_ []verdict, err error) {
	cpus, err := splitCores(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, cpus.rejoin(ctx)) }()
	twemproxy, err := startTwemproxy(ctx, host, cpus, f.load.tenants())
	if err != nil {
		return nil, err
	}
	gateway, err := usualGateway(cpus, f.load.tenants()).start(ctx, host, s)
	if err != nil {
		return nil, err
	}
	fmt.Printf("%v\neach proxy on CPU %s; its %d nodes and the load on CPU %s\n", f.load, cpus.proxy, nodesPerProxy, cpus.rest)
	rivals := []contender{{gateway.name, gateway, f.load}, {twemproxy.name, twemproxy, f.load}}
	if f.load.tenants() > 1 {
		// The same connections and keys, all of one tenant.
		alone := gateway
		alone.places = slices.Repeat(gateway.places[:1], f.load.tenants())
		rivals = append(rivals, contender{"as one tenant", alone, f.load})
	}
	for _, s.Binary = range s.Against {
		other, err := usualGateway(cpus, f.load.tenants()).start(ctx, host, s)
		if err != nil {
			return nil, err
		}
		rivals = append(rivals, contender{filepath.Base(s.Binary), other, f.load})
	}
	medians, err := takeTurns(ctx, s, rivals...)
	if err != nil {
		return nil, err
	}
	return f.verdicts(medians[0], medians[1]), nil
}

func (f forwarding) verdicts(ours, theirs sample) []verdict {
	against := " against twemproxy's, " + f.what
	return slices.DeleteFunc([]verdict{
		{what: "CPU per operation" + against, value: ours.cpuMicros / theirs.cpuMicros, limit: f.cpu, unit: "×"},
		{what: "p50" + against, value: ours.p50Millis / theirs.p50Millis, limit: f.p50, unit: "×"},
		{what: "throughput" + against, value: ours.opsPerSecond / theirs.opsPerSecond, bound: atLeast, limit: f.throughput, unit: "×"},
	}, func(v verdict) bool { return v.limit == 0 })
}

// contender is a proxy under a load.
type contender struct {
	name  string
	proxy proxy
	load  load
}

// takeTurns returns each contender's medians. It changes who goes first each round, so
// that a drift in the machine's speed favours none.
func takeTurns(ctx context.Context, s settings, all ...contender) (medians []sample, err error) {
	for i := range all {
		all[i].load.requests = int(float64(all[i].load.requests) * s.Scale)
	}
	fmt.Printf("\n%-28s %10s %8s %10s %8s %8s\n", "for each command:", "CPU µs", "wakeups", "ops/s", "p50 ms", "p99 ms")
	samples := make([][]sample, len(all))
	for round := range s.Rounds {
		for turn := range all {
			i := (round + turn) % len(all)
			if err := all[i].load.fill(ctx, all[i].proxy); err != nil {
				return nil, err
			}
			measured, err := all[i].load.measure(ctx, all[i].proxy)
			if err != nil {
				return nil, err
			}
			measured.print(fmt.Sprintf("round %d %s", round+1, all[i].name))
			samples[i] = append(samples[i], measured)
		}
	}
	for i, c := range all {
		medians = append(medians, medianSample(samples[i]))
		medians[i].print("median " + c.name)
	}
	return medians, nil
}

func (s *sample) figures() []*float64 {
	return []*float64{&s.cpuMicros, &s.wakeups, &s.opsPerSecond, &s.p50Millis, &s.p99Millis}
}

// medianSample takes the median of each figure on its own.
func medianSample(samples []sample) (middle sample) {
	for i, figure := range middle.figures() {
		var values []float64
		for _, s := range samples {
			values = append(values, *s.figures()[i])
		}
		*figure = median(values)
	}
	return middle
}

func (s *sample) print(label string) {
	fmt.Printf("%-28s %10.2f %8.3f %10.0f %8.4f %8.2f\n", label, s.cpuMicros, s.wakeups, s.opsPerSecond, s.p50Millis, s.p99Millis)
}
