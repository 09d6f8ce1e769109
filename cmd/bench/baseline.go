package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"

	"example.com/leasehold/cmd/leasehold/devstack"
)

// The noise that a comparison allows for is kept within these, so that neither a lucky
// run nor a busy machine decides it.
const leastNoise, mostNoise = 0.03, 0.10

// build is an executable to measure, in the settings that start it.
type build struct {
	name     string
	settings settings
}

// builds returns the executable under test, then the baseline if there is one.
func (s settings) builds() []build {
	all := []build{{ourSide, s}}
	if s.Baseline != "" {
		s.Binary = s.Baseline
		all = append(all, build{"baseline", s})
	}
	return all
}

// plainCost compares the CPU that GET and SET take, in the gateway and on the nodes, with that of the
// build in --baseline. The builds take turns, and a ratio is the median of the rounds' ratios. It may
// exceed 1 only by the noise, which is two standard errors.
func plainCost(ctx context.Context, host *devstack.Host, s settings) (verdicts []verdict, err error) {
	if s.Baseline == "" {
		fmt.Println("there is nothing to compare without --baseline")
		return nil, nil
	}
	cpus, err := splitCores(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, cpus.rejoin(ctx)) }()
	var gateways []proxy
	for _, b := range s.builds() {
		gateway, err := usualGateway(cpus, 1).start(ctx, host, b.settings)
		if err == nil {
			err = standard(16, 0).fill(ctx, gateway)
		}
		if err != nil {
			return nil, err
		}
		gateways = append(gateways, gateway)
	}

	fmt.Printf("%-32s %10s %12s %8s %8s\n", "for each command:", "CPU µs", "baseline µs", "ratio", "noise")
	for _, l := range []load{standard(16, int(300_000*s.Scale)), standard(1, int(40_000*s.Scale))} {
		turns, err := alternate(s.Rounds, gateways, func(p proxy) (micros [2]float64, err error) {
			var measured sample
			onNodes, err := nodeMicros(ctx, p.nodes, func() (err error) {
				measured, err = l.measure(ctx, p)
				return err
			})
			return [2]float64{measured.cpuMicros, onNodes / float64(2*l.requests)}, err
		})
		if err != nil {
			return nil, err
		}
		for i, whose := range []string{"gateway's", "nodes'"} {
			var ours, theirs []float64
			for round := range s.Rounds {
				ours, theirs = append(ours, turns[0][round][i]), append(theirs, turns[1][round][i])
			}
			what, each := fmt.Sprintf("%s CPU, pipeline %d", whose, l.pipeline), ratios(ours, theirs)
			fmt.Printf("%-32s %10.2f %12.2f %7.2f× %7.1f%%\n", what, median(ours), median(theirs), median(each), 100*noise(each))
			allowed := math.Round(100*(1+min(max(noise(each), leastNoise), mostNoise))) / 100
			verdicts = append(verdicts, verdict{what: "GET and SET against the baseline, " + what, value: median(each), limit: allowed, unit: "×"})
		}
	}
	return verdicts, nil
}

// alternate returns each contender's figure for each round, after one round to warm up. It
// changes who goes first, so that a drift in the machine's speed favours none.
func alternate[C, F any](rounds int, contenders []C, turn func(C) (F, error)) ([][]F, error) {
	figures := make([][]F, len(contenders))
	for round := range rounds + 1 {
		for n := range contenders {
			i := (round + n) % len(contenders)
			figure, err := turn(contenders[i])
			if err != nil {
				return nil, err
			}
			if round > 0 {
				figures[i] = append(figures[i], figure)
			}
		}
	}
	return figures, nil
}

// ratios divides each round's figure by the other's of the same round.
func ratios(ours, theirs []float64) []float64 {
	each := make([]float64, len(ours))
	for i := range each {
		each[i] = ours[i] / theirs[i]
	}
	return each
}

// noise returns two standard errors of the mean of values, and 0 for a single one.
func noise(values []float64) float64 {
	n := float64(len(values))
	var squares float64
	for _, v := range values {
		squares += math.Pow(v-sum(values)/n, 2)
	}
	return 2 * math.Sqrt(squares/max(n-1, 1)/n)
}

var usedCPU = regexp.MustCompile(`(?m)^used_cpu_(?:sys|user):([\d.]+)`)

// nodeMicros returns the user and system time that nodes spend during work.
func nodeMicros(ctx context.Context, nodes []*devstack.Node, work func() error) (float64, error) {
	used := func() (int, error) {
		return sumOver(nodes, func(node *devstack.Node) (micros int, err error) {
			info, err := node.Do(ctx, "INFO", "cpu").ToString()
			for _, match := range usedCPU.FindAllStringSubmatch(info, -1) {
				seconds, _ := strconv.ParseFloat(match[1], 64) // the pattern admits only numbers
				micros += int(seconds * 1e6)
			}
			return micros, err
		})
	}
	before, err := used()
	if err != nil {
		return 0, err
	}
	failed := work()
	after, err := used()
	return float64(after - before), cmp.Or(failed, err)
}
