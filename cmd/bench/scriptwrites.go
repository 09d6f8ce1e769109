package main

import (
	"context"
	"fmt"
	"strconv"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/internal/snapshot"
)

const (
	scriptWriters    = 30
	scriptQuotaBytes = 64 << 20
	// writeScript stores ARGV[1] values of ARGV[2] bytes.
	writeScript = "local v = string.rep('x', tonumber(ARGV[2])) for i = 1, tonumber(ARGV[1]) do redis.call('SET', KEYS[1] .. ':' .. i, v) end"
)

// scriptWrites checks that scripts cannot take a tenant far past its memory quota. A script first runs
// once with little to write, so that the gateway takes it for cheap. It then runs on scriptWriters
// connections at once, and each run writes 10 MB. The tenant has no eviction.
func scriptWrites(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	p, err := startSharedNode(ctx, host, s)
	if err != nil {
		return nil, err
	}
	var ours neighbours
	for i, name := range []string{"writer", "neighbour"} {
		if ours[i], err = p.addSingle(ctx, name, scriptQuotaBytes, snapshot.EvictNone); err != nil {
			return nil, err
		}
	}
	bare, err := startBare(ctx, host, 0)
	if err != nil {
		return nil, err
	}
	fmt.Printf("%d scripts of 10 MB each, with a quota of %d MiB and no eviction\n\n", scriptWriters, scriptQuotaBytes>>20)
	fmt.Printf("%-12s %8s %9s %8s %22s %7s\n", "", "peak", "finished", "refused", "neighbour: longest ms", "errors")
	verdicts, err := writeByScripts(ctx, ours)
	if err != nil {
		return nil, err
	}
	_, err = writeByScripts(ctx, neighbours{bare, bare.nextDoor()})
	return verdicts, err
}

func writeByScripts(ctx context.Context, pair neighbours) ([]verdict, error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	use, err := newCensus(ctx, pair[0])
	if err != nil {
		return nil, err
	}
	writers := make([]*client, scriptWriters)
	for i := range writers {
		if writers[i], err = dial(ctx, pair[0]); err != nil {
			return nil, err
		}
	}
	if _, err := writers[0].do("EVAL", writeScript, "1", "small", "1", "1"); err != nil {
		return nil, err
	}
	var runs tally
	seen, err := standBy(ctx, pair[1], func(ctx context.Context) error {
		// They are sent without a pause, since the first reply tells the gateway their size.
		for i, c := range writers {
			if err := c.send(1, fixed("EVAL", writeScript, "1", strconv.Itoa(i), "1000", "10000")); err != nil {
				return err
			}
		}
		for _, c := range writers {
			reply, err := c.receive()
			if err != nil {
				return err
			}
			runs.count(reply)
		}
		return sleep(ctx, bystanderLead) // scripts that timed out may still be running
	})
	if err != nil {
		return nil, err
	}
	// Nothing is evicted or overwritten, so use is highest at the end.
	bytes, err := use.count(ctx)
	if err != nil {
		return nil, err
	}
	peak := float64(bytes) / scriptQuotaBytes
	fmt.Printf("%-12s %7.2f× %9d %8d %22.1f %7d\n", pair[0].side, peak, runs.served.Load(), runs.refused.Load(), seen.longestMillis(), seen.errors)
	return []verdict{
		{what: "peak use against the quota, many scripts at once", value: peak, limit: peakLimit, bound: under, unit: "×"},
		{what: "neighbour's errors, many scripts at once", value: float64(seen.errors)},
	}, nil
}
