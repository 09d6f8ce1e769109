package main

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

// poolScale divides the working sets, which leaves 426 MB in 1.5 million items. With a higher
// scale an empty Valkey's own megabyte would decide the result: here it is a sixth of the smallest
// server. With a lower one, filling the servers would take most of the run. The rates are not scaled.
const poolScale = 64

// poolWorkload is synthetic traffic with the statistics of one production cache:
// independent Zipf reads of items that have one size and never expire.
type poolWorkload struct {
	name                 string
	keyBytes, valueBytes int
	readsPerSecond       int
	// fullMegabytes is the working set before it is scaled.
	fullMegabytes int
	exponent      float64
}

// poolWorkloads are from the table published with Twitter's cache traces, and
// have its clusters' numbers (Yang, Yue and Rashmi, OSDI 2020; CC BY 4.0).
func poolWorkloads() []poolWorkload {
	return []poolWorkload{
		{"cluster-14", 96, 414, 5810, 8732, 1.30},
		{"cluster-18", 18, 37, 26_400, 41, 2.10},
		{"cluster-19", 42, 101, 3310, 3448, 0.74},
		{"cluster-25", 49, 28, 18_970, 327, 0.99},
		{"cluster-29", 36, 799, 10_730, 891, 1.23},
		{"cluster-34", 33, 322, 3400, 210, 1.14},
		{"cluster-40", 44, 155, 6260, 1021, 0.86},
		{"cluster-52", 20, 273, 24_250, 12_583, 1.21},
	}
}

// itemBytes is key plus value, the unit of working sets. A server needs more for each item.
func (w poolWorkload) itemBytes() int { return w.keyBytes + w.valueBytes }

func (w poolWorkload) items() int { return w.fullMegabytes * 1_000_000 / poolScale / w.itemBytes() }

func summedWorkingSets(workloads []poolWorkload) (bytes int) {
	for _, w := range workloads {
		bytes += w.items() * w.itemBytes()
	}
	return bytes
}

// lastRead is when an item of one of the workloads was last read.
type lastRead struct {
	workload, item int
	secondsAgo     float64
}

// longHistory returns the items that a very long run would have read last, the least recent
// first. Writing them in that order leaves an LRU cache as that run would have. It goes back
// until it has allBytes in all, and further for any workload that has less than eachBytes.
func longHistory(workloads []poolWorkload, allBytes, eachBytes int) []lastRead {
	var reads []lastRead
	for i, w := range workloads {
		weights := make([]float64, w.items())
		for item := range weights {
			weights[item] = math.Pow(float64(item+1), -w.exponent)
		}
		perWeight := float64(w.readsPerSecond) / sum(weights)
		for item, weight := range weights {
			// Reads are independent, so the time since an item's last one is exponential.
			reads = append(reads, lastRead{i, item, rand.ExpFloat64() / (weight * perWeight)})
		}
	}
	slices.SortFunc(reads, func(a, b lastRead) int { return cmp.Compare(a.secondsAgo, b.secondsAgo) })

	var history []lastRead
	all, each := 0, make([]int, len(workloads))
	for _, read := range reads {
		if all < allBytes || each[read.workload] < eachBytes {
			history = append(history, read)
			all += workloads[read.workload].itemBytes()
			each[read.workload] += workloads[read.workload].itemBytes()
		}
	}
	slices.Reverse(history)
	return history
}
