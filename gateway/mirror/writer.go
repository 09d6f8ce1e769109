package mirror

import (
	"context"
	"slices"
	"sync/atomic"

	"example.com/leasehold/gateway/keyspace"
	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/command"
)

// maxUnanswered is the bytes of one writer's calls from which further ones are
// dropped, so that a slow follower holds up no client.
const maxUnanswered = 4 << 20

// Writer sends one client's writes to the follower, in order. One task
// uses it. A nil Writer, which a nil Mirror has, can be drained.
type Writer struct {
	mirror     *Mirror
	router     *route.Router
	unanswered atomic.Int64
}

// NewWriter returns a writer for one client.
func (m *Mirror) NewWriter(task *loop.Task) *Writer {
	if m == nil {
		return nil
	}
	router := m.follower.Router()
	router.Task = task
	return &Writer{mirror: m, router: router}
}

// Mirror returns the mirror that made the writer.
func (w *Writer) Mirror() *Mirror {
	if w == nil {
		return nil
	}
	return w.mirror
}

// Drain waits until the writer's calls have been answered.
func (w *Writer) Drain() {
	if w != nil {
		w.router.Drain()
	}
}

// Movable is route.Router.Movable for the writer's router. It is true for a nil Writer.
func (w *Writer) Movable() bool { return w == nil || w.router.Movable() }

// Write passes on a command that may write. If sure is false, the command may not run on the leader, so its keys are
// only deleted. The arguments are not kept.
func (w *Writer) Write(database int, spec *command.Spec, args [][]byte, sure bool) {
	switch {
	case spec.CrossesDatabases(args):
		for _, index := range w.router.Map().Databases() {
			w.Delete(index, spec.RoutingKeys(args))
		}
	case sure && spec.Replayable(args):
		w.send(database, args...)
	case sure && spec.SetsPairs && len(args)%2 == 1:
		for pair := range slices.Chunk(args[1:], 2) {
			w.send(database, []byte("SET"), pair[0], pair[1])
		}
	default:
		w.Delete(database, spec.RoutingKeys(args))
	}
}

// Delete deletes keys on the follower.
func (w *Writer) Delete(database int, keys [][]byte) {
	w.router.Task.On(func() {
		for _, key := range keys {
			w.send(database, []byte("UNLINK"), key)
		}
	})
}

// Empty deletes all of the follower's copies in some databases, and waits until they are gone. The writer's task must
// be off the loop.
func (w *Writer) Empty(ctx context.Context, databases []int) {
	if resp.IsError(keyspace.Flush{Databases: databases, Only: w.mirror.moves}.Run(ctx, w.router)) {
		w.mirror.tally.failed.Add(1)
	}
}

// send starts a command whose first argument is its key.
func (w *Writer) send(database int, args ...[]byte) {
	if !w.mirror.moves(args[1]) {
		return
	}
	if w.unanswered.Load() > maxUnanswered {
		w.mirror.tally.failed.Add(1)
		return
	}
	c := &write{writer: w}
	c.Call = route.Call{Wire: resp.AppendCommand(nil, args...), To: w.router.Map().TargetOf(args[1]), Writes: true, Waiter: c}
	c.To.Database = database
	w.unanswered.Add(c.held())
	w.router.Send(&c.Call)
}

type write struct {
	route.Call
	writer *Writer
}

// held is about the memory that the call takes.
func (c *write) held() int64 { return int64(len(c.Wire)) + 512 }

// Answer counts a failure. A command that is malformed fails on both sides alike.
func (c *write) Answer(reply []byte) {
	c.writer.unanswered.Add(-c.held())
	if code := string(resp.ErrorCode(reply)); code != "" && code != "ERR" && code != "WRONGTYPE" {
		c.writer.mirror.tally.failed.Add(1)
	}
}
