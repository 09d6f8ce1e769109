package events

import (
	"bytes"
	"strconv"
	"sync"
	"time"

	"example.com/leasehold/gateway/periodic"
)

const (
	// maxQueuedBytes bounds the events that wait for delivery. Each counts as its key's length plus eventOverhead.
	maxQueuedBytes, eventOverhead = 16 << 20, 64
	// Work is counted in the steps of glob.Match. workPerOperation steps take about as long as a command, and are
	// charged as one. pausePerStep is three times the length of a step, which holds delivery to a quarter of a core.
	workPerOperation, pausePerStep = 2000, 9 * time.Nanosecond
	// minPause is the shortest pause that is worth a sleep.
	minPause = time.Millisecond
)

// queuedEvent is an event that waits to be delivered to the tenant's clients.
type queuedEvent struct {
	event
	key []byte
	// keyspace and keyevent say on which of the two kinds of channel the event is published. invalidates says that
	// clients in BCAST mode must drop the key.
	keyspace, keyevent, invalidates bool
}

// deliveryQueue gives events to clients, in order. Matching and copying one event can take long, so the queue does that
// on its own goroutine, with pauses. If it overflows, the subscribers are disconnected, as Valkey disconnects those
// that fall behind. It is safe for concurrent use.
type deliveryQueue struct {
	Options
	sending *periodic.Job
	closed  chan struct{}
	// Only the sending job uses these. batch is the events that it has taken from queue, of which it has delivered the
	// first sent. unchargedWork is the steps that do not yet add up to an operation.
	batch               []queuedEvent
	sent, unchargedWork int

	mu    sync.Mutex
	queue []queuedEvent
	// bytes is the size of the events in queue and batch. overflowed says that an event has been dropped.
	bytes      int
	overflowed bool
}

func newDeliveryQueue(options Options) *deliveryQueue {
	d := &deliveryQueue{Options: options, closed: make(chan struct{})}
	d.sending = periodic.New(d.send)
	return d
}

// add queues an event with a copy of its key. It does not block.
func (d *deliveryQueue) add(e queuedEvent) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.bytes == 0 { // Otherwise the job is running or pausing, and will find the event.
		d.sending.Within(0)
	}
	if size := eventOverhead + len(e.key); d.bytes+size <= maxQueuedBytes {
		e.key = bytes.Clone(e.key)
		d.queue, d.bytes = append(d.queue, e), d.bytes+size
	} else {
		d.overflowed = true
	}
}

// send delivers events until their work calls for a pause, and then pauses. It returns the wait before its next run.
func (d *deliveryQueue) send() time.Duration {
	if d.sent == len(d.batch) {
		d.mu.Lock()
		d.batch, d.sent, d.queue = d.queue, 0, nil
		d.mu.Unlock()
	}
	work, freed := 0, 0
	for ; d.sent < len(d.batch) && time.Duration(work)*pausePerStep < minPause; d.sent++ {
		e := &d.batch[d.sent]
		work, freed = work+d.deliver(e), freed+eventOverhead+len(e.key)
		e.key = nil
	}
	d.unchargedWork += work
	d.Spend(d.unchargedWork / workPerOperation)
	d.unchargedWork %= workPerOperation
	if rest := time.Duration(work) * pausePerStep; rest >= minPause {
		d.pause(rest)
	}
	return d.finishRun(freed)
}

func (d *deliveryQueue) pause(length time.Duration) {
	select {
	case <-time.After(length):
	case <-d.closed:
	}
}

// finishRun frees the bytes of the delivered events, deals with an overflow, and returns the wait before the next run.
func (d *deliveryQueue) finishRun(freed int) time.Duration {
	d.mu.Lock()
	overflowed := d.overflowed
	d.bytes -= freed
	if overflowed {
		d.bytes, d.overflowed, d.queue, d.batch, d.sent = 0, false, nil, nil, 0
	}
	idle := d.bytes == 0
	d.mu.Unlock()
	if overflowed {
		d.Hub.DropEventSubscribers()
		d.Broadcast.InvalidateAll()
	}
	if idle {
		d.batch, d.sent = nil, 0
		return periodic.Never
	}
	return 0
}

func (d *deliveryQueue) deliver(e *queuedEvent) (work int) {
	// Checking the prefixes of one client in BCAST mode costs about listenerWork steps.
	const listenerWork = 20
	if e.invalidates {
		work += listenerWork * d.Broadcast.Changed(e.key)
	}
	database := strconv.Itoa(e.database)
	if e.keyspace {
		work += d.Hub.Notify(append([]byte("__keyspace@"+database+"__:"), e.key...), []byte(e.name))
	}
	if e.keyevent {
		work += d.Hub.Notify([]byte("__keyevent@"+database+"__:"+e.name), e.key)
	}
	return work
}

func (d *deliveryQueue) close() {
	close(d.closed)
	d.sending.Close()
}
