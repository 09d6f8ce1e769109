package main

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"time"

	"example.com/leasehold/gateway/resp"
)

// client is one connection. It frames replies without decoding them, because a
// client library would take much of the CPU that the servers are measured on.
type client struct {
	conn    net.Conn
	replies resp.ReplyReader
	out     []byte
}

// dial signs in. The connection closes when ctx ends, and fails after turnLimit.
func dial(ctx context.Context, to endpoint) (*client, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", to.addr)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() }) // its users see the failure
	if err := conn.SetDeadline(time.Now().Add(turnLimit)); err != nil {
		return nil, err
	}
	c := &client{conn: conn, replies: resp.ReplyReader{MaxBytes: 64 << 20}}
	if to.secret != "" {
		_, err = c.do("AUTH", to.secret)
	} else if to.database != 0 {
		_, err = c.do("SELECT", strconv.Itoa(to.database))
	}
	return c, err
}

// send writes n commands at once.
func (c *client) send(n int, next command) error {
	c.out = c.out[:0]
	for range n {
		c.out = next(c.out)
	}
	_, err := c.conn.Write(c.out)
	return err
}

// receive returns the next reply, which is valid until the next call. It can
// run beside send.
func (c *client) receive() ([]byte, error) {
	for {
		reply, ok, err := c.replies.Next()
		if ok || err != nil {
			return reply.Wire, err
		}
		if _, err := c.replies.Fill(c.conn); err != nil {
			return nil, err
		}
	}
}

// exchange sends n commands, and shows each reply to see.
func (c *client) exchange(n int, next command, see func(reply []byte)) error {
	if err := c.send(n, next); err != nil {
		return err
	}
	for range n {
		reply, err := c.receive()
		if err != nil {
			return err
		}
		see(reply)
	}
	return nil
}

// do runs a command that must succeed.
func (c *client) do(args ...string) (reply []byte, err error) {
	err = c.exchange(1, fixed(args...), func(r []byte) { reply = r })
	if err == nil && resp.IsError(reply) {
		err = fmt.Errorf("%s: %s", args[0], resp.Text(reply))
	}
	return reply, err
}
