package route

import "example.com/leasehold/gateway/backend"

// Replies are handled on goroutines that serve many clients, so a panic there must
// stop with the one whose reply it is. Its call still counts as answered, or Drain
// would never return.

func (l *Line) answer(waiter Waiter, reply []byte, batch *backend.Batch) {
	defer func() {
		if l.Panicked == nil {
			return
		}
		if cause := recover(); cause != nil {
			l.Panicked(cause)
		}
	}()
	waiter.Answer(reply, batch)
}

// contain is deferred over what comes before a call's answer. Without a panic the
// call may have been reused by then, so it is left alone.
func (c *Call) contain(batch *backend.Batch) {
	if cause := recover(); cause != nil {
		if c.line == nil || c.line.Panicked == nil {
			panic(cause)
		}
		c.line.Panicked(cause)
		c.line.finish(c, FailureReply(backend.Lost), batch)
	}
}
