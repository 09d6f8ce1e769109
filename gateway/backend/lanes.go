package backend

import "time"

const (
	// A link has up to plainLanes shared connections to a node for ordinary jobs.
	// It uses the first that is not clogged, so nearly always one, which batches best.
	plainLanes = 3
	bulkLane   = plainLanes
	// cloggedAfter is how long a connection's oldest job may have waited.
	cloggedAfter = 20 * time.Millisecond
)

// lanes are a link's shared pipes to one node, each made when it is first needed.
type lanes [plainLanes + 1]*Pipe

// Shared returns the first of the pipes to a node that all of the link's users share.
func (l *Link) Shared(addr string) *Pipe {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.laneLocked(addr, 0)
}

// Lane returns a shared pipe on which a job will not wait behind others' slow or
// stalled ones. Bulk jobs, with large commands or replies, have one of their own.
// Jobs keep their order only on one pipe.
func (l *Link) Lane(addr string, bulk bool, now time.Time) *Pipe {
	l.mu.Lock()
	defer l.mu.Unlock()
	if bulk {
		return l.laneLocked(addr, bulkLane)
	}
	for i := range plainLanes {
		if pipe := l.laneLocked(addr, i); !pipe.clogged(now) {
			return pipe
		}
	}
	return l.laneLocked(addr, 0)
}

func (l *Link) laneLocked(addr string, i int) *Pipe {
	node := l.shared[addr]
	if node == nil {
		node = new(lanes)
		l.shared[addr] = node
	}
	if node[i] == nil {
		node[i] = newPipe(l, addr, l.profile.Listener, false)
	}
	return node[i]
}

func (p *Pipe) clogged(now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	oldest := p.oldestLocked()
	return oldest != nil && now.Sub(oldest.Begun) > cloggedAfter
}

// Overdue reports whether the node may yet run a job whose deadline has passed.
func (p *Pipe) Overdue() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range p.sent.Len() {
		if p.sent.At(i).Receiver == nil {
			return true
		}
	}
	return false
}

// oldestLocked returns the job that has waited longest for a reply, or nil.
func (p *Pipe) oldestLocked() *Job {
	switch {
	case p.sent.Len() > 0:
		return p.sent.At(0)
	case p.waiting.Len() > 0:
		return p.waiting.At(0)
	}
	return nil
}
