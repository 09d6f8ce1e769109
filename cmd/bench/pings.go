package main

import (
	"bytes"
	"fmt"
	"io"
	"slices"

	"example.com/leasehold/gateway/resp"
)

// pings is a step that costs the gateway far more than this program, and the nodes nothing. It writes
// a prepared pipeline of PINGs, and compares the replies as one block of bytes.
func pings() step {
	const depth = 1000
	commands, want := bytes.Repeat(resp.AppendCommand(nil, "PING"), depth), bytes.Repeat([]byte("+PONG\r\n"), depth)
	return func(c *client, t *tally) error {
		if _, err := c.conn.Write(commands); err != nil {
			return err
		}
		got := slices.Grow(c.out[:0], len(want))[:len(want)]
		c.out = got
		if _, err := io.ReadFull(c.conn, got); err != nil {
			return err
		}
		if !bytes.Equal(got, want) {
			return fmt.Errorf("PING was answered with %.100q", bytes.ReplaceAll(got, []byte("+PONG\r\n"), nil))
		}
		t.served.Add(depth)
		return nil
	}
}
