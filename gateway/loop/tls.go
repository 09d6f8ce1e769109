package loop

import (
	"crypto/tls"
	"errors"
	"net"

	pool "github.com/libp2p/go-buffer-pool"

	"example.com/leasehold/gateway/resp"
)

// ForTLS returns what to give tls.Server or tls.Client in place of tcp, so that NewSocket
// can take the connection over after the handshake.
func ForTLS(tcp *net.TCPConn) net.Conn { return &secure{Conn: tcp} }

// secure lies under a tls.Conn. During the handshake it is an ordinary connection, and
// after that it reads and writes a Socket.
type secure struct {
	net.Conn
	// socket and conn are nil until the handshake is over.
	socket *Socket
	conn   *tls.Conn
	// unread says that conn may hold input that it has taken from the socket.
	unread bool
	// budget is the bytes that it may still take in the present read.
	budget int
	// sealed is the records that wait to be written, in a pooled buffer.
	sealed []byte
}

// takeTLS returns the TCP connection under conn.
func (s *Socket) takeTLS(conn *tls.Conn) net.Conn {
	s.secure, _ = conn.NetConn().(*secure)
	s.secure.socket, s.secure.conn, s.secure.unread = s, conn, true
	return s.secure.Conn
}

// Read is for the tls.Conn.
func (c *secure) Read(b []byte) (int, error) {
	if c.socket == nil {
		return c.Conn.Read(b)
	}
	if c.budget == 0 {
		return 0, errTemporary
	}
	n, err := c.socket.readRaw(b[:min(len(b), c.budget)])
	c.budget -= n
	if err == ErrNoInput { //nolint:errorlint // It is never wrapped, and this is once for each read.
		return 0, errTemporary
	}
	return n, err
}

// errTemporary is ErrNoInput as the net.Error after which crypto/tls takes up a record where it left off.
var errTemporary error = &net.OpError{Op: "read", Net: "tcp", Err: ErrNoInput}

var errUnreadRecords = errors.New("the peer does not read the answers to its TLS messages")

// Write is for the tls.Conn, which cannot go on after a write that is cut short.
func (c *secure) Write(records []byte) (int, error) {
	switch {
	case c.socket == nil:
		return c.Conn.Write(records)
	case len(c.sealed) > MostAtOnce:
		return 0, errUnreadRecords
	case len(records) > cap(c.sealed)-len(c.sealed):
		old := c.sealed
		c.sealed = append(pool.Get(len(old) + len(records))[:0], old...)
		pool.Put(old)
	}
	c.sealed = append(c.sealed, records...)
	return len(records), nil
}

// mostRecordBytes bounds what one read takes from the socket. Records can cost much and hold no input.
const mostRecordBytes = 32 << 10

// read decrypts as many records as have arrived and fit.
func (c *secure) read(b []byte) (total int, err error) {
	c.budget = mostRecordBytes
	for total < len(b) && err == nil {
		var n int
		n, err = c.conn.Read(b[total:])
		total += n
	}
	c.unread = err != errTemporary //nolint:errorlint // crypto/tls returns it as it is.
	if !c.unread {
		err = ErrNoInput
	}
	if total > 0 {
		return total, nil // A tls.Conn repeats its error.
	}
	return 0, err
}

// write encrypts some of b, unless earlier records still wait, and writes what it can. It returns how much of b it took.
func (c *secure) write(b []byte) (taken int, err error) {
	if len(c.sealed) == 0 {
		if taken, err = c.conn.Write(b[:min(len(b), resp.LargeBytes)]); err != nil {
			return 0, err
		}
	}
	n, err := c.socket.writeRaw(c.sealed)
	c.sealed = c.sealed[:copy(c.sealed, c.sealed[n:])]
	if len(c.sealed) == 0 {
		pool.Put(c.sealed)
		c.sealed = nil
	}
	return taken, err
}
