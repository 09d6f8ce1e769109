package mover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// A comparison that takes less than quickPass is made afresh before a switch.
	quickComparison = 5 * time.Second
	// settleTimeout is how long a switch waits for large keys that have stopped changing.
	settleTimeout = 15 * time.Second
)

// CheckReady returns why the sides should not be switched now, or nil. The syncer must then
// be expected to drain within limit.
func (s *Syncer) CheckReady(ctx context.Context, limit time.Duration) error {
	asked := time.Now()
	for s.backlog.endCooldowns(true); s.backlog.summary().settling && time.Since(asked) < settleTimeout; {
		if !s.sleepWhileRunning(ctx, 10*time.Millisecond) {
			return cmp.Or(s.Err(), ctx.Err())
		}
	}
	status := s.Status()
	if status.InSync && status.Parity.Ended.Sub(status.Parity.Began) < quickComparison {
		for asked = time.Now(); status.Parity.Began.Before(asked) && status.InSync && time.Since(asked) < 4*quickComparison; status = s.Status() {
			s.RequestComparison()
			if !s.sleepWhileRunning(ctx, 10*time.Millisecond) {
				return cmp.Or(s.Err(), ctx.Err())
			}
		}
		select {
		case <-s.compareNow: // or the next would run during the fence
		default:
		}
		if status.InSync && status.Parity.Began.Before(asked) {
			return fmt.Errorf("the sides are still being compared after %s; try again when that has ended", 4*quickComparison)
		}
	}
	if !status.InSync {
		return cmp.Or(status.Problem, fmt.Errorf("the other side is not in sync yet, at %.0f%%", 100*status.Done))
	}
	switch o := s.backlog.summary(); {
	case o.drainTime <= limit:
		return nil
	case o.slowestTime > 10*baseCopyTime:
		return fmt.Errorf("key %s is large and keeps changing: it takes %s to copy, and all that is left %s, which is over the pause limit of %s; "+
			"raise pause_limit_ms, or stop writing to the key for a moment", quote(o.slowestKey), o.slowestTime.Round(time.Millisecond), o.drainTime.Round(time.Millisecond), limit)
	default:
		return fmt.Errorf("the changed keys and the streams' groups would take %s to copy, which is over the pause limit of %s; raise pause_limit_ms",
			o.drainTime.Round(time.Millisecond), limit)
	}
}

// RequestComparison has both sides compared as soon as may be.
func (s *Syncer) RequestComparison() {
	select {
	case s.compareNow <- struct{}{}:
	default:
	}
}

// sleepWhileRunning reports whether the time passed before ctx or the syncer ended.
func (s *Syncer) sleepWhileRunning(ctx context.Context, d time.Duration) bool {
	return sleep(ctx, d) && s.Err() == nil
}

// Drain is for a leader that has been fenced. Once it returns nil, the follower has
// all that was written, and the syncer writes no more: it must be stopped or resumed.
func (s *Syncer) Drain(ctx context.Context) (resume func(), err error) {
	calm := s.pacer.bypass()
	s.backlog.setDraining(true)
	resume = func() {
		s.fenced.Store(false)
		s.writtenBehindFence.Store(nil)
		calm()
		s.backlog.setDraining(false)
	}
	if err = s.drain(ctx); errors.Is(err, context.DeadlineExceeded) {
		if o := s.backlog.summary(); o.keys > 0 {
			err = cmp.Or(o.refusal, fmt.Errorf("%d keys were still to be copied, such as %s: %w", o.keys, quote(o.slowestKey), err))
		}
	}
	return resume, err
}

func (s *Syncer) drain(ctx context.Context) error {
	// The deadline must not cut off a write, which could then land at any time.
	patient := s.ctx
	if err := s.awaitNotifications(ctx); err != nil {
		return err
	}
	s.fenced.Store(true)
	var large []keyID
	for key, stream := range s.backlog.streamsWithGroups() {
		if stream.chunked {
			large = append(large, key)
		} else if err := s.backlog.markChanged(key); err != nil {
			return err
		}
	}
	if err := s.awaitEmptyBacklog(ctx); err != nil {
		return err
	}
	// Nothing else is writing now. Those that have just been copied are done twice.
	for _, key := range large {
		if _, still := s.backlog.streamsWithGroups()[key]; !still {
			continue
		}
		done, err := s.syncGroups(patient, key)
		if fatal(err) {
			s.fail(err)
			return err
		} else if !done {
			err = s.backlog.markChanged(key)
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	s.backlog.setDraining(true)
	if err := s.awaitEmptyBacklog(ctx); err != nil {
		return err
	}

	if err := inParallel(slices.Concat(s.leaders, s.followers), func(p *primary) error {
		return cmp.Or(p.checkConnection(ctx), s.checkNode(ctx, p))
	}); err != nil {
		return err
	}
	if err := s.awaitNotifications(ctx); err != nil {
		return err
	}
	if key := s.writtenBehindFence.Load(); key != nil {
		return fmt.Errorf("key %s was written behind the fence, by a client that does not use the gateway", *key)
	}
	if status := s.Status(); !status.InSync {
		return cmp.Or(status.Problem, errors.New("the other side is no longer in sync"))
	}
	return s.Err()
}

// Publish publishes a message on each primary of both sides. It follows all that the syncer has written there.
func (s *Syncer) Publish(ctx context.Context, channel, message string) error {
	return inParallel(slices.Concat(s.leaders, s.followers), func(p *primary) error {
		_, err := p.databases[0].do(ctx, "PUBLISH", channel, message)
		return err
	})
}

func (s *Syncer) awaitEmptyBacklog(ctx context.Context) error {
	for !s.backlog.haltIfEmpty() {
		if !s.sleepWhileRunning(ctx, 200*time.Microsecond) {
			return cmp.Or(s.Err(), ctx.Err())
		}
	}
	return nil
}
