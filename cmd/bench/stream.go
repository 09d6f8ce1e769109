package main

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// stream is a load at a fixed rate on one connection. It does not wait for
// replies, so a stall shows in every command that was due during it.
type stream struct {
	to        endpoint
	perSecond int
	command   command

	tally
	// latencies can be read once the load has ended.
	latencies []time.Duration
}

// burst is the commands of one write.
type burst struct {
	commands int
	sent     time.Time
}

// during runs the load for as long as measure takes, and then waits for the
// replies under way.
func (s *stream) during(ctx context.Context, measure func(context.Context) error) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	group, ctx := errgroup.WithContext(ctx)
	c, err := dial(ctx, s.to)
	if err != nil {
		return err
	}
	var over atomic.Bool
	// When it is full, which takes a minute without replies, sending waits.
	bursts := make(chan burst, 60_000)
	group.Go(func() error {
		defer close(bursts)
		return s.send(ctx, c, bursts, &over)
	})
	group.Go(func() error { return s.receive(c, bursts) })
	group.Go(func() error {
		defer over.Store(true)
		return measure(ctx)
	})
	return group.Wait()
}

func (s *stream) send(ctx context.Context, c *client, bursts chan<- burst, over *atomic.Bool) error {
	ticker := time.NewTicker(max(time.Millisecond, time.Second/time.Duration(s.perSecond)))
	defer ticker.Stop()
	for began, sent := time.Now(), 0; !over.Load(); <-ticker.C {
		due := 1 + int(time.Since(began).Seconds()*float64(s.perSecond)) - sent
		if due == 0 {
			continue
		}
		select {
		case bursts <- burst{commands: due, sent: time.Now()}:
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := c.send(due, s.command); err != nil {
			return err
		}
		sent += due
	}
	return nil
}

func (s *stream) receive(c *client, bursts <-chan burst) error {
	for b := range bursts {
		for range b.commands {
			reply, err := c.receive()
			if err != nil {
				return err
			}
			s.count(reply)
			s.latencies = append(s.latencies, time.Since(b.sent))
		}
	}
	return nil
}

// lasting is a measure that only lets time pass.
func lasting(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error { return sleep(ctx, d) }
}
