package pubsub

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
)

// audience is who an antenna listens for.
type audience interface {
	// subscriptions returns the commands that give a new connection all of them.
	subscriptions() []byte
	// tuned is called when a new connection has them.
	tuned()
	// heard delivers the words of a push, which are valid only during the call.
	heard(words [][]byte)
}

// antenna keeps an audience's subscriptions on the tenant's node of one cluster,
// through broken connections and changes of node. Messages published while it
// has no connection are lost, as they are to any Valkey subscriber.
type antenna struct {
	hub      *Hub
	pool     *backend.ConnPool
	audience audience
	wake     chan struct{}
	cancel   context.CancelFunc
	running  sync.WaitGroup

	mu      sync.Mutex
	changes []byte          // commands not yet sent
	waiters []chan<- []byte // each has room for its one result
}

func (h *Hub) newAntenna(pool *backend.ConnPool, a audience) *antenna {
	ctx, cancel := context.WithCancel(context.Background())
	ant := &antenna{hub: h, pool: pool, audience: a, wake: make(chan struct{}, 1), cancel: cancel}
	ant.running.Go(func() { ant.run(ctx) })
	return ant
}

func (a *antenna) close() {
	a.cancel()
	a.running.Wait()
}

// change sends commands that the audience's subscriptions already reflect. The
// channel then gives nil, or an error reply.
func (a *antenna) change(commands []byte) <-chan []byte {
	result := make(chan []byte, 1)
	a.mu.Lock()
	a.changes, a.waiters = append(a.changes, commands...), append(a.waiters, result)
	a.mu.Unlock()
	select {
	case a.wake <- struct{}{}:
	default:
	}
	return result
}

func (a *antenna) run(ctx context.Context) {
	retry := backoff.NewExponentialBackOff()
	retry.InitialInterval, retry.MaxInterval = 20*time.Millisecond, time.Second
	var conn *connection
	defer func() { conn.close() }()
	for {
		view := a.pool.Cluster().Topology()
		var failed []byte
		var lost <-chan struct{}
		var again <-chan time.Time
		if conn, failed = a.update(ctx, conn, a.hub.node(view)); failed == nil {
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
		case <-view.Outdated():
		case <-a.wake:
		case <-again:
		}
	}
}

// update brings the subscriptions on node up to date, and tells those who wait.
// It returns the connection that holds them, or an error reply.
func (a *antenna) update(ctx context.Context, conn *connection, node string) (_ *connection, failed []byte) {
	a.mu.Lock()
	commands, waiters := a.changes, a.waiters
	a.changes, a.waiters = nil, nil
	a.mu.Unlock()
	defer func() {
		for _, waiter := range waiters {
			waiter <- failed
		}
	}()

	if conn != nil && conn.backend.Addr() == node {
		if len(commands) == 0 || conn.run(ctx, commands, a.hub.timeout()) == nil {
			return conn, nil
		}
		// It may have broken just now, and subscribing is safe to repeat.
	}
	conn.close() // first, or a message could come twice
	if node == "" {
		return nil, route.Unmapped()
	}
	conn = &connection{audience: a.audience, lost: make(chan struct{})}
	conn.backend = a.pool.Listen(node, conn)
	if failed = conn.run(ctx, a.audience.subscriptions(), a.hub.timeout()); failed != nil {
		conn.close()
		return nil, failed
	}
	a.audience.tuned()
	return conn, nil
}

// connection is one of an antenna's connections, which never reconnects.
type connection struct {
	backend  *backend.Conn
	audience audience
	lost     chan struct{}
}

func (c *connection) close() {
	if c != nil {
		c.backend.PostClose()
	}
}

func (c *connection) Lost() { close(c.lost) }

func (c *connection) Pushed(push []byte) {
	c.audience.heard(resp.Texts(push))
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
