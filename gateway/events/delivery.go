package events

import (
	"bytes"
	"strconv"
	"sync"
	"time"

	"example.com/leasehold/gateway/periodic"
)

const (
	// maxQueuedBytes of events can wait, each counting for eventOverhead more than its key.
	maxQueuedBytes, eventOverhead = 16 << 20, 64
	// Work is counted in steps of matching. workPerOperation takes about as long as a command, and
	// restPerWork is three times as long as one step, so that delivery gets a quarter of a core.
	workPerOperation, restPerWork = 2000, 9 * time.Nanosecond
	// leastRest is the shortest that is worth a sleep.
	leastRest = time.Millisecond
)

// queuedEvent is one that the tenant's clients are to hear of.
type queuedEvent struct {
	event
	key []byte
	// keyspace and keyevent say which channels have it, and invalidates that clients in BCAST mode do.
	keyspace, keyevent, invalidates bool
}

// delivery gives events to clients, in order. One event can take long to match and to copy, so that is done
// apart from the loops, and at a pace. Clients that fall too far behind are disconnected, as Valkey's are.
// It is safe for concurrent use.
type delivery struct {
	Options
	sending *periodic.Job
	closed  chan struct{}
	// sent is how much of batch has gone, and work what has yet to be charged. They are the job's own.
	batch      []queuedEvent
	sent, work int

	mu    sync.Mutex
	queue []queuedEvent
	// bytes counts the queue and the batch. overflowed says that an event has been dropped.
	bytes      int
	overflowed bool
}

func newDelivery(options Options) *delivery {
	d := &delivery{Options: options, closed: make(chan struct{})}
	d.sending = periodic.New(d.send)
	return d
}

// add does not block, and does not keep the key's bytes.
func (d *delivery) add(e queuedEvent) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.bytes == 0 { // Otherwise the job is running, or resting.
		d.sending.Within(0)
	}
	if size := eventOverhead + len(e.key); d.bytes+size <= maxQueuedBytes {
		e.key = bytes.Clone(e.key)
		d.queue, d.bytes = append(d.queue, e), d.bytes+size
	} else {
		d.overflowed = true
	}
}

// send delivers events until a rest is due, and takes that.
func (d *delivery) send() time.Duration {
	if d.sent == len(d.batch) {
		d.mu.Lock()
		d.batch, d.sent, d.queue = d.queue, 0, nil
		d.mu.Unlock()
	}
	work, freed := 0, 0
	for ; d.sent < len(d.batch) && time.Duration(work)*restPerWork < leastRest; d.sent++ {
		e := &d.batch[d.sent]
		work, freed = work+d.deliver(e), freed+eventOverhead+len(e.key)
		e.key = nil
	}
	d.work += work
	d.Spend(d.work / workPerOperation)
	d.work %= workPerOperation
	if rest := time.Duration(work) * restPerWork; rest >= leastRest {
		d.rest(rest)
	}
	return d.settle(freed)
}

func (d *delivery) rest(length time.Duration) {
	select {
	case <-time.After(length):
	case <-d.closed:
	}
}

// settle follows a run of deliveries, and returns the wait for the next.
func (d *delivery) settle(freed int) time.Duration {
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
		d.Broadcast.Lost()
	}
	if idle {
		d.batch, d.sent = nil, 0
		return periodic.Never
	}
	return 0
}

func (d *delivery) deliver(e *queuedEvent) (work int) {
	// Looking at a client in BCAST mode is about as much as listenerWork steps.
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

func (d *delivery) close() {
	close(d.closed)
	d.sending.Close()
}
