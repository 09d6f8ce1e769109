package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/tenantd/api"
)

// The stages of a run with one amount of memory.
const (
	// preloadPeriod is long enough for idle times, which are whole seconds, to show the order of the writes.
	preloadPeriod = 12 * time.Second
	// learnPeriod gives Leasehold the reads from which it estimates what memory is worth to each tenant.
	learnPeriod  = 20 * time.Second
	settlePeriod = 40 * time.Second
	// halfPeriod is counted twice. A set-up that is warm misses as often in both.
	halfPeriod = 10 * time.Second
	// After scanLead, the scan has written as much as the largest set-up holds.
	scanLead, scanPeriod = 25 * time.Second, 10 * time.Second
)

// scanner has the biggest items, so a scan that only doubles its reads shows its whole effect soonest.
const scanner = "cluster-29"

// memoryShare is an amount of memory, as a part of the summed working sets.
type memoryShare struct {
	name    string
	divisor int
	// fewerMisses is Leasehold's target against a Valkey each, in percent.
	fewerMisses float64
}

func (m memoryShare) String() string { return m.name }

// memoryShares are by falling size.
func memoryShares() []memoryShare {
	return []memoryShare{{"half", 2, 25}, {"quarter", 4, 0}, {"eighth", 8, 0}}
}

// pooling compares three ways to give poolWorkloads the same memory: a Valkey each, one shared Valkey,
// both with allkeys-lru, and one standalone node under Leasehold. There, equal quotas book bookedPercent
// of the node, and every tenant may borrow all of it. The set-ups get the same requests and the same
// maxmemory in all, and a SET follows each miss. A further Valkey for each workload shows what its quota
// alone would hit.
//
// For each of memoryShares there is one run. The set-ups are warmed, and misses are counted in two
// halves, which agree if the set-ups were warm. Then the workload named by scanner doubles its reads
// with a scan, and the other workloads' misses are counted again.
//
// A shared Valkey misses least before the scan, since it fills all of its memory, but it guarantees
// nothing to any workload.
func pooling(ctx context.Context, _ *devstack.Host, s settings) (verdicts []verdict, err error) {
	workloads := poolWorkloads()
	workingSets := summedWorkingSets(workloads)
	fmt.Printf("%d synthetic workloads, with a SET after each miss; their working sets are %.1f MiB of keys and values\n", len(workloads), mebibytes(workingSets))
	var results []poolResult
	for _, share := range chosen(memoryShares(), s.Memory) {
		run := func(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
			ctx, hangUp := context.WithCancel(ctx)
			defer hangUp()
			p, err := startPool(ctx, host, s, workloads, workingSets/share.divisor)
			if err != nil {
				return nil, err
			}
			fmt.Printf("\n-- %s: maxmemory of %.1f MiB in all, and quotas of %.1f MiB; an empty Valkey uses %.1f MiB\n",
				share, mebibytes(p.maxMemory), mebibytes(p.quota), mebibytes(p.emptyBytes))
			result, err := p.measure(ctx)
			if err != nil {
				return nil, err
			}
			result.print()
			results = append(results, result)
			return result.verdicts(share), nil
		}
		found, err := scenario{run: run}.runAlone(ctx, s)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", share, err)
		}
		verdicts = append(verdicts, found...)
	}
	printSavings(results)
	return verdicts, nil
}

func (p *pool) measure(ctx context.Context) (r poolResult, err error) {
	r = poolResult{maxMemory: p.maxMemory, workloads: p.workloads}
	if err := p.warm(ctx); err != nil {
		return r, err
	}
	if r.memoryBefore, err = p.memory(ctx); err != nil {
		return r, err
	}
	for half := range r.halves {
		if r.halves[half], err = p.countFor(ctx, halfPeriod); err != nil {
			return r, err
		}
	}
	if r.memoryAfter, err = p.memory(ctx); err != nil {
		return r, err
	}

	r.scanner = slices.IndexFunc(p.workloads, func(w poolWorkload) bool { return w.name == scanner })
	a := p.applications[r.scanner]
	a.draw, a.readsPerSecond = withScan(a.draw, 2, p.workloads[r.scanner].items()), 2*a.readsPerSecond
	if err := readFor(ctx, scanLead, p.applications); err != nil {
		return r, err
	}
	if r.duringScan, err = p.countFor(ctx, scanPeriod); err != nil {
		return r, err
	}
	if r.memoryInScan, err = p.memory(ctx); err != nil {
		return r, err
	}
	for i, a := range p.applications {
		for way, c := range a.caches {
			if err := c.replies.refusals(); err != nil {
				fmt.Printf("%s, %s: %v\n", p.workloads[i].name, setUp(way), err)
				r.refused += int(c.replies.refused.Load())
			}
		}
	}
	return r, nil
}

// warm brings every set-up to where hours of traffic would. Misses are so rare that they would
// take many minutes to fill a cache, or to fill memory that Leasehold has given to another tenant.
// So the history is written twice: at the start, and once Leasehold has seen enough reads to choose.
func (p *pool) warm(ctx context.Context) error {
	// This is more than a set-up can hold, since Leasehold may divide its memory otherwise than one LRU would.
	history := longHistory(p.workloads, p.maxMemory*5/4, p.maxMemory/len(p.workloads))
	for _, period := range []time.Duration{learnPeriod, settlePeriod} {
		if err := p.preload(ctx, history); err != nil {
			return err
		}
		if err := readFor(ctx, period, p.applications); err != nil {
			return err
		}
	}
	return nil
}

func (p *pool) preload(ctx context.Context, history []lastRead) error {
	return everyTick(ctx, preloadPeriod, func(group *errgroup.Group, tick, ticks int) {
		batches := make([][]int, len(p.applications))
		for _, read := range history[len(history)*tick/ticks : len(history)*(tick+1)/ticks] {
			batches[read.workload] = append(batches[read.workload], read.item)
		}
		for i, a := range p.applications {
			a.send(group, batches[i], (*cache).write)
		}
	})
}

// countFor returns what the reads of the next period find.
func (p *pool) countFor(ctx context.Context, period time.Duration) (poolCounts, error) {
	take := func() poolCounts {
		counts := make(poolCounts, len(p.applications))
		for i, a := range p.applications {
			for way, c := range a.caches {
				counts[i][way] = c.takeCount()
			}
		}
		return counts
	}
	take()
	err := readFor(ctx, period, p.applications)
	return take(), err
}

// poolMemory is how memory is used at one time. The lists are in the order of the workloads.
type poolMemory struct {
	// nodeBytes is the used_memory of Leasehold's node.
	nodeBytes int
	tenants   []api.Usage
	keys      [][setUps]int
}

func (p *pool) memory(ctx context.Context) (m poolMemory, err error) {
	m.tenants, m.keys = make([]api.Usage, len(p.workloads)), make([][setUps]int, len(p.workloads))
	for i, w := range p.workloads {
		if m.tenants[i], err = p.API.GetUsage(ctx, w.name); err != nil {
			return m, fmt.Errorf("read the usage of %s: %w", w.name, err)
		}
		for way, c := range p.applications[i].caches {
			if m.keys[i][way], err = c.keys(); err != nil {
				return m, err
			}
		}
	}
	m.nodeBytes, err = sumInfo(ctx, p.Clusters[0].Nodes(), "memory", usedMemory)
	return m, err
}
