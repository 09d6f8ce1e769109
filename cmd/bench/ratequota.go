package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/tenantd/api"
)

const (
	opsQuota    = 5000
	offeredRate = 10 * opsQuota
	// offerers is the number of connections, which two and three gateways divide evenly.
	offerers = 6
)

// rateQuota sends ten times a tenant's quota of GETs, without waiting for replies, and counts how many
// are served. It does so through one, two and three gateways, with the load spread evenly and with all
// of it on one gateway. Every gateway has served the tenant and holds one of its connections, so each
// has a claim on the quota.
func rateQuota(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	p, err := startPlatform(ctx, host, s, devstack.ClusterOptions{})
	if err != nil {
		return nil, err
	}
	fmt.Printf("%d GETs a second offered against a quota of %d\n\n%-24s %12s %12s\n", offeredRate, opsQuota, "", "served/s", "of quota")
	report := func(label string, served float64) {
		fmt.Printf("%-24s %12.0f %11.3f×\n", label, served, served/opsQuota)
	}

	var verdicts []verdict
	fleet := []string{p.Gateways[0].Addr}
	for _, spread := range []struct {
		label            string
		gateways, loaded int
	}{
		{"1 gateway", 1, 1},
		{"2 gateways, evenly", 2, 2}, {"2 gateways, all on one", 2, 1},
		{"3 gateways, evenly", 3, 3}, {"3 gateways, all on one", 3, 1},
	} {
		if len(fleet) < spread.gateways {
			gateway, err := p.StartGateway(ctx)
			if err != nil {
				return nil, err
			}
			fleet = append(fleet, gateway.Addr)
		}
		tenant, err := p.addTenant(ctx, api.NewTenant{Name: fmt.Sprintf("rate-%d", len(verdicts)), Quota: api.QuotaPatch{OpsPerSecond: new(int64(opsQuota))}})
		if err != nil {
			return nil, err
		}
		served, err := offer(ctx, tenant, fleet, spread.loaded)
		if err != nil {
			return nil, err
		}
		report(spread.label, served)
		verdicts = append(verdicts, verdict{
			what: "rate's distance from the quota, " + spread.label, value: 100 * math.Abs(served/opsQuota-1), limit: 10, unit: "%",
		})
	}

	bare, err := startBare(ctx, host, 0)
	if err != nil {
		return nil, err
	}
	served, err := offer(ctx, bare, []string{bare.addr}, 1)
	if err != nil {
		return nil, err
	}
	report(bare.side, served)
	return verdicts, nil
}

// offer spreads the load over the first loaded of addrs, and returns the rate
// served over five seconds, after the first two.
func offer(ctx context.Context, to endpoint, addrs []string, loaded int) (served float64, err error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	// Every gateway has served the tenant, so that each has a claim on the quota.
	for _, to.addr = range addrs {
		c, err := dial(ctx, to)
		if err != nil {
			return 0, err
		}
		if _, err := c.do("GET", "first"); err != nil {
			return 0, err
		}
	}

	// Ending with an error drops the backlog, which would take long to drain.
	measured := errors.New("measured")
	var tallies []*tally
	run := func(ctx context.Context) error {
		if err := sleep(ctx, 2*time.Second); err != nil {
			return err
		}
		each, err := rates(ctx, 5*time.Second, tallies...)
		if err != nil {
			return err
		}
		served = sum(each)
		return measured
	}
	for i := range offerers {
		to.addr = addrs[i%loaded]
		load, inner := &stream{to: to, perSecond: offeredRate / offerers, command: randomGet()}, run
		tallies, run = append(tallies, &load.tally), func(ctx context.Context) error { return load.during(ctx, inner) }
	}
	if err := run(ctx); !errors.Is(err, measured) {
		return 0, err
	}
	return served, nil
}
