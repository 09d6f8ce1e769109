package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/leasehold/internal/devstack"
	"example.com/leasehold/internal/rest"
)

const (
	fewConnections  = 5
	manyConnections = 200
)

// fairShare has two tenants with very different numbers of connections compete.
func fairShare(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	sides, err := startNeighbours(ctx, host, s, [2]rest.Tenant{{Name: "few"}, {Name: "many"}})
	if err != nil {
		return nil, err
	}
	fmt.Printf("GETs at full speed on %d and on %d connections\n\n", fewConnections, manyConnections)
	fmt.Printf("%-32s %12s %12s %12s %8s\n", "", "few ops/s", "many ops/s", "total", "ratio")
	const row = "%-32s %12.0f %12.0f %12.0f %8.2f\n"

	var verdicts []verdict
	for _, pipeline := range []int{1, 16} {
		for _, pair := range sides {
			label := fmt.Sprintf("%s, pipeline %d", pair[0].side, pipeline)
			var few, many, total, ratio []float64
			err := compete(ctx, pair, pipeline, s.Rounds, func(f, m float64) {
				few, many, total, ratio = append(few, f), append(many, m), append(total, f+m), append(ratio, min(f, m)/max(f, m))
				fmt.Printf(row, fmt.Sprintf("round %d %s", len(few), label), f, m, f+m, ratio[len(ratio)-1])
			})
			if err != nil {
				return nil, err
			}
			fmt.Printf(row, "median "+label, median(few), median(many), median(total), median(ratio))
			if pair[0].side == ourSide {
				verdicts = append(verdicts, verdict{
					what:  fmt.Sprintf("smaller throughput against the larger, pipeline %d", pipeline),
					value: median(ratio), bound: atLeast, limit: 0.8, unit: "×",
				})
			}
		}
	}
	return verdicts, nil
}

// compete runs both loads without a break, and reports their rates in each round.
func compete(ctx context.Context, pair neighbours, pipeline, rounds int, report func(few, many float64)) error {
	few := crowd{to: pair[0], connections: fewConnections, step: pipelined(pipeline, randomGet())}
	many := crowd{to: pair[1], connections: manyConnections, step: pipelined(pipeline, randomGet())}
	measure := func(ctx context.Context) error {
		if err := sleep(ctx, time.Second); err != nil {
			return err
		}
		for range rounds {
			served, err := rates(ctx, 2*time.Second, &few.tally, &many.tally)
			if err != nil {
				return err
			}
			report(served[0], served[1])
		}
		return nil
	}
	err := many.during(ctx, func(ctx context.Context) error { return few.during(ctx, measure) })
	return errors.Join(err, few.refusals(), many.refusals())
}
