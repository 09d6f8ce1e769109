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
	quickPass = 5 * time.Second
	// settleFor is how long a switch waits for large keys that have stopped changing.
	settleFor = 15 * time.Second
)

// Check returns why the sides should not be switched now, or nil. The leg must then
// be expected to drain within limit.
func (l *Leg) Check(ctx context.Context, limit time.Duration) error {
	asked := time.Now()
	for l.backlog.rouse(true); l.backlog.outlook().settling && time.Since(asked) < settleFor; {
		if !l.pause(ctx, 10*time.Millisecond) {
			return cmp.Or(l.Err(), ctx.Err())
		}
	}
	s := l.Status()
	if s.InSync && s.Parity.Ended.Sub(s.Parity.Began) < quickPass {
		for asked = time.Now(); s.Parity.Began.Before(asked) && s.InSync && time.Since(asked) < 4*quickPass; s = l.Status() {
			l.Recheck()
			if !l.pause(ctx, 10*time.Millisecond) {
				return cmp.Or(l.Err(), ctx.Err())
			}
		}
		select {
		case <-l.recheck: // or the next would run during the fence
		default:
		}
		if s.InSync && s.Parity.Began.Before(asked) {
			return fmt.Errorf("the sides are still being compared after %s; try again when that has ended", 4*quickPass)
		}
	}
	if !s.InSync {
		return cmp.Or(s.Problem, fmt.Errorf("the other side is not in sync yet, at %.0f%%", 100*s.Done))
	}
	switch o := l.backlog.outlook(); {
	case o.drain <= limit:
		return nil
	case o.worst > 10*keyCost:
		return fmt.Errorf("key %s is large and keeps changing: it takes %s to copy, and all that is left %s, which is over the pause limit of %s; "+
			"raise pause_limit_ms, or stop writing to the key for a moment", quote(o.worstKey), o.worst.Round(time.Millisecond), o.drain.Round(time.Millisecond), limit)
	default:
		return fmt.Errorf("the changed keys and the streams' groups would take %s to copy, which is over the pause limit of %s; raise pause_limit_ms",
			o.drain.Round(time.Millisecond), limit)
	}
}

// Recheck has both sides compared as soon as may be.
func (l *Leg) Recheck() {
	select {
	case l.recheck <- struct{}{}:
	default:
	}
}

// pause reports whether the time passed before ctx or the leg ended.
func (l *Leg) pause(ctx context.Context, d time.Duration) bool {
	return sleep(ctx, d) && l.Err() == nil
}

// Drain is for a leader that has been fenced. Once it returns nil, the follower has
// all that was written, and the leg writes no more: it must be stopped or resumed.
func (l *Leg) Drain(ctx context.Context) (resume func(), err error) {
	calm := l.pace.hurry()
	l.backlog.setDraining(true)
	resume = func() {
		l.sealed.Store(false)
		l.intruder.Store(nil)
		calm()
		l.backlog.setDraining(false)
	}
	if err = l.drain(ctx); errors.Is(err, context.DeadlineExceeded) {
		if o := l.backlog.outlook(); o.keys > 0 {
			err = cmp.Or(o.refusal, fmt.Errorf("%d keys were still to be copied, such as %s: %w", o.keys, quote(o.worstKey), err))
		}
	}
	return resume, err
}

func (l *Leg) drain(ctx context.Context) error {
	// The deadline must not cut off a write, which could then land at any time.
	patient := l.ctx
	if err := l.catchUp(ctx); err != nil {
		return err
	}
	l.sealed.Store(true)
	var large []keyID
	for key, stream := range l.backlog.knownStreams() {
		if stream.chunked {
			large = append(large, key)
		} else if err := l.backlog.mark(key); err != nil {
			return err
		}
	}
	if err := l.awaitEmpty(ctx); err != nil {
		return err
	}
	// Nothing else is writing now. Those that have just been copied are done twice.
	for _, key := range large {
		if _, still := l.backlog.knownStreams()[key]; !still {
			continue
		}
		done, err := l.syncGroups(patient, key)
		if fatal(err) {
			l.fail(err)
			return err
		} else if !done {
			err = l.backlog.mark(key)
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	l.backlog.setDraining(true)
	if err := l.awaitEmpty(ctx); err != nil {
		return err
	}

	if err := each(slices.Concat(l.leaders, l.followers), func(n *primary) error {
		return cmp.Or(n.confirmConnection(ctx), l.confirm(ctx, n))
	}); err != nil {
		return err
	}
	if err := l.catchUp(ctx); err != nil {
		return err
	}
	if key := l.intruder.Load(); key != nil {
		return fmt.Errorf("key %s was written behind the fence, by a client that does not use the gateway", *key)
	}
	if s := l.Status(); !s.InSync {
		return cmp.Or(s.Problem, errors.New("the other side is no longer in sync"))
	}
	return l.Err()
}

// Announce publishes a message on each primary of both sides. It follows all that the leg has written there.
func (l *Leg) Announce(ctx context.Context, channel, message string) error {
	return each(slices.Concat(l.leaders, l.followers), func(p *primary) error {
		_, err := p.databases[0].do(ctx, "PUBLISH", channel, message)
		return err
	})
}

func (l *Leg) awaitEmpty(ctx context.Context) error {
	for !l.backlog.haltIfEmpty() {
		if !l.pause(ctx, 200*time.Microsecond) {
			return cmp.Or(l.Err(), ctx.Err())
		}
	}
	return nil
}
