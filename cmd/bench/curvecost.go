package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/pprof/profile"
	"golang.org/x/sync/errgroup"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/tenantd/api"
)

const (
	curvePackage = gatewayPackages + "hitrate"

	// Every item fits in the quota, and commands come 16 at a time. Eviction, big values or
	// more system calls would add to the gateway's other work, and make the curve's share look smaller.
	costItems, costValueBytes, costQuota = 100_000, 100, 32 << 20
	costPipeline, costConnections        = 16, 40
	// costSeenItems are read by each tenant beforehand, so that its sample is as big as it gets.
	costSeenItems = 50_000

	// The warm-up leaves time for the first curves. The period gives about a thousand CPU samples.
	costWarmUp, costPeriod = 15 * time.Second, 30 * time.Second

	// fineHeapProfile samples every 4 KiB that is allocated. Go's usual 512 KiB is more than a tenant's whole allowance.
	fineHeapProfile = "GODEBUG=memprofilerate=4096"
)

// curveCost measures what hit-rate curves cost a gateway. They cannot be turned off, so their cost is
// their package's share of the gateway's own CPU and heap profiles. One tenant, and then twenty, send
// pipelined Zipf reads at full speed.
func curveCost(ctx context.Context, _ *devstack.Host, s settings) (verdicts []verdict, err error) {
	fmt.Printf("Zipf 0.9 over %d keys for each tenant, with a SET after each miss, at full speed on %d connections at pipeline %d\n\n", costItems, costConnections, costPipeline)
	fmt.Printf("%-12s %12s %12s %14s %8s %14s\n", "", "commands/s", "CPU samples", "of the curve", "share", "KiB a tenant")
	for _, trial := range []costTrial{{"one tenant", 1}, {"20 tenants", 20}} {
		found, err := scenario{run: trial.run}.runAlone(ctx, s)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", trial.name, err)
		}
		verdicts = append(verdicts, found...)
	}
	return verdicts, nil
}

// costTrial has one gateway, which therefore both samples keys and works out the curves.
type costTrial struct {
	name    string
	tenants int
}

func (t costTrial) run(ctx context.Context, host *devstack.Host, s settings) (verdicts []verdict, err error) {
	s, profiles, err := s.withProfiles(host)
	if err != nil {
		return nil, err
	}
	p, err := startPlatform(ctx, host, s, devstack.ClusterOptions{}, "env", fineHeapProfile)
	if err != nil {
		return nil, err
	}
	tenants, err := p.addTenants(ctx, t.tenants, api.NewTenant{Quota: api.QuotaPatch{MemoryBytes: new(int64(costQuota))}})
	if err != nil {
		return nil, err
	}
	items, draw := newCatalog(20, costValueBytes), zipf(costItems, 0.9)
	var over atomic.Bool
	var crowds []*crowd
	for _, tenant := range tenants {
		first := crowd{to: tenant, connections: 1, step: readingAside(items, 100, counting())}
		if err := first.serve(ctx, 2*costSeenItems); err != nil { // each item takes a GET and a SET
			return nil, err
		}
		crowds = append(crowds, &crowd{to: tenant, connections: costConnections / t.tenants, step: readingAside(items, costPipeline, draw)})
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, c := range crowds {
		group.Go(func() error {
			return errors.Join(c.until(ctx, over.Load, func(context.Context) error { return nil }), c.refusals())
		})
	}
	group.Go(func() (err error) {
		defer over.Store(true)
		verdicts, err = t.measure(ctx, p.API, profiles, crowds)
		return err
	})
	err = group.Wait()
	return verdicts, err
}

// readingAside reads depth items at a time, and writes those that were missing.
func readingAside(items catalog, depth int, next numbers) step {
	return func(c *client, t *tally) error {
		batch := make([]int, depth)
		for i := range batch {
			batch[i] = next()
		}
		_, err := items.readAside(c, batch, t)
		return err
	}
}

// measure takes the profiles while the crowds run.
func (t costTrial) measure(ctx context.Context, admin api.Client, profiles string, crowds []*crowd) ([]verdict, error) {
	served := func() (commands int64) {
		for _, c := range crowds {
			commands += c.served.Load()
		}
		return commands
	}
	if err := sleep(ctx, costWarmUp); err != nil {
		return nil, err
	}
	before := served()
	cpu, err := readProfile(ctx, profiles, "profile", costPeriod)
	if err != nil {
		return nil, err
	}
	perSecond := float64(served()-before) / costPeriod.Seconds()
	heap, err := readHeap(ctx, profiles)
	if err != nil {
		return nil, err
	}
	withCurve := 0
	for i := range t.tenants {
		if curve, err := admin.GetHitRateCurve(ctx, numberedTenant(i)); err != nil {
			fmt.Printf("%s has no curve: %v\n", numberedTenant(i), err)
		} else if len(curve.Items) > 0 {
			withCurve++
		}
	}

	samples, allSamples := curvesPart(cpu, "samples")
	bytes, _ := curvesPart(heap, "inuse_space")
	percent, eachKiB := 100*samples/allSamples, bytes/1024/float64(t.tenants)
	fmt.Printf("%-12s %12.0f %12.0f %14.0f %7.2f%% %14.1f\n", t.name, perSecond, allSamples, samples, percent, eachKiB)
	return []verdict{
		{what: "tenants that have a curve, of " + t.name, value: float64(withCurve), bound: atLeast, limit: float64(t.tenants)},
		{what: "curve's share of the gateway's CPU, " + t.name, value: percent, limit: 3, unit: "%"},
		{what: "curve's heap for each tenant, " + t.name, value: eachKiB, limit: 256, unit: " KiB"},
	}, nil
}

// curvesPart adds up one kind of a profile's values. part is the sum for samples with a function of
// curvePackage on their stack, and all is the sum for every sample. If no sample has such a function,
// the code has moved or did not run, so part is NaN and meets no target.
func curvesPart(p *profile.Profile, kind string) (part, all float64) {
	column := slices.IndexFunc(p.SampleType, func(t *profile.ValueType) bool { return t.Type == kind })
	if column < 0 {
		return math.NaN(), math.NaN()
	}
	for _, sample := range p.Sample {
		value := float64(sample.Value[column])
		all += value
		if slices.ContainsFunc(stackOf(sample), func(function string) bool { return strings.HasPrefix(function, curvePackage+".") }) {
			part += value
		}
	}
	if part == 0 {
		return math.NaN(), all
	}
	return part, all
}
