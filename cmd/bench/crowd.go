package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/gateway/resp"
)

// tally counts a load's replies. It is safe for concurrent use.
type tally struct {
	served, refused atomic.Int64
	firstRefusal    atomic.Pointer[string]
}

func (t *tally) count(reply []byte) {
	if !resp.IsError(reply) {
		t.served.Add(1)
	} else if t.refused.Add(1) == 1 {
		t.firstRefusal.Store(new(string(resp.Text(reply))))
	}
}

// refusals returns an error if any reply was one.
func (t *tally) refusals() error {
	if first := t.firstRefusal.Load(); first != nil {
		return fmt.Errorf("%d commands were refused, the first with %s", t.refused.Load(), *first)
	}
	return nil
}

// rates returns how many commands a second each load is served during the next while.
func rates(ctx context.Context, while time.Duration, loads ...*tally) ([]float64, error) {
	perSecond := make([]float64, len(loads))
	began := time.Now()
	for i, t := range loads {
		perSecond[i] = -float64(t.served.Load())
	}
	err := sleep(ctx, while)
	for i, t := range loads {
		perSecond[i] = (perSecond[i] + float64(t.served.Load())) / time.Since(began).Seconds()
	}
	return perSecond, err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// step is what one connection does again and again.
type step func(*client, *tally) error

func pipelined(depth int, next command) step {
	return func(c *client, t *tally) error { return c.exchange(depth, next, t.count) }
}

// crowd is a load at full speed: each connection sends more as soon as it has
// its replies.
type crowd struct {
	to          endpoint
	connections int
	step        step

	tally
}

// until runs the load until done says so, and the replies under way are in.
func (c *crowd) until(ctx context.Context, done func() bool, beside func(context.Context) error) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	group, ctx := errgroup.WithContext(ctx)
	clients := make([]*client, c.connections)
	for i := range clients {
		var err error
		if clients[i], err = dial(ctx, c.to); err != nil {
			return err
		}
	}
	for _, client := range clients {
		group.Go(func() (err error) {
			for err == nil && !done() {
				err = c.step(client, &c.tally)
			}
			return err
		})
	}
	group.Go(func() error { return beside(ctx) })
	return group.Wait()
}

// during runs the load for as long as measure takes.
func (c *crowd) during(ctx context.Context, measure func(context.Context) error) error {
	var over atomic.Bool
	return c.until(ctx, over.Load, func(ctx context.Context) error {
		defer over.Store(true)
		return measure(ctx)
	})
}

// serve runs the load until at least n commands have been served.
func (c *crowd) serve(ctx context.Context, n int) error {
	err := c.until(ctx, func() bool { return c.served.Load() >= int64(n) }, func(context.Context) error { return nil })
	if err != nil {
		return errors.Join(err, c.refusals())
	}
	return nil
}

// store writes at least the keys numbered below n.
func store(ctx context.Context, to endpoint, prefix string, n int) error {
	writer := crowd{to: to, connections: 1, step: pipelined(100, set(prefix, counting()))}
	if err := writer.serve(ctx, n); err != nil {
		return err
	}
	return writer.refusals()
}
