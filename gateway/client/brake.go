package client

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// calmAfter is how long the gateway must refuse nothing before pauses are short again.
const calmAfter = 3 * time.Second

var errBackingOff = errors.New("the tenant is over a rate quota, and the client is backing off until after the deadline")

// brake pauses the whole client while the tenant is over a rate quota. If only
// the refused calls backed off, new ones would take their places.
type brake struct {
	mu     sync.Mutex
	pauses backoff.ExponentialBackOff
	until  time.Time
}

func newBrake() *brake {
	return &brake{pauses: backoff.ExponentialBackOff{
		InitialInterval: 50 * time.Millisecond, Multiplier: 2, MaxInterval: time.Second, RandomizationFactor: 0.5,
	}}
}

// press starts a pause. Refusals that come during one are of commands sent before it.
func (b *brake) press() {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if now.Before(b.until) {
		return
	}
	if now.Sub(b.until) > calmAfter {
		b.pauses.Reset()
	}
	b.until = now.Add(b.pauses.NextBackOff())
}

func (b *brake) wait(ctx context.Context, sleep sleepFunc) error {
	b.mu.Lock()
	left := time.Until(b.until)
	b.mu.Unlock()
	switch {
	case left <= 0:
		return nil
	case !hasTime(ctx, left):
		return errBackingOff
	}
	return sleep(ctx, left)
}
