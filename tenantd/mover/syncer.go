package mover

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/loss"
)

const (
	// batchWorkers goroutines copy small keys, and chunkWorkers copy large ones.
	batchWorkers = 3
	chunkWorkers = 2
	// changeBatchKeys is the most changed keys that a worker copies at once.
	changeBatchKeys = maxBatchKeys / 2
	// batchDelay is how long a worker waits after it is woken, so that changes collect into a batch.
	batchDelay = 5 * time.Millisecond
)

// Direction says which side is copied to which.
type Direction struct {
	Leader, Follower snapshot.PartitionTable
	// Mirrored is true if gateways write to the follower themselves, so that nothing is copied.
	Mirrored bool
}

// Syncer keeps a follower equal to its leader, from Start until Stop or a failure. Only one goroutine may
// call its exported methods.
type Syncer struct {
	// These are fixed once the syncer has started.
	Direction
	*routes
	mover   *Mover
	backlog *backlog
	pacer   *pacer
	// subscriptions has an entry for each of the leader's primaries, or none if the follower is mirrored.
	subscriptions map[*primary]*subscription
	// startedInSync is true for a syncer that a switch started, whose follower needs no first copy.
	startedInSync bool
	// compareNow wakes the goroutine that checks parity.
	compareNow chan struct{}

	// These are shared by the syncer's goroutines.
	counters counters
	// dumpsRefused is true once the follower has refused the format of a dump, as an older engine does.
	// Keys are then rebuilt from their content.
	dumpsRefused atomic.Bool
	// fenced is true during Drain, from when all changes made before the fence have reached the backlog.
	fenced atomic.Bool
	// writtenBehindFence is the quoted name of a key that changed while fenced was true, or nil.
	writtenBehindFence atomic.Pointer[string]

	// ctx ends when the syncer stops or fails. Its cause is the reason.
	ctx     context.Context
	fail    context.CancelCauseFunc
	running sync.WaitGroup
}

// Subscribe returns a syncer that collects the leader's changes in its backlog, but copies nothing until
// Start. The caller must Stop it.
func (m *Mover) Subscribe(ctx context.Context, direction Direction, limits Limits) (*Syncer, error) {
	s := &Syncer{
		Direction: direction, routes: m.routes(direction.Leader, direction.Follower), mover: m,
		backlog: newBacklog(), pacer: newPacer(limits), compareNow: make(chan struct{}, 1),
	}
	s.ctx, s.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	if err := s.subscribeToLeaders(ctx); err != nil {
		s.Stop()
		return nil, err
	}
	s.estimateWork()
	return s, nil
}

// SubscribeReverse is Subscribe for the opposite direction. A switch calls it before the fence, so that the
// tenant's first writes on the new side are not missed.
func (s *Syncer) SubscribeReverse(ctx context.Context, limits Limits) (*Syncer, error) {
	return s.mover.Subscribe(ctx, Direction{s.Follower, s.Leader, s.Mirrored}, limits)
}

// estimateWork sets the totals against which Status reports progress.
func (s *Syncer) estimateWork() {
	keys := loss.TotalKeys(lastReadings(s.leaders))
	moved, losing, _ := s.Leader.Moves(s.Follower)
	var partitions int
	for _, name := range losing {
		partitions += s.Leader.Count(name)
	}
	s.counters.keys = keys * int64(moved) / int64(min(partitions, keyhash.Partitions))
	s.counters.work = 2*keys + s.counters.keys // The backfill and the first comparison each scan the leader. The comparison also scans the follower.
}

// Start starts the goroutines that copy, compare and monitor. The syncer fails as soon as one of them
// returns.
func (s *Syncer) Start() {
	s.counters.began = time.Now()
	run := func(ctx context.Context, work func(context.Context) error) {
		s.running.Go(func() { s.fail(work(ctx)) })
	}
	bulk := withNodeTimeBudget(s.ctx)
	run(bulk, s.backfillAndCompare)
	run(s.ctx, s.monitor)
	if s.Mirrored {
		return
	}
	for range batchWorkers {
		run(s.ctx, s.runBatchWorker)
	}
	for range chunkWorkers {
		run(bulk, s.runChunkWorker)
	}
}

// StartAfter is Start for a syncer from SubscribeReverse, once the switch has been committed. last, the
// syncer of the opposite direction, must have been drained and stopped. The sides are then equal, so the
// first copy is skipped, and the counts carry on from those of last.
func (s *Syncer) StartAfter(last *Syncer) {
	status := last.Status()
	s.startedInSync, s.backlog.streams = true, last.backlog.streamsWithGroups()
	t := &s.counters
	t.parity, t.repaired, t.repairedKeys, t.completeAtKnown = status.Parity, status.Repaired, status.RepairedKeys, true
	t.keys = status.Keys
	t.firstCopies.Store(status.FirstCopies)
	t.laterCopies.Store(status.LaterCopies)
	t.bytes.Store(status.Bytes)
	s.Start()
}

// SetLimits changes the rate limits. It takes effect on work that is already waiting.
func (s *Syncer) SetLimits(limits Limits) { s.pacer.setLimits(limits) }

// Failed returns a channel that is closed once the syncer has stopped or failed. Err then says why.
func (s *Syncer) Failed() <-chan struct{} { return s.ctx.Done() }

// Err returns why the syncer has ended, or nil.
func (s *Syncer) Err() error { return context.Cause(s.ctx) }

// Stop ends the syncer and waits for its goroutines. Unless it was drained, one of its writes may still be on
// the way to a node.
func (s *Syncer) Stop() {
	s.fail(nil)
	s.running.Wait()
	for _, sub := range s.subscriptions {
		sub.close()
	}
	s.subscriptions = nil
}

// release hands the results of copies back to the backlog, and counts them.
func (s *Syncer) release(results ...copyResult) {
	for _, result := range results {
		if result.refusal == nil {
			s.counters.bytes.Add(int64(result.bytes))
		}
	}
	first, later := s.backlog.release(results...)
	s.counters.firstCopies.Add(first)
	s.counters.laterCopies.Add(later)
}

// runBatchWorker copies the backlog's small keys until the syncer ends.
func (s *Syncer) runBatchWorker(ctx context.Context) error {
	for {
		keys := s.backlog.take(inBatches, changeBatchKeys)
		if len(keys) > 0 {
			charged, err := s.copyBatch(ctx, keys, freeBytes)
			if err != nil {
				return err
			}
			if err := s.pacer.wait(ctx, 0, charged); err != nil {
				return err
			}
		}
		if len(keys) == changeBatchKeys {
			continue // More keys are probably queued.
		}
		select {
		case <-s.backlog.wake[inBatches]:
			s.pacer.sleep(ctx, batchDelay)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// runChunkWorker copies the backlog's large keys, one at a time, until the syncer ends.
func (s *Syncer) runChunkWorker(ctx context.Context) error {
	for {
		if keys := s.backlog.take(inChunks, 1); len(keys) > 0 {
			if err := s.copyChunks(ctx, keys[0]); err != nil {
				return err
			}
			continue
		}
		select {
		case <-s.backlog.wake[inChunks]:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
