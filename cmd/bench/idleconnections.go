package main

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/tenantd/api"
)

const (
	idleClients = 10_000
	// In the burst, burstClients write and read a value of burstBytes, and every client one of 16 KiB.
	burstClients, burstBytes = 200, 512 << 10
	// returnWithin is longer than the two minutes between collections in an idle Go program.
	returnWithin = 150 * time.Second
	// A loop that never slept would exceed idlePercent of a core. A loop that polled every 10 ms
	// would exceed idleWakeups a second.
	idlePercent, idleWakeups = 1, 100
)

// idleConnections measures how much the gateway's resident memory grows for each silent connection.
// Every connection writes and reads a key, and falls silent. The scenario measures the memory, and then
// the gateway's CPU and wake-ups. After a burst of large values it measures the memory again.
//
// A gateway looks for memory to give back only twice a minute, so the memory is read each second until
// it is within the target, for up to returnWithin. There is one run. Subscribed and blocked connections,
// which can keep larger buffers, are not measured.
func idleConnections(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	p, err := startPlatform(ctx, host, s, devstack.ClusterOptions{MaxMemory: 2 << 30})
	if err != nil {
		return nil, err
	}
	place, err := p.addTenant(ctx, api.NewTenant{Name: "idle", Quota: api.QuotaPatch{MemoryBytes: new(int64(1 << 30)), Connections: new(int64(2 * idleClients))}, Policy: api.PolicyPatch{TimeoutMS: new(int64(30_000))}})
	if err != nil {
		return nil, err
	}
	empty, err := residentKiB(place.gateway.PID())
	if err != nil {
		return nil, err
	}
	// settle returns the memory for each connection, once that is within the limit or has had time to be.
	const limit = 8
	settle := func(when string) (each float64, err error) {
		began := time.Now()
		for wait := time.Duration(0); err == nil && (wait == 0 || each > limit && time.Since(began) < returnWithin); wait = time.Second {
			if err = sleep(ctx, wait); err == nil {
				each, err = residentKiB(place.gateway.PID())
			}
			if each = (each - empty) / idleClients; wait == 0 {
				fmt.Printf("%-20s %6.1f KiB at once", when, each)
			}
		}
		fmt.Printf(", and %.1f KiB after %.0f s\n", each, time.Since(began).Seconds())
		return each, err
	}
	clients := make([]*client, idleClients)
	use := func(bytes func(i int) int) error {
		var group errgroup.Group
		group.SetLimit(burstClients)
		for i := range clients {
			group.Go(func() (err error) {
				if clients[i] == nil {
					if clients[i], err = dial(ctx, place); err != nil {
						return err
					}
				}
				key := fmt.Sprint("key:", i)
				if _, err = clients[i].do("SET", key, filler(bytes(i))); err == nil {
					_, err = clients[i].do("GET", key)
				}
				return err
			})
		}
		return group.Wait()
	}
	if err := use(func(int) int { return valueBytes }); err != nil {
		return nil, err
	}
	before, err := settle("connected")
	if err != nil {
		return nil, err
	}
	second, err := idleCost(ctx, place.gateway.PID())
	if err != nil {
		return nil, err
	}
	percent := 100 * second.cpuMicros / 1e6
	fmt.Printf("%-20s %6.2f%% of a core, and %.1f wake-ups a second\n", "silent", percent, second.wakeups)
	if err := use(func(i int) int {
		if i < burstClients {
			return burstBytes
		}
		return 16 << 10
	}); err != nil {
		return nil, err
	}
	after, err := settle("after the burst")
	return []verdict{
		{what: "memory for each of 10,000 idle connections", value: before, limit: limit, unit: " KiB"},
		{what: "the same after a burst of large values", value: after, limit: limit, unit: " KiB"},
		{what: "gateway's CPU with those connections silent", value: percent, bound: under, limit: idlePercent, unit: "% of a core"},
		{what: "its wake-ups meanwhile", value: second.wakeups, bound: under, limit: idleWakeups, unit: " a second"},
	}, err
}

// idleCost returns what a process spends in a second, once it has had time to come to rest.
func idleCost(ctx context.Context, pid int) (cost, error) {
	if err := sleep(ctx, idleAfter); err != nil {
		return cost{}, err
	}
	before, err := costSoFar(pid)
	if err != nil {
		return cost{}, err
	}
	if err := sleep(ctx, idleWindow); err != nil {
		return cost{}, err
	}
	after, err := costSoFar(pid)
	return after.since(before, int(idleWindow/time.Second)), err
}

func residentKiB(pid int) (float64, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	stat, err := process.Stat()
	return float64(stat.ResidentMemory()) / 1024, err
}
