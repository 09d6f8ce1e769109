package main

import (
	"context"
	"errors"
	"fmt"

	"example.com/leasehold/cmd/leasehold/devstack"
)

func largeValues(pipeline, requests int) load {
	return standard(pipeline, requests).with(func(l *load) { l.valueBytes, l.keys = 16<<10, 1000 })
}

func mget(pipeline, requests int) load {
	return standard(pipeline, requests).with(func(l *load) { l.width = 20 })
}

func manyTenants() load {
	return standard(16, 320_000).with(func(l *load) { l.own, l.connections = true, 100 })
}

// tenfold checks that the gateway's cost grows no faster than its work. One gateway takes turns under a
// load and under the same load with ten times the pipeline depth, MGET width, value size or connections.
// The CPU for a wider MGET or a larger value is divided by ten, since such a command is ten times the
// work.
func tenfold(ctx context.Context, host *devstack.Host, s settings) (verdicts []verdict, err error) {
	cpus, err := splitCores(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, cpus.rejoin(ctx)) }()
	gateway, err := usualGateway(cpus, 1).start(ctx, host, s)
	if err != nil {
		return nil, err
	}
	for _, dimension := range []struct {
		what string
		from load
		grow func(*load)
		// work is how many times more a command then asks for.
		work float64
	}{
		{"pipeline depth", standard(16, 500_000), func(l *load) { l.pipeline *= 10 }, 1},
		{"MGET width", mget(1, 40_000), func(l *load) { l.width, l.requests = l.width*10, l.requests/10 }, 10},
		{"value size", largeValues(1, 20_000), func(l *load) { l.valueBytes, l.requests = l.valueBytes*10, l.requests/5 }, 10},
		{"connections", standard(1, 60_000), func(l *load) { l.connections *= 10 }, 1},
	} {
		to := dimension.from.with(dimension.grow)
		fmt.Printf("\nonce:      %v\nten times: %v\n", dimension.from, to)
		medians, err := takeTurns(ctx, s, contender{"once", gateway, dimension.from}, contender{"ten times", gateway, to})
		if err != nil {
			return nil, err
		}
		verdicts = append(verdicts, verdict{
			what: "CPU for the same work at ten times the " + dimension.what, value: medians[1].cpuMicros / dimension.work / medians[0].cpuMicros, limit: 1, unit: "×",
		})
	}
	return verdicts, nil
}
