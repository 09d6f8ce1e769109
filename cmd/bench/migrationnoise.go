package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/tenantd/api"
)

const (
	// A turn is as long as the backfill of backfillKeys at the default rate. That is
	// also long enough for the hot list to be copied again.
	backfillKeys = 50_000
	backfillTurn = 10 * time.Second
	// The hot list has hotElements of hotElementBytes, and is changed hotListRate times a second.
	hotElements, hotElementBytes, hotListRate = 10_000, 1000, 100
)

// migrationNeighbour compares a quiet tenant's p99 beside a migration with its p99 when nothing is being
// copied. The quiet tenant has keys on the nodes of both sides. A round is backfillTurn without a
// migration, and then the first backfillTurn of a migration at the default rate.
//
// The moving tenant first has backfillKeys small keys, and then one 10 MB list that it changes
// throughout. Setting a migration up slows a few reads, so the p99 of the first two seconds is printed
// too.
func migrationNeighbour(ctx context.Context, host *devstack.Host, s settings) (verdicts []verdict, err error) {
	m, err := startMoving(ctx, host, s, backfillKeys)
	if err != nil {
		return nil, err
	}
	// It shares the nodes of both sides.
	quiet := quietTenant{}
	if quiet.at, err = m.addTenant(ctx, api.NewTenant{Name: "quiet", Clusters: []string{"alpha", "beta"}}); err == nil {
		err = store(ctx, quiet.at, workingPrefix, workingKeys)
	}
	if err != nil {
		return nil, err
	}
	fmt.Printf("%d GETs a second, beside a tenant that is being copied\n\n", quietRate)
	fmt.Printf("%-22s %13s %13s %8s %20s %12s\n", "", "p99 alone ms", "beside ms", "ratio", "in the first 2 s ms", "MiB copied")
	compare := func(name, what string) error {
		const row = "%-22s %13.3f %13.3f %7.2f× %20.3f %12.1f\n"
		var alone, beside, opening, copied []float64
		for round := range s.Rounds {
			without, err := quiet.read(ctx, backfillTurn)
			if err != nil {
				return err
			}
			with, copiedMiB, err := m.beside(ctx, &quiet)
			if err != nil {
				return err
			}
			alone, beside = append(alone, p99Millis(without)), append(beside, p99Millis(with))
			opening, copied = append(opening, p99Millis(with[:2*quietRate])), append(copied, copiedMiB)
			fmt.Printf(row, fmt.Sprintf("round %d %s", round+1, name), alone[round], beside[round], beside[round]/alone[round], opening[round], copiedMiB)
		}
		ratio := median(beside) / median(alone)
		fmt.Printf(row, "median "+name, median(alone), median(beside), ratio, median(opening), median(copied))
		verdicts = append(verdicts, verdict{what: "neighbour's p99 beside " + what + ", against alone", value: ratio, limit: 2, unit: "×"})
		return nil
	}
	if err := compare("small keys", "a backfill"); err != nil {
		return nil, err
	}

	// With nothing else to copy, each turn begins with the list.
	c, err := dial(ctx, m.at)
	if err == nil {
		_, err = c.do("FLUSHDB")
	}
	for i := 0; i < hotElements && err == nil; i++ {
		_, err = c.do("RPUSH", "hot", filler(hotElementBytes))
	}
	if err != nil {
		return nil, err
	}
	hot := stream{to: m.at, perSecond: hotListRate, command: fixed("LSET", "hot", "0", filler(hotElementBytes))}
	err = hot.during(ctx, func(context.Context) error { return compare("hot list", "a hot 10 MB list") })
	return append(verdicts, verdict{what: "neighbour's errors beside a migration", value: float64(quiet.errors)}), err
}

// beside measures a quiet tenant from the start of a migration, which it then cancels.
func (m *moving) beside(ctx context.Context, quiet *quietTenant) (latencies []time.Duration, copiedMiB float64, err error) {
	if err = m.start(ctx, api.MigrationPatch{}); err == nil {
		latencies, err = quiet.read(ctx, backfillTurn)
	}
	if err != nil {
		return nil, 0, err
	}
	now, err := m.API.GetMigration(ctx, m.id)
	if err == nil && now.Progress.KeysCopied == 0 {
		err = errors.New("nothing was copied during the turn")
	}
	return latencies, float64(now.Progress.BytesCopied) / (1 << 20), cmp.Or(err, m.cancel(ctx))
}
