package main

import (
	"math"
	"math/rand/v2"
	"slices"
)

// zipf draws numbers below n, each in inverse proportion to a power of its
// rank. The standard library's needs an exponent above 1.
func zipf(n int, exponent float64) numbers {
	cumulative := make([]float64, n)
	var sum float64
	for i := range cumulative {
		sum += math.Pow(float64(i+1), -exponent)
		cumulative[i] = sum
	}
	return func() int {
		i, _ := slices.BinarySearch(cumulative, rand.Float64()*sum)
		return i
	}
}
