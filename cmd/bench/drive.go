package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/gateway/resp"
)

// drive shares a load's requests out over one connection for each tenant, and runs
// them once for each phase. A phase makes the commands of one connection.
func (l load) drive(ctx context.Context, p proxy, phases ...func() command) (s sample, err error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	var clients []*client
	for _, place := range p.places[:l.connections] {
		c, err := dial(ctx, place)
		if err == nil {
			clients = append(clients, c)
		}
		if err := l.tolerate(err); err != nil {
			return s, err
		}
	}
	if len(clients) == 0 {
		return s, fmt.Errorf("%s took no connection", p.name)
	}
	var replies tally
	see := func(reply []byte) {
		if l.failures != nil && resp.IsError(reply) {
			l.failures.see(reply)
		} else {
			replies.count(reply)
		}
	}
	began := time.Now()
	for _, phase := range phases {
		var group errgroup.Group
		waits := make([][]time.Duration, len(clients))
		for i, c := range clients {
			group.Go(func() (err error) {
				for next, left := phase(), l.requests/l.connections; left > 0 && err == nil; left -= l.pipeline {
					sent := time.Now()
					err = c.exchange(min(left, l.pipeline), next, see)
					waits[i] = append(waits[i], time.Since(sent))
				}
				return l.tolerate(err)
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

// tolerate counts err and returns nil, if the load goes on after errors.
func (l load) tolerate(err error) error {
	if err == nil || l.failures == nil {
		return err
	}
	l.failures.add(err.Error())
	return nil
}
