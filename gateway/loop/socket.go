package loop

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// readiness is what a poller says of a socket.
type readiness struct{ input, room, hangUp bool }

// Socket is a TCP connection on a loop, with or without TLS. Nothing on it waits. It
// remembers what the poller has said, and so makes no call that would find nothing to do.
type Socket struct {
	fd    int
	loop  *Loop
	ready func()
	// queue is nil unless the socket's input counts as a group's.
	queue *queue
	// queued says that the socket is among the loop's ready ones.
	queued bool
	state  readiness
	// behind says that input was waiting at the last Mark, and has not all been read since.
	behind bool
	output output
	// secure is nil without TLS.
	secure *secure
}

// ErrNoInput is Read's error where there is nothing to read for now.
var ErrNoInput error = os.NewSyscallError("read", unix.EAGAIN)

// NewSocket takes a connection away from Go's own poller, and closes conn. That must be a
// *net.TCPConn, or TLS over ForTLS of one that has shaken hands. Any goroutine may call it.
func NewSocket(conn net.Conn) (*Socket, error) {
	s := new(Socket)
	if encrypted, ok := conn.(*tls.Conn); ok {
		conn = s.takeTLS(encrypted)
	}
	tcp, _ := conn.(*net.TCPConn)
	raw, err := tcp.SyscallConn()
	if err == nil {
		var errDup error
		err = raw.Control(func(fd uintptr) { s.fd, errDup = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
		err = errors.Join(err, errDup)
	}
	_ = conn.Close() // The copy of its descriptor is all that matters now.
	if err != nil {
		return nil, fmt.Errorf("give a connection to an event loop: %w", err)
	}
	return s, nil
}

// Attach has a loop call ready whenever the socket may have input, or room for output that waits.
func (s *Socket) Attach(l *Loop, ready func()) error {
	if err := l.poller.add(s.fd); err != nil {
		return err
	}
	if short := s.fd + 1 - len(l.sockets); short > 0 {
		l.sockets = append(l.sockets, make([]*Socket, short)...)
	}
	l.sockets[s.fd], s.loop, s.ready, s.state.room = s, l, ready, true
	return nil
}

// ReadFor has a socket that is attached take turns with the others of a group. It is for
// one that is read as soon as it is ready, and not in a task's turn.
func (s *Socket) ReadFor(g *Group) { s.queue = &g.queues[s.loop.index] }

// Detach undoes Attach, if that is in force.
func (s *Socket) Detach() {
	l := s.loop
	if l == nil {
		return
	}
	l.poller.remove(s.fd)
	l.sockets[s.fd], s.loop = nil, nil
	if s.queued {
		s.queued = false
		l.ready.DeleteFunc(func(other *Socket) bool { return other == s })
	}
}

// Close drops any output that waits. The socket must not be used again.
func (s *Socket) Close() {
	s.Detach()
	_ = unix.Close(s.fd) // The connection is given up either way.
	s.fd, s.state, s.output = -1, readiness{}, output{}
}

func (s *Socket) note(events readiness) {
	news := events.input || events.hangUp || events.room && !s.state.room
	s.state.hangUp = s.state.hangUp || events.hangUp
	s.state.input = s.state.input || events.input || events.hangUp
	s.state.room = s.state.room || events.room || events.hangUp
	if news {
		s.Revisit()
	}
}

// Revisit has ready called after the next poll, for a reader that has left input unread.
func (s *Socket) Revisit() {
	if !s.queued {
		s.queued = true
		s.loop.ready.Push(s)
	}
}

// Readable reports whether Read may find anything, as of the last poll.
func (s *Socket) Readable() bool { return s.state.input || s.secure != nil && s.secure.unread }

// Read returns io.EOF at the end of the input, and ErrNoInput where none has arrived.
func (s *Socket) Read(b []byte) (n int, err error) {
	if s.secure != nil {
		n, err = s.secure.read(b)
	} else {
		n, err = s.readRaw(b)
	}
	if s.queue != nil {
		s.queue.read += n
	}
	s.behind = s.behind && s.Readable()
	return n, err
}

func (s *Socket) readRaw(b []byte) (int, error) {
	if !s.state.input {
		return 0, ErrNoInput
	}
	n, err := read(s.fd, b)
	// A read that does not fill b has taken all there is, except for the end of the input.
	s.state.input = n == len(b) || s.state.hangUp
	switch {
	case n > 0:
		return n, nil
	case err == nil:
		return 0, io.EOF
	case errors.Is(err, unix.EAGAIN):
		s.state.input = false
		return 0, ErrNoInput
	}
	return 0, os.NewSyscallError("read", err)
}

// InputWaits asks the kernel whether input has arrived that is not yet read.
func (s *Socket) InputWaits() bool {
	if s.secure != nil && s.secure.unread {
		return true
	}
	n, _, _ := unix.Recvfrom(s.fd, make([]byte, 1), unix.MSG_PEEK)
	return n > 0
}

// Mark notes the present end of the input, for CaughtUp.
func (s *Socket) Mark() { s.behind = s.InputWaits() }

// CaughtUp reports whether all that is read from now on arrived after the last Mark.
func (s *Socket) CaughtUp() bool { return !s.behind }

// CloseWrite ends the output, all of which must have been written. The peer may be gone already,
// so there is no error to report.
func (s *Socket) CloseWrite() {
	if s.secure != nil {
		_ = s.secure.conn.CloseWrite()
		_, _ = s.Flush()
	}
	_ = unix.Shutdown(s.fd, unix.SHUT_WR)
}
