package connection

import "time"

// Sleep waits for a time, or until the connection ends.
func (c *Conn) Sleep(d time.Duration) {
	end := time.Now().Add(d)
	c.Task.On(func() {
		for !c.ended.Load() && c.Task.Loop().Now().Before(end) {
			c.Task.SuspendUntil(end)
		}
	})
}

// BlockedWatch looks after a connection whose command is blocked on a node.
type BlockedWatch struct {
	conn *Conn
	// cutOff is nil until the connection is draining.
	cutOff *time.Timer
}

// WatchBlocked begins a watch, which must be stopped. From then on the present command is not valid.
func (c *Conn) WatchBlocked() *BlockedWatch {
	c.reader.Release()
	c.Task.On(c.leaveBatch)
	return &BlockedWatch{conn: c}
}

// Poll reads further input into the buffer, which is the only way to notice that the client has gone, and reports
// whether the connection has ended. It must be called on the loop whenever the task is woken.
func (w *BlockedWatch) Poll() (ended bool) {
	c := w.conn
	if c.draining.Load() && w.cutOff == nil {
		w.cutOff = time.AfterFunc(c.server.blockedFor, func() { c.End(Shutdown) })
	}
	switch {
	case c.ended.Load() || !c.Socket.Readable():
	case !c.read():
		c.End(ClosedByClient)
	case c.reader.Buffered() > c.reader.Limits.RequestBytes:
		c.End(TooMuchInput)
	case c.Socket.Readable():
		c.Task.Wake()
	}
	c.countInput()
	return c.ended.Load()
}

// Stop ends the watch.
func (w *BlockedWatch) Stop() {
	if w.cutOff != nil {
		w.cutOff.Stop()
	}
}
