package backend

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"example.com/leasehold/gateway/loop"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/engine"
)

var (
	errRefused = errors.New("the node refused")
	errBusy    = fmt.Errorf("%w to sign in, being busy with a script", errRefused)
)

// dial returns a socket that is signed in and on its database. It blocks, so it is for a goroutine.
func dial(ctx context.Context, pool *ConnPool, addr string, replies *resp.ReplyReader) (*loop.Socket, error) {
	ctx, cancel := context.WithTimeout(ctx, engine.DialTimeout)
	defer cancel()
	conn, err := pool.cluster.access().ConnectThrough(ctx, addr, loop.ForTLS)
	if err != nil {
		return nil, err
	}
	// There is nobody to tell of an error in closing: the connection is given up either way.
	hangUp := func() { _ = conn.Close() }
	keep := context.AfterFunc(ctx, hangUp)
	err = handshake(conn, replies, &pool.profile)
	if !keep() {
		return nil, fmt.Errorf("sign in: %w", ctx.Err())
	}
	if err != nil {
		hangUp()
		if errors.Is(err, errBusy) {
			pool.cluster.killScript(addr)
		}
		return nil, fmt.Errorf("sign in as %s: %w", pool.profile.User.Name, err)
	}
	replies.Release()
	return loop.NewSocket(conn)
}

// handshake waits for every answer, because after a failed AUTH or SELECT the
// node would run what follows as another user or in another database.
func handshake(conn net.Conn, replies *resp.ReplyReader, profile *Profile) error {
	commands := [][]string{{"HELLO", strconv.Itoa(int(profile.Version)), "AUTH", profile.User.Name, profile.User.Password}}
	if profile.Name != "" {
		commands[0] = append(commands[0], "SETNAME", profile.Name)
	}
	if profile.Database != 0 {
		commands = append(commands, []string{"SELECT", strconv.Itoa(profile.Database)})
	}
	commands = append(commands, profile.Setup...)
	var wire []byte
	for _, words := range commands {
		wire = resp.AppendCommand(wire, words...)
	}
	if _, err := conn.Write(wire); err != nil {
		return err
	}
	for len(commands) > 0 {
		reply, ok, err := replies.Next()
		switch {
		case !ok && err == nil:
			_, err = replies.Fill(conn)
		case string(resp.ErrorCode(reply.Wire)) == "BUSY":
			err = errBusy
		case reply.Kind == '-':
			// A server that does not know HELLO quotes its arguments, the password among them.
			cause, _, _ := strings.Cut(string(resp.Text(reply.Wire)), ", with args")
			err = fmt.Errorf("%w %s: %s", errRefused, commands[0][0], cause)
		case reply.Kind != '>':
			commands = commands[1:]
		}
		if err != nil {
			return err
		}
	}
	return nil
}
