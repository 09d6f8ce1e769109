package route

import (
	"bytes"
	"slices"
	"sync/atomic"

	"example.com/leasehold/gateway/backend"
)

// gathering holds the replies to calls that are answered as one.
type gathering struct {
	line    *Line
	calls   []Call
	replies [][]byte
	left    atomic.Int64
	held    atomic.Int64
	// overflowed says that replies were dropped to stay within the limit.
	overflowed atomic.Bool
	done       func(g *gathering, batch *backend.Batch)
}

// piece is the Waiter of one of a gathering's calls.
type piece struct {
	of    *gathering
	index int
}

func (p *piece) Answer(reply []byte, batch *backend.Batch) {
	g := p.of
	if g.line.holdForMerging(len(reply)) {
		g.held.Add(int64(len(reply)))
		g.replies[p.index] = bytes.Clone(reply)
	} else {
		g.overflowed.Store(true)
	}
	if g.left.Add(-1) == 0 {
		g.line.merged(g.held.Load())
		g.done(g, batch)
	}
}

// holdForMerging accounts for bytes of replies, unless that would pass the limit.
func (l *Line) holdForMerging(bytes int) bool {
	held := l.gathered.Add(int64(bytes))
	if held > int64(l.MaxReply) {
		l.gathered.Add(-int64(bytes))
		return false
	}
	l.Merging.Set(int(held))
	return true
}

func (l *Line) merged(bytes int64) { l.Merging.Set(int(l.gathered.Add(-bytes))) }

// gather starts calls, at least one, whose order among themselves does not
// matter, and calls done when all are answered.
func (l *Line) gather(calls []Call, done func(*gathering, *backend.Batch)) {
	g := &gathering{line: l, calls: calls, replies: make([][]byte, len(calls)), done: done}
	g.left.Store(int64(len(calls)))
	pieces := make([]piece, len(calls))

	l.mu.Lock()
	for i := range calls {
		l.awaitTurnLocked(&calls[i])
	}
	l.bulk = l.bulk || l.pending == 0 && slices.ContainsFunc(calls, func(c Call) bool { return len(c.Wire) > BulkBytes })
	l.latest = l.serial + 1
	for i := range calls {
		pieces[i] = piece{g, i}
		calls[i].Waiter = &pieces[i]
		l.enterLocked(&calls[i])
	}
	l.mu.Unlock()
	for i := range calls {
		l.dispatch(&calls[i])
	}
}

// Outcome is told the reply to calls that were sent together, and whether any
// of them was Untracked.
type Outcome interface {
	Waiter
	// LoseTrack is called before Answer, if at all.
	LoseTrack()
}

// merged returns a done function that answers with the merge of the replies.
func merged(outcome Outcome, merge func(replies [][]byte) []byte) func(*gathering, *backend.Batch) {
	return func(g *gathering, batch *backend.Batch) {
		reportUntracked(g.calls, outcome)
		if g.overflowed.Load() {
			outcome.Answer(TooLarge(), batch)
		} else {
			outcome.Answer(merge(g.replies), batch)
		}
	}
}

func reportUntracked(calls []Call, outcome Outcome) {
	for i := range calls {
		if calls[i].Tracked && calls[i].Untracked {
			outcome.LoseTrack()
			return
		}
	}
}

// Do runs calls whose order among themselves does not matter, after all earlier
// ones, and returns their replies, which belong to the caller.
func (l *Line) Do(calls ...Call) [][]byte {
	l.Drain()
	if len(calls) == 0 {
		return nil
	}
	var replies [][]byte
	l.gather(calls, func(g *gathering, _ *backend.Batch) { replies = g.replies })
	l.Drain()
	for i, reply := range replies {
		if reply == nil {
			replies[i] = TooLarge()
		}
	}
	return replies
}
