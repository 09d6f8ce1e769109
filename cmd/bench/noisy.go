package main

import (
	"context"
	"fmt"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/tenantd/api"
)

const (
	quietRate = 1000
	quietTurn = 2 * time.Second
)

// noisyNeighbour compares a quiet tenant's p99 beside a flood with its p99 alone. The quiet tenant sends
// GETs at quietRate without waiting for replies, so a stall shows in every command that is sent during
// it. A round is quietTurn alone, and then as long beside a tenant that sends pipelines at full speed
// against a quota of opsQuota. The flood's opening burst, of a second's quota, is included. The same is
// then measured on a bare Valkey.
func noisyNeighbour(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	sides, err := startNeighbours(ctx, host, s, [2]api.NewTenant{{Name: "quiet"}, {Name: "flood", Quota: api.QuotaPatch{OpsPerSecond: new(int64(opsQuota))}}})
	if err != nil {
		return nil, err
	}
	fmt.Printf("%d GETs a second, beside %d connections at pipeline 16 with a quota of %d\n\n", quietRate, connections, opsQuota)
	fmt.Printf("%-22s %13s %13s %8s %12s %8s\n", "", "p99 alone ms", "beside ms", "ratio", "flood ops/s", "errors")
	const row = "%-22s %13.3f %13.3f %7.2f× %12.0f %8d\n"

	var verdicts []verdict
	for _, pair := range sides {
		quiet := quietTenant{at: pair[0]}
		var alone, beside, flooded []float64
		for round := range s.Rounds {
			before := quiet.errors
			p99Alone, err := quiet.p99Millis(ctx)
			if err != nil {
				return nil, err
			}
			p99Beside, rate, err := quiet.besideFlood(ctx, pair[1])
			if err != nil {
				return nil, err
			}
			fmt.Printf(row, fmt.Sprintf("round %d %s", round+1, quiet.at.side), p99Alone, p99Beside, p99Beside/p99Alone, rate, quiet.errors-before)
			alone, beside, flooded = append(alone, p99Alone), append(beside, p99Beside), append(flooded, rate)
		}
		ratio := median(beside) / median(alone)
		fmt.Printf(row, "median "+quiet.at.side, median(alone), median(beside), ratio, median(flooded), quiet.errors)
		if quiet.at.side == ourSide {
			verdicts = []verdict{
				{what: "quiet tenant's p99 beside a flood, against alone", value: ratio, limit: 1.3, unit: "×"},
				{what: "quiet tenant's errors", value: float64(quiet.errors)},
			}
		}
	}
	return verdicts, nil
}

type quietTenant struct {
	at     endpoint
	errors int64
}

func (q *quietTenant) p99Millis(ctx context.Context) (float64, error) {
	latencies, err := q.read(ctx, quietTurn)
	return p99Millis(latencies), err
}

// read returns the latency of each read in a turn, in their order.
func (q *quietTenant) read(ctx context.Context, turn time.Duration) ([]time.Duration, error) {
	load := stream{to: q.at, perSecond: quietRate, command: randomGet()}
	err := load.during(ctx, lasting(turn))
	q.errors += load.refused.Load()
	return load.latencies, err
}

// besideFlood starts with the flood, so it includes the burst that a rested
// quota allows.
func (q *quietTenant) besideFlood(ctx context.Context, from endpoint) (p99Millis, floodRate float64, err error) {
	flood := crowd{to: from, connections: connections, step: pipelined(16, randomGet())}
	err = flood.during(ctx, func(ctx context.Context) (err error) {
		began := time.Now()
		p99Millis, err = q.p99Millis(ctx)
		floodRate = float64(flood.served.Load()) / time.Since(began).Seconds()
		return err
	})
	return p99Millis, floodRate, err
}
