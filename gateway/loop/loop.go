package loop

import (
	"slices"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/fifo"
)

// Loop is one event loop.
type Loop struct {
	// Fixed.
	set    *Set
	index  int
	poller *poller

	// These may be used only on the loop.
	now     time.Time
	pass    int
	sockets []*Socket // by descriptor
	timers  timerHeap
	// ready has the sockets to look at, and unflushed what has output to write.
	ready                     fifo.Queue[*Socket]
	unflushedFirst, unflushed fifo.Queue[Flusher]
	scheduler                 scheduler
	// leaving has the tasks that move to other loops once their output is written.
	leaving    []move
	coroutines []*coroutine // idle ones
	gathering  gathering
	stopped    bool
	load       load

	// Any goroutine may use these. sleeping says that Post must interrupt the poller.
	sleeping atomic.Bool
	mailbox  atomic.Pointer[mail]
}

// mail is a function that was posted. The mailbox is a list of them, latest first.
type mail struct {
	call func()
	next *mail
}

// Flusher has output that waits to be written.
type Flusher interface{ Flush() }

// run is the loop. Replies are read before timers fire, so a gateway that was kept off
// the CPU does not time out the commands that were answered meanwhile.
func (l *Loop) run() {
	for l.now = time.Now(); !l.stopped; {
		l.poll()
		l.readMail()
		l.visitSockets()
		l.fireTimers()
		l.serveTasks()
		l.readMail()
		flush(&l.unflushedFirst)
		flush(&l.unflushed)
		l.moveLeavingTasks()
		l.balance()
	}
	for _, co := range l.coroutines {
		co.stop()
	}
}

// poll finds the sockets that are ready, and waits for one if there is nothing else to do.
func (l *Loop) poll() {
	if l.ready.Len()+l.unflushedFirst.Len()+l.unflushed.Len() > 0 || l.scheduler.runnable() {
		l.poller.wait(0, l.noteReady)
		l.now = time.Now()
		return
	}
	began := time.Now()
	l.gather(began)
	timeout := l.untilNextTimer(began)
	l.sleeping.Store(true)
	if l.mailbox.Load() != nil {
		timeout = 0
	}
	l.poller.wait(timeout, l.noteReady)
	l.sleeping.Store(false)
	l.now = time.Now()
	l.load.idle += l.now.Sub(began)
	l.gathering.polled = l.now
}

func (l *Loop) noteReady(fd int, events readiness) {
	if socket := l.sockets[fd]; socket != nil {
		socket.note(events)
	}
}

// One group's sockets take about mostReadInPass bytes in a pass, where each counts for at least
// BytesPerUnit. So messages to thousands of subscribers hold up no other tenant.
const mostReadInPass = 2 * MostAtOnce

// visitSockets calls each socket that is ready once. A call can close others.
func (l *Loop) visitSockets() {
	l.pass++
	var passedOver []*Socket
	for n := l.ready.Len(); n > 0 && l.ready.Len() > 0; n-- {
		s := l.ready.Pop()
		if q := s.queue; q != nil {
			if q.pass != l.pass {
				q.pass, q.read = l.pass, 0
			}
			if q.read >= mostReadInPass {
				passedOver = append(passedOver, s)
				continue
			}
			q.read += BytesPerUnit
		}
		s.queued = false
		s.ready()
	}
	// They come first in the next pass, before those that have been read and have more.
	for _, s := range slices.Backward(passedOver) {
		if s.queued {
			l.ready.PushFront(s)
		}
	}
}

// Post has the loop call f, after all that was posted before. Any goroutine may call it,
// and it does not wait. The mailbox is bounded by its senders, each of which has few posts under way.
func (l *Loop) Post(f func()) {
	m := &mail{call: f, next: l.mailbox.Load()}
	for !l.mailbox.CompareAndSwap(m.next, m) {
		m.next = l.mailbox.Load()
	}
	if l.sleeping.Swap(false) {
		l.poller.interrupt()
	}
}

func (l *Loop) readMail() {
	if l.mailbox.Load() == nil {
		return
	}
	var oldest *mail
	for m := l.mailbox.Swap(nil); m != nil; {
		m.next, oldest, m = oldest, m, m.next
	}
	for ; oldest != nil; oldest = oldest.next {
		oldest.call()
	}
}

// Index numbers the loops of a Set from 0. Any goroutine may call it.
func (l *Loop) Index() int { return l.index }

// Now returns the time as of the last poll, or the end of the last task's turn.
func (l *Loop) Now() time.Time { return l.now }

// FlushLater has f flushed once the loop has done what it can without polling again.
func (l *Loop) FlushLater(f Flusher) { l.unflushed.Push(f) }

// FlushFirst is FlushLater for output to a node, which can then work while the rest is written.
func (l *Loop) FlushFirst(f Flusher) { l.unflushedFirst.Push(f) }

func flush(due *fifo.Queue[Flusher]) {
	for range due.Len() {
		due.Pop().Flush()
	}
}
