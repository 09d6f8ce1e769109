package mover

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/loss"
)

const (
	batchWorkers = 3
	chunkWorkers = 2
	// batchDelay lets changes collect into batches.
	batchDelay = 5 * time.Millisecond
)

// Direction is a direction in which to move.
type Direction struct {
	Leader, Follower snapshot.PartitionTable
	// Mirrored says that gateways write to the follower.
	Mirrored bool
}

// Syncer keeps a follower equal to its leader, from Start until Stop or a failure. Its
// methods are for one goroutine.
type Syncer struct {
	Direction
	*routes
	mover    *Mover
	backlog  *backlog
	pacer    *pacer
	counters counters
	// startedInSync says that the follower was whole when the syncer started.
	startedInSync bool
	// compareNow asks for a comparison.
	compareNow chan struct{}
	// dumpsRefused says that the follower cannot restore the leader's dumps.
	dumpsRefused atomic.Bool

	// subscriptions has one for each of the leaders, unless the syncer is mirrored.
	subscriptions map[*primary]*subscription
	// fenced says that the leader has been fenced. intruder is then a key that somebody
	// has written all the same.
	fenced             atomic.Bool
	writtenBehindFence atomic.Pointer[string]

	ctx     context.Context // its cause is why the syncer ended
	fail    context.CancelCauseFunc
	running sync.WaitGroup
}

// Subscribe returns a syncer that notes the leader's changes, and does no more until Start.
// The caller must Stop it.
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

// SubscribeReverse is Listen for the other direction.
func (s *Syncer) SubscribeReverse(ctx context.Context, limits Limits) (*Syncer, error) {
	return s.mover.Subscribe(ctx, Direction{s.Follower, s.Leader, s.Mirrored}, limits)
}

func (s *Syncer) estimateWork() {
	keys := loss.TotalKeys(lastReadings(s.leaders))
	moved, losing, _ := s.Leader.Moves(s.Follower)
	var partitions int
	for _, name := range losing {
		partitions += s.Leader.Count(name)
	}
	s.counters.keys = keys * int64(moved) / int64(min(partitions, keyhash.Partitions))
	s.counters.work = 2*keys + s.counters.keys // the backfill, and then each side of the comparison
}

// Start begins to copy, by scanning both sides.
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

// StartAfter is Start for the reverse of a syncer that was drained and has stopped, so
// that nothing has to be scanned.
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

// SetLimits changes the syncer's limits.
func (s *Syncer) SetLimits(limits Limits) { s.pacer.setLimits(limits) }

// Failed is closed once the syncer has ended. Err then says why.
func (s *Syncer) Failed() <-chan struct{} { return s.ctx.Done() }

// Err returns why the syncer has ended, or nil.
func (s *Syncer) Err() error { return context.Cause(s.ctx) }

// Stop ends the syncer and waits for it. Unless it was drained, a write may still be on its way.
func (s *Syncer) Stop() {
	s.fail(nil)
	s.running.Wait()
	for _, sub := range s.subscriptions {
		sub.close()
	}
	s.subscriptions = nil
}

func (s *Syncer) release(results ...copyResult) {
	for _, o := range results {
		if o.refusal == nil {
			s.counters.bytes.Add(int64(o.bytes))
		}
	}
	first, later := s.backlog.release(results...)
	s.counters.firstCopies.Add(first)
	s.counters.laterCopies.Add(later)
}

func (s *Syncer) runBatchWorker(ctx context.Context) error {
	for {
		keys := s.backlog.take(inBatches, maxBatchKeys/2)
		if len(keys) > 0 {
			due, err := s.copyBatch(ctx, keys, freeBytes)
			if err = cmp.Or(err, s.pacer.wait(ctx, 0, due)); err != nil {
				return err
			}
		}
		if len(keys) == maxBatchKeys/2 {
			continue
		}
		select {
		case <-s.backlog.wake[inBatches]:
			s.pacer.sleep(ctx, batchDelay)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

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
