package client

import (
	"context"
	"slices"
	"time"

	"github.com/valkey-io/valkey-go"
)

// call is the commands of one Do or DoMulti.
type call struct {
	requests []*request
	// separable says that the commands can be sent apart, and in any order.
	separable bool
	blocks    bool
}

func newCall(cmds []valkey.Completed) call {
	c := call{requests: make([]*request, len(cmds)), separable: true}
	for i, cmd := range cmds {
		r := newRequest(cmd)
		c.requests[i], c.blocks = r, c.blocks || r.blocks
		c.separable = c.separable && (r.reads || len(cmds) == 1)
	}
	return c
}

// run gives each of a call's requests its outcome.
func (c *Client) run(ctx context.Context, call call) {
	if !call.blocks {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.options.Timeout)
		defer cancel()
	}
	pending, pauses := slices.Clone(call.requests), newRetryPauses()
	for attempt := 1; ; attempt++ {
		// A hot key's refusals come first, so that they take nothing from other keys.
		if pending = c.withoutHotKeys(pending, call.separable); len(pending) == 0 {
			return
		}
		if err := c.attempt(ctx, pending, call.blocks); err != nil {
			refuseAll(pending, err)
			return
		}
		if !call.separable || attempt == c.options.MaxAttempts {
			return
		}
		pause := pauses.NextBackOff()
		if ctx.Err() != nil || !hasTime(ctx, pause) {
			return
		}
		pending = slices.DeleteFunc(pending, func(r *request) bool { return !r.repeatable() || !c.budget.take() })
		if len(pending) == 0 || c.link.sleep(ctx, pause) != nil {
			return
		}
	}
}

// withoutHotKeys refuses the requests that are over a key's limit, and returns the rest.
func (c *Client) withoutHotKeys(requests []*request, separable bool) (rest []*request) {
	rest = requests[:0]
	for _, r := range requests {
		switch err := c.hot.take(r); {
		case err == nil:
			rest = append(rest, r)
		case separable:
			r.refuse(err)
		default:
			refuseAll(requests, err)
			return nil
		}
	}
	return rest
}

// attempt sends requests once, and learns from their results. An error means that
// none was sent.
func (c *Client) attempt(ctx context.Context, requests []*request, blocks bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := c.brake.wait(ctx, c.link.sleep); err != nil {
		return err
	}
	if err := c.ceiling.wait(ctx, len(requests), c.link.sleep); err != nil {
		return err
	}
	cmds := make([]valkey.Completed, len(requests))
	for i, r := range requests {
		if r.sent > 0 {
			r.rebuild(c.B())
		}
		cmds[i] = r.cmd
	}
	results, err := c.link.send(ctx, cmds, blocks)
	if err != nil {
		return err
	}
	for i, r := range requests {
		if r.sent++; r.sent == 1 {
			c.budget.earn()
		} else {
			c.tally.retries.Add(1)
		}
		o := classify(results[i])
		switch o {
		case overQuota:
			c.brake.press()
		case overKeyLimit:
			c.hot.learn(r, results[i].Error().Error())
		}
		r.end(o, results[i])
	}
	return nil
}

func refuseAll(requests []*request, err error) {
	for _, r := range requests {
		r.refuse(err)
	}
}

// hasTime reports whether a wait would end before the deadline.
func hasTime(ctx context.Context, wait time.Duration) bool {
	deadline, ok := ctx.Deadline()
	return !ok || wait < time.Until(deadline)
}
