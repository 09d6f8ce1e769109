// Command bench measures Leasehold against its targets, and exits non-zero if it misses one. It needs
// Linux, two CPUs, twemproxy and the BullMQ that `make test-clients` installs. Its figures mean
// something only on an otherwise idle machine. docs/performance.md has the current figures.
//
// Each scenario starts its own servers on loopback. Unless its comment says otherwise, one gateway
// stands in front of three primaries, values have valueBytes bytes, quotas are too high to reach, and a
// figure is the median of --rounds rounds. The load shares the CPUs with the servers. A "bare" Valkey is
// one server with no gateway under the same load, with a database for each application.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"example.com/leasehold/cmd/leasehold/devstack"
)

// settings are the flags.
type settings struct {
	Binary      string   `default:"bin/leasehold" type:"existingfile" help:"The leasehold executable to measure."`
	Against     []string `type:"existingfile" placeholder:"BINARY" help:"Have other builds take turns too, in the scenarios that compare with twemproxy."`
	Baseline    string   `type:"existingfile" placeholder:"BINARY" help:"An earlier build, whose CPU the scenarios script-cost and plain-cost must not pass."`
	Rounds      int      `default:"5" help:"Measurements behind each figure that is a median."`
	Scenario    []string `placeholder:"NAME" enum:"${scenarios}" help:"Run only these, of: ${scenarios}."`
	Workload    []string `placeholder:"NAME" enum:"${workloads}" help:"Run only these workloads of hit-rate-curve, of: ${workloads}."`
	Memory      []string `placeholder:"SHARE" enum:"${shares}" help:"Run pooling only with these shares of the working sets as memory, of: ${shares}."`
	Scale       float64  `default:"1" help:"Multiply the number of requests in a turn of the scenarios that compare CPU."`
	GatewayFlag []string `placeholder:"FLAG" sep:"none" help:"Add a flag to the gateway's command line."`
}

// Validate is called by kong.
func (s settings) Validate() error {
	if s.Rounds < 1 {
		return errors.New("--rounds must be at least 1")
	}
	if s.Scale < 0.01 || s.Scale > 100 {
		return errors.New("--scale must be from 0.01 to 100")
	}
	return nil
}

// A scenario starts what it needs on host, prints its figures, and returns
// those that have a target.
type scenario struct {
	name string
	run  func(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error)
}

func (sc scenario) String() string { return sc.name }

// scenarios lists the scenarios by the names that --scenario takes. The comment on each function, or on
// the type forwarding, gives the scenario's method.
func scenarios() []scenario {
	alone := func(l *load) { l.own, l.connections = true, 1 }
	crowded := func(l *load) { l.connections = 200 }
	return []scenario{
		{"startup", startup},
		{"pipeline-16", forwarding{what: "pipeline 16", load: standard(16, 1_000_000), cpu: 0.45}.run},
		{"pipeline-1", forwarding{what: "no pipeline", load: standard(1, 100_000), cpu: 0.7, p50: 1.1, throughput: 1}.run},
		{"many-connections", forwarding{what: "200 connections", load: standard(1, 100_000).with(crowded), cpu: 0.7, p50: 1.1, throughput: 1}.run},
		{"one-connection", forwarding{what: "one connection", load: standard(1, 20_000).with(alone), p50: 1.05}.run},
		{"large-values", forwarding{what: "16 KiB values", load: largeValues(1, 40_000), cpu: 0.9}.run},
		{"mget", forwarding{what: "MGET of 20 keys", load: mget(1, 60_000), cpu: 0.9}.run},
		{"many-tenants", forwarding{what: "100 tenants", load: manyTenants(), cpu: 0.8}.run},
		{"thousand-tenants", thousandTenants},
		{"tls", tlsCost},
		{"two-cores", twoCores},
		{"idle-connections", idleConnections},
		{"tenfold", tenfold},
		{"locks", locks},
		{"rate-quota", rateQuota},
		{"short-of-cpu", shortOfCPU},
		{"noisy-neighbour", noisyNeighbour},
		{"fair-share", fairShare},
		{"slow-commands", slowCommands},
		{"runaway-scripts", runawayScripts},
		{"script-writes", scriptWrites},
		{"script-cost", scriptCost},
		{"plain-cost", plainCost},
		{"memory-quota", memoryQuota},
		{"writes-at-quota", writesAtQuota},
		{"hit-rate", hitRate},
		{"hit-rate-curve", hitRateCurve},
		{"curve-cost", curveCost},
		{"pooling", pooling},
		{"hot-key", hotKey},
		{"idle-tenants", idleTenants},
		{"failover", failover},
		{"switch-pause", switchPause},
		{"backfill", backfill},
		{"migration-neighbour", migrationNeighbour},
		{"data-memory", dataMemory},
		{"pages", pages},
		{"federation", federation},
		{"upkeep", upkeep},
	}
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var s settings
	parsed := kong.Parse(&s, kong.Name("bench"), kong.Vars{
		"scenarios": namesOf(scenarios()), "workloads": namesOf(curveWorkloads()), "shares": namesOf(memoryShares()),
	})
	parsed.FatalIfErrorf(run(ctx, s))
}

// namesOf lists what a flag can choose from.
func namesOf[T fmt.Stringer](all []T) string {
	var names []string
	for _, one := range all {
		names = append(names, one.String())
	}
	return strings.Join(names, ",")
}

// chosen returns those that a flag names, or all if it names none.
func chosen[T fmt.Stringer](all []T, names []string) []T {
	return slices.DeleteFunc(slices.Clone(all), func(one T) bool { return len(names) > 0 && !slices.Contains(names, one.String()) })
}

func run(ctx context.Context, s settings) error {
	fmt.Println(describeMachine())
	var verdicts []verdict
	for _, scenario := range chosen(scenarios(), s.Scenario) {
		fmt.Printf("\n== %s\n", scenario.name)
		found, err := scenario.runAlone(ctx, s)
		if err != nil {
			return fmt.Errorf("%s: %w", scenario.name, err)
		}
		verdicts = append(verdicts, found...)
	}
	fmt.Println("\n== targets")
	return judge(os.Stdout, verdicts)
}

// runAlone gives the scenario its own processes, so that none is disturbed by
// what another left running. After a failure their logs are kept.
func (sc scenario) runAlone(ctx context.Context, s settings) ([]verdict, error) {
	dir, err := os.MkdirTemp("", "leasehold-bench-")
	if err != nil {
		return nil, err
	}
	host, err := devstack.NewHost(dir, nil)
	if err != nil {
		return nil, err
	}
	verdicts, err := sc.run(ctx, host, s)
	if err = errors.Join(err, host.Close()); err != nil && ctx.Err() == nil && len(host.Processes()) > 0 {
		return nil, fmt.Errorf("%w (the logs are in %s)", err, dir)
	}
	return verdicts, errors.Join(err, os.RemoveAll(dir))
}
