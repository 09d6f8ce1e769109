package session

import (
	"crypto/tls"
	"io"
	"net"
	"net/netip"
	"syscall"
	"time"
)

// lingerFor is how long a closing connection's input is thrown away.
const lingerFor = time.Second

// socket is a client's connection.
type socket struct {
	net.Conn // tcp, or TLS over it
	tcp      *net.TCPConn

	// raw is nil under TLS. The fields after it are for the one goroutine that
	// writes, and spare each write the allocation of a closure.
	raw       syscall.RawConn
	writeOnce func(fd uintptr) bool
	unwritten []byte
}

func newSocket(tcp *net.TCPConn, config *tls.Config) *socket {
	s := &socket{Conn: tcp, tcp: tcp}
	if config != nil {
		s.Conn = tls.Server(tcp, config)
		return s
	}
	s.raw, _ = tcp.SyscallConn() // without it, every write takes the slow way
	s.writeOnce = func(fd uintptr) bool {
		if n, err := syscall.Write(int(fd), s.unwritten); err == nil {
			s.unwritten = s.unwritten[n:]
		}
		return true
	}
	return s
}

// peer returns the client's address.
func (s *socket) peer() netip.Addr {
	addr, _ := s.tcp.RemoteAddr().(*net.TCPAddr)
	return addr.AddrPort().Addr()
}

// tryWrite writes what the kernel takes at once, and returns how much that was.
// An error is left for Write to find.
func (s *socket) tryWrite(b []byte) int {
	if s.raw == nil {
		return 0
	}
	s.unwritten = b
	_ = s.raw.Write(s.writeOnce)
	n := len(b) - len(s.unwritten)
	s.unwritten = nil
	return n
}

// readable reports whether input is waiting in the kernel.
func (s *socket) readable() (waiting bool) {
	if raw, err := s.tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			n, _, _ := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
			waiting = n > 0
		})
	}
	return waiting
}

// linger ends the output and reads the input to its end. Closing with input
// unread resets the connection, which can destroy the last reply.
func (s *socket) linger() {
	if secure, ok := s.Conn.(*tls.Conn); ok {
		_ = secure.CloseWrite()
	}
	_ = s.tcp.CloseWrite()
	_ = s.tcp.SetReadDeadline(time.Now().Add(lingerFor))
	_, _ = io.Copy(io.Discard, s.tcp)
}

// close ends the connection at once, which fails reads and writes under way.
func (s *socket) close() { _ = s.tcp.Close() }
