package connection

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"example.com/leasehold/gateway/loop"
)

// acceptPause follows a failed accept, as when descriptors have run out.
const acceptPause = 50 * time.Millisecond

// Options are what connections have in common.
type Options struct {
	// Group is where they are served until their handlers give them another.
	Group *loop.Group
	// TLS is nil for plain TCP. HandshakeTimeout bounds the wait for it.
	TLS              *tls.Config
	HandshakeTimeout time.Duration
	// NewHandler is called on the loop for each connection, and must call its SetLimits.
	NewHandler func(*Conn) Handler
	// Closed is told why each connection ended.
	Closed func(Reason)
	Log    *slog.Logger
}

// Server gives connections to the loops. It is safe for concurrent use.
type Server struct {
	Options
	// running counts connections from their accept until their handlers are closed.
	running sync.WaitGroup

	mu    sync.Mutex
	conns map[*Conn]struct{}
	// drainBy is zero until Drain, which also sets blockedFor before any connection is draining.
	drainBy    time.Time
	blockedFor time.Duration
}

// NewServer returns a server that has no connections.
func NewServer(options Options) *Server {
	return &Server{Options: options, conns: make(map[*Conn]struct{})}
}

// Serve accepts connections until the listener is closed, and ends them all when ctx ends. It
// returns when both have happened, and every handler is closed.
func (s *Server) Serve(ctx context.Context, listener *net.TCPListener) {
	defer s.running.Wait()
	context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for c := range s.conns {
			c.End(Shutdown)
		}
	})
	for {
		tcp, err := listener.AcceptTCP()
		switch {
		case err == nil:
			s.running.Go(func() { s.open(ctx, tcp) })
		case errors.Is(err, net.ErrClosed):
			return
		default:
			s.Log.Error("cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
		}
	}
}

// open shakes hands for TLS, which takes too long for a loop, and gives the connection to one.
func (s *Server) open(ctx context.Context, tcp *net.TCPConn) {
	remote, _ := tcp.RemoteAddr().(*net.TCPAddr)
	local, _ := tcp.LocalAddr().(*net.TCPAddr)
	conn, why := s.handshake(ctx, tcp)
	if conn == nil {
		_ = tcp.Close() // It is given up either way.
		s.Closed(why)
		return
	}
	socket, err := loop.NewSocket(conn)
	if err != nil {
		s.Log.Error("cannot accept a connection", "error", err)
		return
	}
	c := &Conn{Socket: socket, Remote: remote.AddrPort(), Local: local.AddrPort(), server: s}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.Task, c.batchTimer.Fire = s.Group.NewClient(c.serve), c.flushSoon
	s.running.Add(1)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns[c] = struct{}{}
	c.Task.Post(func() {
		c.handler = s.NewHandler(c)
		c.attach()
	})
	if ctx.Err() != nil {
		c.End(Shutdown)
	} else if !s.drainBy.IsZero() {
		s.drainLocked(c)
	}
}

// handshake returns the connection to serve, or nil and why there is none.
func (s *Server) handshake(ctx context.Context, tcp *net.TCPConn) (net.Conn, Reason) {
	if s.TLS == nil {
		return tcp, ""
	}
	limited, cancel := context.WithTimeout(ctx, s.HandshakeTimeout)
	defer cancel()
	secure := tls.Server(loop.ForTLS(tcp), s.TLS)
	switch err := secure.HandshakeContext(limited); {
	case err == nil:
		return secure, ""
	case ctx.Err() != nil:
		return nil, Shutdown
	case limited.Err() != nil:
		return nil, SignInTimeout
	}
	return nil, ClosedByClient
}

func (s *Server) forget(c *Conn) {
	why, _ := errors.AsType[Reason](context.Cause(c.ctx))
	s.Closed(why)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
	s.running.Done()
}

// Connections returns the number that are open.
func (s *Server) Connections() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.conns)
}

// Drain has every connection, those to come too, close between two commands at a
// random time within spread, so that clients do not all reconnect at once. One that is
// blocked then has blockedFor more, so that a busy worker loses no element.
func (s *Server) Drain(spread, blockedFor time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drainBy, s.blockedFor = time.Now().Add(spread), blockedFor
	for c := range s.conns {
		s.drainLocked(c)
	}
}

func (s *Server) drainLocked(c *Conn) {
	time.AfterFunc(rand.N(max(time.Until(s.drainBy), 1)), func() {
		c.draining.Store(true)
		c.Task.Post(c.Task.Wake)
	})
}
