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

// Receiver owns a Subscription's channels, and gets its messages. Its methods must not block.
type Receiver interface {
	// SubscribeCommands returns the commands that subscribe a new connection to all of the receiver's channels.
	SubscribeCommands() []byte
	// OnSubscribed is called when a new connection has run those commands.
	OnSubscribed()
	// OnInterrupted says that messages may have been lost. It is called when a connection ends, and after each attempt
	// to replace it.
	OnInterrupted()
	// OnPush delivers the words of a push, which are valid only during the call.
	OnPush(words [][]byte)
}

// Subscription keeps a receiver subscribed on one node of a cluster, through
// broken connections and changes of node. Messages published while it
// has no connection are lost, as they are to any Valkey subscriber.
type Subscription struct {
	hub      *Hub
	pool     *backend.ConnPool
	receiver Receiver
	// node is the node's address, or empty to follow the tenant's subscribers' node as that changes.
	node    string
	wake    chan struct{}
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	changes []byte          // These commands have yet to be sent.
	waiters []chan<- []byte // Each channel has room for its one result.
}

// Listen returns a subscription on a node, or with "" on the subscribers' node. The caller must Close it.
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

// Change sends commands that subscribe or unsubscribe. The receiver's SubscribeCommands must already reflect them,
// since a new connection gets those instead. The returned channel yields nil once the node has the change, or an error
// reply.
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

// run keeps the connection up to date until ctx ends. It wakes for a change, a lost connection, a new topology or a
// retry.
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
			s.receiver.OnInterrupted()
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
			s.receiver.OnInterrupted()
		case <-view.Outdated():
		case <-s.wake:
		case <-again:
		}
	}
}

// update sends the pending changes on conn, or replaces conn if it is broken or leads to another node. It tells the
// callers of Change the result, and returns the connection to keep or an error reply.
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
		// The connection may have broken just now. Subscribing is safe to repeat on a new one.
	}
	conn.close() // The old connection is closed first, or a message could arrive on both.
	if node == "" {
		return nil, route.Unmapped()
	}
	conn = &connection{receiver: s.receiver, lost: make(chan struct{})}
	conn.backend = s.pool.Listen(node, conn)
	if failed = conn.run(ctx, s.receiver.SubscribeCommands(), s.hub.timeout()); failed != nil {
		conn.close()
		return nil, failed
	}
	s.receiver.OnSubscribed()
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
	c.receiver.OnPush(resp.Texts(push))
}

// run sends commands and waits until the node has run them. Their answers are all pushes, so it appends a PING to have
// a reply to wait for. It returns nil, or an error reply.
func (c *connection) run(ctx context.Context, commands []byte, timeout time.Duration) []byte {
	result := make(pingResult, 1)
	c.backend.Post(&backend.Job{Wire: resp.AppendCommand(commands, "PING"), Deadline: time.Now().Add(timeout), Receiver: result})
	select {
	case failed := <-result:
		return failed
	case <-ctx.Done():
		return route.FailureReply(backend.Unreachable)
	}
}

// pingResult receives the outcome of that PING: nil, or an error reply.
type pingResult chan []byte

func (p pingResult) Received(reply, _ []byte) {
	if bytes.Equal(reply, resp.Status("PONG")) {
		p <- nil
	} else {
		p.Failed(backend.Unreachable)
	}
}

// Failed reports every failure as one in which nothing ran. That is true in effect, because the connection is then
// closed.
func (p pingResult) Failed(why backend.Failure) {
	if why != backend.Exhausted {
		why = backend.Unreachable
	}
	p <- route.FailureReply(why)
}
