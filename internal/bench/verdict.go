package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// verdict is a figure that must not be above its limit.
type verdict struct {
	what         string
	value, limit float64
	unit         string
}

// judge prints each verdict, and returns an error if any target was missed.
func judge(out io.Writer, verdicts []verdict) error {
	var missed []string
	for _, v := range verdicts {
		outcome := "met"
		if met := v.value <= v.limit; !met { // NaN misses too
			outcome = "MISSED"
			missed = append(missed, v.what)
		}
		if _, err := fmt.Fprintf(out, "%-7s %s: %.2f%s, at most %g%s\n", outcome, v.what, v.value, v.unit, v.limit, v.unit); err != nil {
			return err
		}
	}
	if len(missed) > 0 {
		return fmt.Errorf("missed the target for %s", strings.Join(missed, "; "))
	}
	return nil
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}
