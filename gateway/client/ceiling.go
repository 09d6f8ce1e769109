package client

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// ceiling caps the commands sent in a second. A tenth of a second's can go at
// once. A nil one has no cap.
type ceiling struct {
	// mu makes one step of looking for a turn and taking it.
	mu      sync.Mutex
	limiter *rate.Limiter
}

func newCeiling(perSecond int) *ceiling {
	if perSecond == 0 {
		return nil
	}
	return &ceiling{limiter: rate.NewLimiter(rate.Limit(perSecond), max(1, perSecond/10))}
}

// wait returns when n commands may be sent.
func (c *ceiling) wait(ctx context.Context, n int, sleep sleepFunc) error {
	if c == nil {
		return nil
	}
	delay, ok := c.reserve(ctx, n)
	switch {
	case !ok:
		return fmt.Errorf("the client's cap of %.0f commands a second leaves no turn before the deadline", c.limiter.Limit())
	case delay <= 0:
		return nil
	}
	return sleep(ctx, delay)
}

// reserve takes nothing from other calls for one that could not wait its turn.
func (c *ceiling) reserve(ctx context.Context, n int) (delay time.Duration, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, burst := time.Now(), c.limiter.Burst()
	delay = time.Duration((float64(n) - c.limiter.TokensAt(now)) / float64(c.limiter.Limit()) * float64(time.Second))
	if delay > 0 && !hasTime(ctx, delay) {
		return 0, false
	}
	// One reservation cannot be larger than the burst.
	for ; n > 0; n -= burst {
		c.limiter.ReserveN(now, min(n, burst))
	}
	return delay, true
}
