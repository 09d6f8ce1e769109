package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/tenantd/api"
)

const (
	fewConnections  = 5
	manyConnections = 200
)

// fairShare checks that a tenant's share of a gateway does not depend on its number of connections. Two
// tenants send GETs at full speed, one on few connections and one on many. They take turns alone and
// together, with and without a pipeline. Together, their throughputs must be nearly equal, and the total
// must be near that of the faster tenant alone.
//
// The second target is hard to meet. A few connections that wait for their replies cannot use half of
// the machine, so equal shares leave some of it idle. Those connections are also slower on a busy
// machine, and short queues batch less well.
func fairShare(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	sides, err := startNeighbours(ctx, host, s, [2]api.NewTenant{{Name: "few"}, {Name: "many"}})
	if err != nil {
		return nil, err
	}
	fmt.Printf("GETs a second at full speed, on %d and on %d connections\n\n", fewConnections, manyConnections)
	fmt.Printf("%-32s %10s %10s %10s %10s %10s %8s\n", "", "few alone", "many alone", "few", "many", "total", "ratio")
	const row = "%-32s %10.0f %10.0f %10.0f %10.0f %10.0f %8.2f\n"

	var verdicts []verdict
	for _, pipeline := range []int{1, 16} {
		for _, pair := range sides {
			mixes := [][2]int{{fewConnections, 0}, {0, manyConnections}, {fewConnections, manyConnections}}
			turns, err := alternate(s.Rounds, mixes, func(mix [2]int) ([]float64, error) { return compete(ctx, pair, mix, pipeline) })
			if err != nil {
				return nil, err
			}
			label := fmt.Sprintf("%s, pipeline %d", pair[0].side, pipeline)
			var fewAlone, manyAlone, few, many, total, ratio []float64
			for round := range s.Rounds {
				fewAlone, manyAlone = append(fewAlone, turns[0][round][0]), append(manyAlone, turns[1][round][1])
				f, m := turns[2][round][0], turns[2][round][1]
				few, many, total, ratio = append(few, f), append(many, m), append(total, f+m), append(ratio, min(f, m)/max(f, m))
				fmt.Printf(row, fmt.Sprintf("round %d %s", round+1, label), fewAlone[round], manyAlone[round], f, m, f+m, ratio[round])
			}
			fmt.Printf(row, "median "+label, median(fewAlone), median(manyAlone), median(few), median(many), median(total), median(ratio))
			if pair[0].side == ourSide {
				verdicts = append(verdicts, verdict{
					what:  fmt.Sprintf("smaller throughput against the larger, pipeline %d", pipeline),
					value: median(ratio), bound: atLeast, limit: 0.95, unit: "×",
				}, verdict{
					what:  fmt.Sprintf("their total against the faster tenant alone, pipeline %d", pipeline),
					value: median(total) / max(median(fewAlone), median(manyAlone)), bound: atLeast, limit: 0.9, unit: "×",
				})
			}
		}
	}
	return verdicts, nil
}

// compete gives each neighbour its number of connections in mix, and returns their rates over
// two seconds, after the first.
func compete(ctx context.Context, pair neighbours, mix [2]int, pipeline int) (served []float64, err error) {
	few := crowd{to: pair[0], connections: mix[0], step: pipelined(pipeline, randomGet())}
	many := crowd{to: pair[1], connections: mix[1], step: pipelined(pipeline, randomGet())}
	measure := func(ctx context.Context) (err error) {
		if err := sleep(ctx, time.Second); err != nil {
			return err
		}
		served, err = rates(ctx, 2*time.Second, &few.tally, &many.tally)
		return err
	}
	err = many.during(ctx, func(ctx context.Context) error { return few.during(ctx, measure) })
	return served, errors.Join(err, few.refusals(), many.refusals())
}
