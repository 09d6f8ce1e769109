package main

import (
	"fmt"
	"math"
	"slices"
)

// poolCounts has, for each workload, what its reads found in each set-up.
type poolCounts [][setUps]readCount

func (c poolCounts) total(way setUp) (all readCount) {
	for _, workload := range c {
		all = all.plus(workload[way])
	}
	return all
}

func (c poolCounts) without(workload int) poolCounts {
	return slices.Delete(slices.Clone(c), workload, workload+1)
}

// fewerMisses compares a set-up with a Valkey each, in percent.
func (c poolCounts) fewerMisses(way setUp) float64 {
	return 100 * (1 - c.total(way).missPercent()/c.total(valkeyEach).missPercent())
}

// worstShortfall is the most points by which a tenant hit less than its quota alone gives it.
func (c poolCounts) worstShortfall() float64 {
	worst := math.Inf(-1)
	for _, workload := range c {
		worst = max(worst, workload[quotaAlone].hitPercent()-workload[leasehold].hitPercent())
	}
	return worst
}

// poolResult is what was measured with one amount of memory.
type poolResult struct {
	maxMemory int
	workloads []poolWorkload
	// halves make up the counted period, and memoryBefore and memoryAfter are from its two ends.
	halves                    [2]poolCounts
	memoryBefore, memoryAfter poolMemory

	// scanner is the place, among the workloads, of the one that went on to scan.
	scanner      int
	duringScan   poolCounts
	memoryInScan poolMemory

	refused int
}

func (r poolResult) counted() poolCounts {
	both := slices.Clone(r.halves[0])
	for i := range both {
		for way := range setUps {
			both[i][way] = both[i][way].plus(r.halves[1][i][way])
		}
	}
	return both
}

func (r poolResult) verdicts(share memoryShare) []verdict {
	counted, with := r.counted(), ", memory at one "+share.name
	return []verdict{
		{what: "fewer misses than a Valkey each" + with, value: counted.fewerMisses(leasehold), bound: atLeast, limit: share.fewerMisses, unit: "%"},
		{what: "worst tenant's hit rate below its quota's" + with, value: counted.worstShortfall(), limit: 1, unit: " points"},
		{what: "commands refused" + with, value: float64(r.refused)},
	}
}

func (r poolResult) print() {
	r.printSetUps()
	r.printWorkloads()
	r.printTenantMemory()
}

func (r poolResult) printSetUps() {
	counted := r.counted()
	fmt.Printf("\n%-14s %28s %29s %30s\n", "", "", "warm if these agree", "the others, as "+r.workloads[r.scanner].name+" scans")
	fmt.Printf("%-14s %9s %18s %14s %14s %14s %15s\n", "", "misses", "fewer than each", "first half", "second half", "before", "after")
	for way := range setUps {
		fmt.Printf("%-14s %8.3f%% %17.1f%% %13.3f%% %13.3f%% %13.3f%% %14.3f%%\n", way, counted.total(way).missPercent(), counted.fewerMisses(way),
			r.halves[0].total(way).missPercent(), r.halves[1].total(way).missPercent(),
			counted.without(r.scanner).total(way).missPercent(), r.duringScan.without(r.scanner).total(way).missPercent())
	}
}

func (r poolResult) printWorkloads() {
	fmt.Printf("\nhit rate (and the share of its items that a workload holds)\n%-14s", "")
	for way := range setUps {
		fmt.Printf(" %16s", way)
	}
	for i, counts := range r.counted() {
		fmt.Printf("\n%-14s", r.workloads[i].name)
		for way, found := range counts {
			fmt.Printf(" %8.2f%% (%3.0f%%)", found.hitPercent(), 100*float64(r.memoryAfter.keys[i][way])/float64(r.workloads[i].items()))
		}
	}
	fmt.Println()
}

func (r poolResult) printTenantMemory() {
	const row = "%-17s %14.1f %14.1f %14.1f %14.1f\n"
	fmt.Printf("\n%-17s %14s %14s %14s %14s\n", "Leasehold, MiB", "count's start", "count's end", "borrowed then", "in the scan")
	var borrowed int64
	for i, w := range r.workloads {
		after := r.memoryAfter.tenants[i]
		borrowed += after.BorrowedMemoryBytes
		fmt.Printf(row, w.name, mebibytes(r.memoryBefore.tenants[i].MemoryBytes), mebibytes(after.MemoryBytes),
			mebibytes(after.BorrowedMemoryBytes), mebibytes(r.memoryInScan.tenants[i].MemoryBytes))
	}
	fmt.Printf(row, "the whole node", mebibytes(r.memoryBefore.nodeBytes), mebibytes(r.memoryAfter.nodeBytes), mebibytes(borrowed), mebibytes(r.memoryInScan.nodeBytes))
}

// printSavings says with how much memory Leasehold would miss as often as a Valkey each does.
func printSavings(results []poolResult) {
	if len(results) < 2 {
		return
	}
	var ours []missesAt
	for _, r := range results {
		ours = append(ours, missesAt{mebibytes(r.maxMemory), r.counted().total(leasehold).missPercent()})
	}
	fmt.Println("\n-- memory for the same misses, interpolated between Leasehold's measured sizes")
	for _, r := range results {
		theirs := missesAt{mebibytes(r.maxMemory), r.counted().total(valkeyEach).missPercent()}
		fmt.Printf("a Valkey each misses %.3f%% with %.1f MiB; ", theirs.percent, theirs.memory)
		if memory, ok := memoryFor(theirs.percent, ours); ok {
			fmt.Printf("Leasehold with %.1f MiB, a saving of %.0f%%\n", memory, 100*(1-memory/theirs.memory))
		} else {
			fmt.Println("Leasehold would with a size beyond those measured")
		}
	}
}

// missesAt is a miss rate with an amount of memory.
type missesAt struct{ memory, percent float64 }

// memoryFor returns the memory that gives a miss rate, from points in order of size. Between two points
// it assumes that each doubling of memory removes the same number of misses, which claims a smaller
// saving than a power law would. It reports false if the rate is not between two adjacent points.
func memoryFor(percent float64, points []missesAt) (memory float64, ok bool) {
	for i := 1; i < len(points); i++ {
		a, b := points[i-1], points[i]
		if along := (percent - a.percent) / (b.percent - a.percent); along >= 0 && along <= 1 {
			return a.memory * math.Pow(b.memory/a.memory, along), true
		}
	}
	return 0, false
}
