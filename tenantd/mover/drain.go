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
	// If the last comparison took less than quickComparison, a switch makes a new one first. The switch is
	// refused if that one has not ended after freshComparisonTimeout.
	quickComparison        = 5 * time.Second
	freshComparisonTimeout = 4 * quickComparison
	// settleTimeout is how long a switch waits for the copies of large keys that have stopped changing.
	settleTimeout = 15 * time.Second

	// CheckReady polls at readyPollInterval. Drain polls at drainPollInterval, since the tenant is waiting.
	readyPollInterval = 10 * time.Millisecond
	drainPollInterval = 200 * time.Microsecond
)

// CheckReady returns nil if the follower is in sync, and Drain is expected to take no longer than limit.
// Otherwise it returns why the switch should be refused. It runs before the fence, and can take many seconds.
func (s *Syncer) CheckReady(ctx context.Context, limit time.Duration) error {
	if err := s.awaitSettledKeys(ctx); err != nil {
		return err
	}
	status, err := s.freshStatus(ctx)
	if err != nil {
		return err
	}
	if !status.InSync {
		return cmp.Or(status.Problem, fmt.Errorf("the other side is not in sync yet, at %.0f%%", 100*status.Done))
	}
	switch backlog := s.backlog.summary(); {
	case backlog.drainTime <= limit:
		return nil
	case backlog.slowestTime > 10*baseCopyTime:
		return fmt.Errorf("key %s is large and keeps changing: it takes %s to copy, and all that is left %s, which is over the pause limit of %s; "+
			"raise pause_limit_ms, or stop writing to the key for a moment",
			quote(backlog.slowestKey), backlog.slowestTime.Round(time.Millisecond), backlog.drainTime.Round(time.Millisecond), limit)
	default:
		return fmt.Errorf("the changed keys and the streams' groups would take %s to copy, which is over the pause limit of %s; raise pause_limit_ms",
			backlog.drainTime.Round(time.Millisecond), limit)
	}
}

// awaitSettledKeys has the large keys that have stopped changing copied now, rather than while the tenant waits.
func (s *Syncer) awaitSettledKeys(ctx context.Context) error {
	began := time.Now()
	s.backlog.endCooldowns(true)
	for s.backlog.summary().settling && time.Since(began) < settleTimeout {
		if err := s.sleepWhileRunning(ctx, readyPollInterval); err != nil {
			return err
		}
	}
	return nil
}

// freshStatus returns the status after a new comparison, if comparisons are quick, and otherwise as it is.
func (s *Syncer) freshStatus(ctx context.Context) (Status, error) {
	status := s.Status()
	if !status.InSync || status.Parity.Ended.Sub(status.Parity.Began) >= quickComparison {
		return status, nil
	}
	asked := time.Now()
	pending := func() bool { return status.InSync && status.Parity.Began.Before(asked) }
	for pending() && time.Since(asked) < freshComparisonTimeout {
		s.RequestComparison()
		if err := s.sleepWhileRunning(ctx, readyPollInterval); err != nil {
			return Status{}, err
		}
		status = s.Status()
	}
	// A request that is left over would start another comparison during the fence.
	select {
	case <-s.compareNow:
	default:
	}
	if pending() {
		return Status{}, fmt.Errorf("the sides are still being compared after %s; try again when that has ended", freshComparisonTimeout)
	}
	return status, nil
}

// RequestComparison starts a comparison now, or as soon as the present one has ended.
func (s *Syncer) RequestComparison() {
	select {
	case s.compareNow <- struct{}{}:
	default:
	}
}

// sleepWhileRunning waits for d. It returns an error if the syncer or ctx has ended.
func (s *Syncer) sleepWhileRunning(ctx context.Context, d time.Duration) error {
	if sleep(ctx, d) {
		return s.Err()
	}
	return cmp.Or(s.Err(), ctx.Err())
}

// Drain copies all that is left, at full speed. The leader must have been fenced. Once Drain returns nil, the
// follower has every write that the leader accepted, and the syncer writes nothing more.
//
// Whatever the result, the caller must then either Stop the syncer, or call resume to have it go on copying.
func (s *Syncer) Drain(ctx context.Context) (resume func(), err error) {
	resumePacing := s.pacer.bypass()
	s.backlog.setDraining(true)
	resume = func() {
		s.fenced.Store(false)
		s.writtenBehindFence.Store(nil)
		resumePacing()
		s.backlog.setDraining(false)
	}
	err = s.drain(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		if left := s.backlog.summary(); left.keys > 0 {
			err = cmp.Or(left.refusal, fmt.Errorf("%d keys were still to be copied, such as %s: %w", left.keys, quote(left.slowestKey), err))
		}
	}
	return resume, err
}

func (s *Syncer) drain(ctx context.Context) error {
	// Collect the changes that were made before the fence. Any later write is by a client that ignores it.
	if err := s.awaitNotifications(ctx); err != nil {
		return err
	}
	s.fenced.Store(true)

	// Consumer groups change without notifications, so every stream that has some is copied again. A small
	// stream joins the backlog. Of a large one only the groups are copied, once the workers have finished.
	var largeStreams []keyID
	for key, stream := range s.backlog.streamsWithGroups() {
		if stream.chunked {
			largeStreams = append(largeStreams, key)
		} else if err := s.backlog.markChanged(key); err != nil {
			return err
		}
	}
	if err := s.awaitEmptyBacklog(ctx); err != nil {
		return err
	}
	if err := s.syncGroupsOf(ctx, largeStreams); err != nil {
		return err
	}
	// The empty backlog halted the workers. They are needed for any stream that syncGroupsOf has queued.
	s.backlog.setDraining(true)
	if err := s.awaitEmptyBacklog(ctx); err != nil {
		return err
	}
	return s.checkDrained(ctx)
}

// syncGroupsOf copies the consumer groups of streams, and queues each stream that needs a whole copy. The
// workers must be halted, so that nothing else writes to those streams.
func (s *Syncer) syncGroupsOf(ctx context.Context, streams []keyID) error {
	for _, key := range streams {
		if _, hasGroups := s.backlog.streamsWithGroups()[key]; !hasGroups {
			continue
		}
		// This uses the syncer's context. A write that ctx's deadline cut off could land at any later time.
		done, err := s.syncGroups(s.ctx, key)
		if fatal(err) {
			s.fail(err)
			return err
		}
		if !done {
			err = s.backlog.markChanged(key)
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// checkDrained fails if an empty backlog does not prove that the follower is complete: a node has changed in
// a way that could hide a write, or a client has written behind the fence.
func (s *Syncer) checkDrained(ctx context.Context) error {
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

// Publish publishes a message on every primary of both sides. After Drain, subscribers get it after the
// notifications of all that the syncer has written there.
func (s *Syncer) Publish(ctx context.Context, channel, message string) error {
	return inParallel(slices.Concat(s.leaders, s.followers), func(p *primary) error {
		_, err := p.databases[0].do(ctx, "PUBLISH", channel, message)
		return err
	})
}

// awaitEmptyBacklog waits until the workers have emptied the backlog, and leaves them halted.
func (s *Syncer) awaitEmptyBacklog(ctx context.Context) error {
	for !s.backlog.haltIfEmpty() {
		if err := s.sleepWhileRunning(ctx, drainPollInterval); err != nil {
			return err
		}
	}
	return nil
}
