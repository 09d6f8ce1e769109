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
	// gatherFor lets changes collect into batches.
	gatherFor = 5 * time.Millisecond
)

// Course is a direction in which to move.
type Course struct {
	Leader, Follower snapshot.PartitionTable
	// Mirrored says that gateways write to the follower.
	Mirrored bool
}

// Leg keeps a follower equal to its leader, from Start until Stop or a failure. Its
// methods are for one goroutine.
type Leg struct {
	Course
	*routes
	mover   *Mover
	backlog *backlog
	pace    *pacer
	tally   tally
	// inherited says that the follower was whole when the leg started.
	inherited bool
	// recheck asks for a comparison.
	recheck chan struct{}
	// foreignDumps says that the follower cannot restore the leader's dumps.
	foreignDumps atomic.Bool

	// subscriptions has one for each of the leaders, unless the leg is mirrored.
	subscriptions map[*primary]*subscription
	// sealed says that the leader has been fenced. intruder is then a key that somebody
	// has written all the same.
	sealed   atomic.Bool
	intruder atomic.Pointer[string]

	ctx     context.Context // its cause is why the leg ended
	fail    context.CancelCauseFunc
	running sync.WaitGroup
}

// Listen returns a leg that notes the leader's changes, and does no more until Start.
// The caller must Stop it.
func (m *Mover) Listen(ctx context.Context, course Course, limits Limits) (*Leg, error) {
	l := &Leg{
		Course: course, routes: m.routes(course.Leader, course.Follower), mover: m,
		backlog: newBacklog(), pace: newPacer(limits), recheck: make(chan struct{}, 1),
	}
	l.ctx, l.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	if err := l.subscribe(ctx); err != nil {
		l.Stop()
		return nil, err
	}
	l.estimate()
	return l, nil
}

// Reverse is Listen for the other direction.
func (l *Leg) Reverse(ctx context.Context, limits Limits) (*Leg, error) {
	return l.mover.Listen(ctx, Course{l.Follower, l.Leader, l.Mirrored}, limits)
}

func (l *Leg) estimate() {
	keys := loss.Keys(lastSeen(l.leaders))
	moved, losing, _ := l.Leader.Moves(l.Follower)
	var partitions int
	for _, name := range losing {
		partitions += l.Leader.Count(name)
	}
	l.tally.keys = keys * int64(moved) / int64(min(partitions, keyhash.Partitions))
	l.tally.work = 2*keys + l.tally.keys // the backfill, and then each side of the comparison
}

// Start begins to copy, by scanning both sides.
func (l *Leg) Start() {
	l.tally.began = time.Now()
	run := func(ctx context.Context, work func(context.Context) error) {
		l.running.Go(func() { l.fail(work(ctx)) })
	}
	bulk := asBulk(l.ctx)
	run(bulk, l.survey)
	run(l.ctx, l.monitor)
	if l.Mirrored {
		return
	}
	for range batchWorkers {
		run(l.ctx, l.workBatches)
	}
	for range chunkWorkers {
		run(bulk, l.workChunks)
	}
}

// Succeed is Start for the reverse of a leg that was drained and has stopped, so
// that nothing has to be scanned.
func (l *Leg) Succeed(last *Leg) {
	status := last.Status()
	l.inherited, l.backlog.streams = true, last.backlog.knownStreams()
	t := &l.tally
	t.parity, t.repaired, t.repairedKeys, t.wholeKnown = status.Parity, status.Repaired, status.RepairedKeys, true
	t.keys = status.Keys
	t.first.Store(status.FirstCopies)
	t.later.Store(status.LaterCopies)
	t.bytes.Store(status.Bytes)
	l.Start()
}

// Limit changes the leg's limits.
func (l *Leg) Limit(limits Limits) { l.pace.limit(limits) }

// Failed is closed once the leg has ended. Err then says why.
func (l *Leg) Failed() <-chan struct{} { return l.ctx.Done() }

// Err returns why the leg has ended, or nil.
func (l *Leg) Err() error { return context.Cause(l.ctx) }

// Stop ends the leg and waits for it. Unless it was drained, a write may still be on its way.
func (l *Leg) Stop() {
	l.fail(nil)
	l.running.Wait()
	for _, s := range l.subscriptions {
		s.close()
	}
	l.subscriptions = nil
}

func (l *Leg) release(outcomes ...copied) {
	for _, o := range outcomes {
		if o.refusal == nil {
			l.tally.bytes.Add(int64(o.bytes))
		}
	}
	first, later := l.backlog.release(outcomes...)
	l.tally.first.Add(first)
	l.tally.later.Add(later)
}

func (l *Leg) workBatches(ctx context.Context) error {
	for {
		keys := l.backlog.take(inBatches, mostBatch/2)
		if len(keys) > 0 {
			due, err := l.copyBatch(ctx, keys, freeBytes)
			if err = cmp.Or(err, l.pace.wait(ctx, 0, due)); err != nil {
				return err
			}
		}
		if len(keys) == mostBatch/2 {
			continue
		}
		select {
		case <-l.backlog.wake[inBatches]:
			l.pace.gather(ctx, gatherFor)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (l *Leg) workChunks(ctx context.Context) error {
	for {
		if keys := l.backlog.take(inChunks, 1); len(keys) > 0 {
			if err := l.copyChunks(ctx, keys[0]); err != nil {
				return err
			}
			continue
		}
		select {
		case <-l.backlog.wake[inChunks]:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
