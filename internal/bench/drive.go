package main

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// drive shares a load's requests out over one connection for each tenant, and runs
// them once for each phase. A phase makes the commands of one connection.
func (l load) drive(ctx context.Context, p proxy, phases ...func() command) (s sample, err error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	clients := make([]*client, l.connections)
	for i := range clients {
		if clients[i], err = dial(ctx, p.places[i]); err != nil {
			return s, err
		}
	}
	var replies tally
	began := time.Now()
	for _, phase := range phases {
		var group errgroup.Group
		waits := make([][]time.Duration, len(clients))
		for i, c := range clients {
			group.Go(func() (err error) {
				for next, left := phase(), l.requests/l.connections; left > 0 && err == nil; left -= l.pipeline {
					sent := time.Now()
					err = c.exchange(min(left, l.pipeline), next, replies.count)
					waits[i] = append(waits[i], time.Since(sent))
				}
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return s, err
		}
		all := slices.Sorted(slices.Values(slices.Concat(waits...)))
		s.p50Millis = max(s.p50Millis, millis(all[len(all)/2]))
		s.p99Millis = max(s.p99Millis, millis(all[len(all)*99/100]))
	}
	s.opsPerSecond = float64(replies.served.Load()) / time.Since(began).Seconds()
	return s, replies.refusals()
}
