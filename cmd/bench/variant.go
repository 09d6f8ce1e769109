package main

import (
	"context"
	"fmt"
)

// compareVariant judges the CPU of a gateway that is set up differently against the usual one's,
// under the loads of pipeline-16 and pipeline-1.
func compareVariant(ctx context.Context, s settings, variant, usual proxy, most float64) (verdicts []verdict, err error) {
	for _, l := range []load{standard(16, 1_000_000), standard(1, 100_000)} {
		fmt.Printf("\n%v\n", l)
		medians, err := takeTurns(ctx, s, contender{variant.name, variant, l}, contender{usual.name, usual, l})
		if err != nil {
			return nil, err
		}
		verdicts = append(verdicts, verdict{
			what:  fmt.Sprintf("CPU per operation, %s against %s, pipeline %d", variant.name, usual.name, l.pipeline),
			value: medians[0].cpuMicros / medians[1].cpuMicros, limit: most, unit: "×",
		})
	}
	return verdicts, nil
}
