package pubsub

import (
	"bytes"
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
)

// Receiver is who a Subscription listens for. Its methods must not block.
type Receiver interface {
	// Subscriptions returns the commands that give a new connection all of them.
	Subscriptions() []byte
	// Subscribed is called when a new connection has them.
	Subscribed()
	// Interrupted says that messages may have been lost. It is called when a connection ends, and after each attempt at the next.
	Interrupted()
	// Heard delivers the words of a push, which are valid only during the call.
	Heard(words [][]byte)
}

// Subscription keeps a receiver subscribed on one node of a cluster, through
// broken connections and changes of node. Messages published while it
// has no connection are lost, as they are to any Valkey subscriber.
type Subscription struct {
	hub      *Hub
	pool     *backend.ConnPool
	receiver Receiver
	// node is empty where it is the tenant's own, whichever that is at the time.
	node    string
	wake    chan struct{}
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	changes []byte          // commands not yet sent
	waiters []chan<- []byte // each has room for its one result
}

// Listen returns a subscription on a node, or with "" on the tenant's own, which the caller must Close.
func (h *Hub) Listen(pool *backend.ConnPool, node string, r Receiver) *Subscription {
	ctx, cancel := context.WithCancel(context.Background())
	sub := &Subscription{hub: h, pool: pool, receiver: r, node: node, wake: make(chan struct{}, 1), cancel: cancel}
	sub.running.Go(func() { sub.run(ctx) })
	return sub
}

// Close ends the subscription. It must not be called on a loop.
func (s *Subscription) Close() {
	s.cancel()
	s.running.Wait()
}

// Change sends commands that the receiver's channels already reflect. The
// channel then gives nil, or an error reply.
func (s *Subscription) Change(commands []byte) <-chan []byte {
	result := make(chan []byte, 1)
	s.mu.Lock()
	s.changes, s.waiters = append(s.changes, commands...), append(s.waiters, result)
	s.mu.Unlock()
	select {
	case s.wake <- struct{}{}:
	default:
	}
	return result
}

func (s *Subscription) run(ctx context.Context) {
	retry := backoff.NewExponentialBackOff()
	retry.InitialInterval, retry.MaxInterval = 20*time.Millisecond, time.Second
	var conn *connection
	defer func() { conn.close() }()
	for connected := false; ; {
		view := s.pool.Cluster().Topology()
		var failed []byte
		var lost <-chan struct{}
		var again <-chan time.Time
		before := conn
		conn, failed = s.update(ctx, conn, cmp.Or(s.node, s.hub.node(view)))
		if connected && (conn != before || failed != nil) && ctx.Err() == nil {
			s.receiver.Interrupted()
		}
		connected = connected || failed == nil
		if failed == nil {
			lost = conn.lost
			retry.Reset()
		} else {
			again = time.After(retry.NextBackOff())
		}
		select {
		case <-ctx.Done():
			return
		case <-lost:
			conn = nil
			s.receiver.Interrupted()
		case <-view.Outdated():
		case <-s.wake:
		case <-again:
		}
	}
}

// update brings the subscriptions on node up to date, and tells those who wait.
// It returns the connection that holds them, or an error reply.
func (s *Subscription) update(ctx context.Context, conn *connection, node string) (_ *connection, failed []byte) {
	s.mu.Lock()
	commands, waiters := s.changes, s.waiters
	s.changes, s.waiters = nil, nil
	s.mu.Unlock()
	defer func() {
		for _, waiter := range waiters {
			waiter <- failed
		}
	}()

	if conn != nil && conn.backend.Addr() == node {
		if len(commands) == 0 || conn.run(ctx, commands, s.hub.timeout()) == nil {
			return conn, nil
		}
		// It may have broken just now, and subscribing is safe to repeat.
	}
	conn.close() // first, or a message could come twice
	if node == "" {
		return nil, route.Unmapped()
	}
	conn = &connection{receiver: s.receiver, lost: make(chan struct{})}
	conn.backend = s.pool.Listen(node, conn)
	if failed = conn.run(ctx, s.receiver.Subscriptions(), s.hub.timeout()); failed != nil {
		conn.close()
		return nil, failed
	}
	s.receiver.Subscribed()
	return conn, nil
}

// connection is one of a subscription's connections, which never reconnects.
type connection struct {
	backend  *backend.Conn
	receiver Receiver
	lost     chan struct{}
}

func (c *connection) close() {
	if c != nil {
		c.backend.PostClose()
	}
}

func (c *connection) Lost() { close(c.lost) }

func (c *connection) Pushed(push []byte) {
	c.receiver.Heard(resp.Texts(push))
}

// run sends commands whose answers are all pushes, so a PING behind them gives
// the reply to wait for. It returns nil, or an error reply.
func (c *connection) run(ctx context.Context, commands []byte, timeout time.Duration) []byte {
	result := make(pong, 1)
	c.backend.Post(&backend.Job{Wire: resp.AppendCommand(commands, "PING"), Deadline: time.Now().Add(timeout), Receiver: result})
	select {
	case failed := <-result:
		return failed
	case <-ctx.Done():
		return route.FailureReply(backend.Unreachable)
	}
}

type pong chan []byte

func (p pong) Received(reply, _ []byte) {
	if bytes.Equal(reply, resp.Status("PONG")) {
		p <- nil
	} else {
		p.Failed(backend.Unreachable)
	}
}

// Failed reports that nothing ran, which is so once the connection is closed.
func (p pong) Failed(why backend.Failure) {
	if why != backend.Exhausted {
		why = backend.Unreachable
	}
	p <- route.FailureReply(why)
}
