package route

import "example.com/leasehold/gateway/backend"

// Replies are handled on a loop that serves many clients, so a panic there must
// stop with the one whose reply it is. Its call still counts as answered, or Drain
// would never return.

func (r *Router) answer(waiter Waiter, reply []byte) {
	defer func() {
		if r.Panicked == nil {
			return
		}
		if cause := recover(); cause != nil {
			r.Panicked(cause)
		}
	}()
	waiter.Answer(reply)
}

// recoverPanic is deferred over what comes before a call's answer. Without a panic the
// call may have been reused by then, so it is left alone.
func (c *Call) recoverPanic() {
	if cause := recover(); cause != nil {
		if c.router.Panicked == nil {
			panic(cause)
		}
		c.router.Panicked(cause)
		c.router.fail(c, failure(backend.Lost))
	}
}
