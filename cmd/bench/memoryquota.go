package main

import (
	"context"
	"fmt"
	"math"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/tenantd/api"
)

const (
	quotaBytes = 32 << 20
	peakLimit  = 1.25
	// sharedBytes is a bare Valkey's maxmemory. With only two quotas, the buffers
	// of large requests would fill it, and it would refuse them for ever.
	sharedBytes = 4 * quotaBytes
)

// spill is what came of one overfill.
type spill struct {
	// peak and settled are multiples of the quota.
	peak, settled float64
	took          time.Duration
	refused       int64
	// The neighbour's.
	lostKeys, refusedWrites int64
}

// memoryQuota has a tenant write ten times its quota, in each of the ways that overfills lists. A census
// counts the tenant's use on the nodes, at its peak and one second after the last write. Use need not
// settle near the quota under every load: a list that outgrows the quota, for example, is evicted whole.
//
// A neighbour holds workingKeys keys and adds 100 a second, and each of its keys is looked for
// afterwards. The same loads then run on a bare Valkey with allkeys-lru.
func memoryQuota(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	p, err := startPlatform(ctx, host, s, countableCluster())
	if err != nil {
		return nil, err
	}
	fmt.Printf("10× a quota of %d MiB; the bare Valkey has %d MiB, and allkeys-lru\n\n", quotaBytes>>20, sharedBytes>>20)
	fmt.Printf("%-30s %8s %8s %8s %8s %22s %8s\n", "", "peak", "settled", "seconds", "refused", "neighbour: keys lost", "refused")

	var verdicts []verdict
	var lost, refused int64
	for i, way := range overfills() {
		var ours neighbours
		for j, name := range []string{"writer", "neighbour"} {
			if ours[j], err = p.addTenant(ctx, api.NewTenant{Name: fmt.Sprintf("%s-%d", name, i), Quota: api.QuotaPatch{MemoryBytes: new(int64(quotaBytes))}}); err != nil {
				return nil, err
			}
		}
		got, err := spillBeside(ctx, way, ours)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", way.name, err)
		}
		lost, refused = lost+got.lostKeys, refused+got.refusedWrites
		verdicts = append(verdicts, verdict{what: "peak use against the quota, " + way.name, value: got.peak, limit: peakLimit, unit: "×"})
		if way.settles {
			verdicts = append(verdicts, verdict{
				what: "settled use's distance from the quota, " + way.name, value: 100 * math.Abs(got.settled-1), limit: 10, unit: "%",
			})
		}

		bare, err := startBare(ctx, host, sharedBytes)
		if err != nil {
			return nil, err
		}
		if _, err := spillBeside(ctx, way, neighbours{bare, bare.nextDoor()}); err != nil {
			return nil, fmt.Errorf("%s on a bare Valkey: %w", way.name, err)
		}
		if err := bare.nodes[0].Stop(); err != nil {
			return nil, err
		}
	}
	return append(verdicts,
		verdict{what: "keys that the neighbour lost", value: float64(lost)},
		verdict{what: "writes of the neighbour that were refused", value: float64(refused)},
	), nil
}

// spillBeside has the first of pair overfill while the second keeps writing new
// keys, and prints the outcome.
func spillBeside(ctx context.Context, way overfill, pair neighbours) (got spill, err error) {
	use, err := newCensus(ctx, pair[0])
	if err != nil {
		return spill{}, err
	}
	if err := store(ctx, pair[1], workingPrefix, workingKeys); err != nil {
		return spill{}, err
	}
	next := counting()
	neighbour := stream{to: pair[1], perSecond: 100, command: set(workingPrefix, func() int { return workingKeys + next() })}
	err = neighbour.during(ctx, func(ctx context.Context) (err error) {
		got, err = spillAlone(ctx, way, pair[0], use)
		return err
	})
	if err != nil {
		return spill{}, err
	}
	found, err := countPresent(ctx, pair[1], workingKeys+next())
	if err != nil {
		return spill{}, err
	}
	got.lostKeys, got.refusedWrites = max(0, workingKeys+neighbour.served.Load()-found), neighbour.refused.Load()
	fmt.Printf("%-30s %7.2f× %7.2f× %8.1f %8d %22d %8d\n", way.name+", "+pair[0].side,
		got.peak, got.settled, got.took.Seconds(), got.refused, got.lostKeys, got.refusedWrites)
	if err := neighbour.refusals(); err != nil {
		fmt.Println("  of the neighbour's,", err)
	}
	return got, nil
}

func spillAlone(ctx context.Context, way overfill, to endpoint, use census) (got spill, err error) {
	var peak int
	written := make(chan struct{})
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		peak, err = use.peak(groupCtx, quotaBytes, peakLimit*quotaBytes, written)
		return err
	})
	group.Go(func() (err error) {
		defer close(written)
		began := time.Now()
		got.refused, err = way.write(groupCtx, to, 10*quotaBytes)
		got.took = time.Since(began)
		return err
	})
	if err := group.Wait(); err != nil {
		return spill{}, err
	}
	if err := sleep(ctx, time.Second); err != nil {
		return spill{}, err
	}
	settled, err := use.count(ctx)
	got.peak, got.settled = float64(max(peak, settled))/quotaBytes, float64(settled)/quotaBytes
	return got, err
}

// countPresent returns how many of the working keys numbered below n exist.
func countPresent(ctx context.Context, at endpoint, n int) (found int64, err error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	c, err := dial(ctx, at)
	if err != nil {
		return 0, err
	}
	var replies tally
	err = c.exchange(n, onKey("EXISTS", workingPrefix, counting()), func(reply []byte) {
		replies.count(reply)
		exists, _ := resp.Integer(reply) // the tally has the errors
		found += exists
	})
	if err != nil {
		return 0, err
	}
	return found, replies.refusals()
}
