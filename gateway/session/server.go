// Package session serves one client connection: sign-in, transactions, the
// commands that the gateway answers itself, and replies in the order of their
// commands.
//
// A session's goroutine reads commands and starts them. Whichever goroutine
// gets a reply puts it in the outbox and writes what is ready, without ever
// waiting for the client.
//
// Lock order: a tracking table's or subscriber's lock, then outbox.mu, then those
// of the tenant's quotas.
package session

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/metrics"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/tenant"
	"example.com/leasehold/internal/command"
)

// Limits bound what one connection can make the gateway hold.
type Limits struct {
	// Request applies after sign-in. Its RequestBytes also bounds a transaction.
	Request resp.Limits
	// SignInBytes bounds a request before sign-in, and SignInTimeout the wait for it.
	SignInBytes   int
	SignInTimeout time.Duration
	// ReplyBytes bounds the replies that wait for the client.
	ReplyBytes int
}

// Options are what sessions have in common.
type Options struct {
	Directory *tenant.Directory
	Limits    Limits
	// TLS is nil for plain TCP.
	TLS     *tls.Config
	Metrics *metrics.Gateway
	Log     *slog.Logger
}

// Server makes sessions of connections. It is safe for concurrent use.
type Server struct {
	Options
	commands  *command.Table
	handlers  []handler // by command.Spec.Index
	penalties *penalties
	started   time.Time
	lastID    atomic.Int64
	requests  sync.Pool
	sessions  atomic.Int64
	// drainBy and blockedFor are set before draining ends.
	draining   context.Context
	startDrain context.CancelFunc
	drainBy    time.Time
	blockedFor time.Duration
}

// NewServer returns a server.
func NewServer(options Options) *Server {
	s := &Server{Options: options, commands: command.Commands(), penalties: newPenalties(), started: time.Now()}
	s.draining, s.startDrain = context.WithCancel(context.Background())
	s.handlers = make([]handler, len(s.commands.All()))
	for name, h := range handlers() {
		s.handlers[s.commands.Named(name).Index] = h
	}
	// A random start keeps IDs apart across gateways, and below 2^53.
	s.lastID.Store(rand.Int64N(1 << 52))
	return s
}

// closeReason is why a connection ends. It is also a metric's label.
type closeReason string

func (r closeReason) Error() string { return string(r) }

const (
	closedByClient closeReason = "client"
	protocolError  closeReason = "protocol_error"
	signInTimeout  closeReason = "sign_in_timeout"
	unreadReplies  closeReason = "unread_replies"
	tooMuchInput   closeReason = "input_while_blocked"
	overBudget     closeReason = "gateway_memory"
	overQuota      closeReason = "connection_quota"
	shutdown       closeReason = "shutdown"
	panicked       closeReason = "panic"
)

// Serve runs a session until either side ends it or ctx ends, and closes conn.
func (srv *Server) Serve(ctx context.Context, conn *net.TCPConn) {
	srv.sessions.Add(1)
	defer srv.sessions.Add(-1)
	s := newSession(ctx, srv, conn)
	defer s.awaitDrain()()
	defer func() { srv.Metrics.Closed.WithLabelValues(label(context.Cause(s.ctx))).Inc() }()
	defer contain(s.crash)
	defer s.release()
	defer contain(s.crash)
	s.end(s.run())
}

// contain is deferred wherever a goroutine works for one connection.
func contain(crash func(cause any)) {
	if cause := recover(); cause != nil {
		crash(cause)
	}
}

// crash closes the connection after a panic. Any goroutine may call it.
func (s *session) crash(cause any) {
	s.end(panicked)
	s.server.Log.Error("a panic closed a connection", "cause", cause, "stack", string(debug.Stack()))
}

func label(cause error) string {
	if reason, ok := errors.AsType[closeReason](cause); ok {
		return string(reason)
	}
	if reason, ok := errors.AsType[tenant.Dismissal](cause); ok {
		return string(reason)
	}
	return string(shutdown)
}
