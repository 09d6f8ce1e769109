package main

import (
	"math"
	"slices"
	"time"
)

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

func sum(values []float64) (total float64) {
	for _, v := range values {
		total += v
	}
	return total
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

// p99Millis is NaN for no latencies, which meets no target.
func p99Millis(latencies []time.Duration) float64 {
	if len(latencies) == 0 {
		return math.NaN()
	}
	return millis(slices.Sorted(slices.Values(latencies))[len(latencies)*99/100])
}

func mebibytes[N int | int64](bytes N) float64 { return float64(bytes) / (1 << 20) }
