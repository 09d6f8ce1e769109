package mover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/engine/pace"
	"example.com/leasehold/tenantd/survey"
)

const (
	// callTimeout bounds one round trip.
	callTimeout = 10 * time.Second
	// busyRetryDelay is the wait before a command is repeated on a node that is busy with a long script.
	busyRetryDelay = 50 * time.Millisecond
)

// conn is a connection to a node.
type conn struct {
	addr   string
	client valkey.Client
}

func dial(ctx context.Context, access engine.Access, addr string) (conn, error) {
	client, err := survey.Dial(ctx, access, addr)
	return conn{addr, client}, err
}

func (c conn) close() {
	if c.client != nil {
		c.client.Close()
	}
}

// command builds a command without telling the client which words are keys, since the client would refuse
// keys of several slots.
func (c conn) command(words []string) valkey.Completed {
	return c.client.B().Arbitrary(words[0]).Args(words[1:]...).Build()
}

// send runs commands in one round trip. If ctx has a nodeTimeBudget, it charges the node's time to that.
func (c conn) send(ctx context.Context, commands ...valkey.Completed) []valkey.ValkeyResult {
	budget := budgetOf(ctx)
	if budget == nil {
		return c.client.DoMulti(ctx, commands...)
	}
	replies, spent := pace.Timed(ctx, c.client, commands...)
	budget.charge(c.addr, spent)
	return replies
}

// do runs one command. It repeats the command while the node answers BUSY, for up to callTimeout.
func (c conn) do(ctx context.Context, words ...string) (valkey.ValkeyMessage, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for {
		reply, err := c.send(ctx, c.command(words))[0].ToMessage()
		if engine.ErrorCode(err) != "BUSY" || !sleep(ctx, busyRetryDelay) {
			return reply, c.wrapError(words[0], err)
		}
	}
}

func (c conn) array(ctx context.Context, words ...string) ([]valkey.ValkeyMessage, error) {
	reply, err := c.do(ctx, words...)
	if err != nil {
		return nil, err
	}
	return reply.ToArray()
}

func (c conn) integer(ctx context.Context, words ...string) (int64, error) {
	reply, err := c.do(ctx, words...)
	if err != nil {
		return 0, err
	}
	return reply.AsInt64()
}

func (c conn) text(ctx context.Context, words ...string) (string, error) {
	reply, err := c.do(ctx, words...)
	return strings.TrimPrefix(text(reply), "txt:"), err
}

// pipeline runs commands in one round trip, and returns each one's reply and error.
func (c conn) pipeline(ctx context.Context, commands [][]string) (replies []valkey.ValkeyMessage, errs []error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	built := make([]valkey.Completed, len(commands))
	for i, words := range commands {
		built[i] = c.command(words)
	}
	replies, errs = make([]valkey.ValkeyMessage, len(commands)), make([]error, len(commands))
	for i, result := range c.send(ctx, built...) {
		reply, err := result.ToMessage()
		replies[i], errs[i] = reply, c.wrapError(commands[i][0], err)
	}
	return replies, errs
}

// doAll is pipeline for a caller that needs only one error, as worstError chooses it.
func (c conn) doAll(ctx context.Context, commands ...[]string) ([]valkey.ValkeyMessage, error) {
	replies, errs := c.pipeline(ctx, commands)
	return replies, worstError(errs)
}

func (c conn) wrapError(command string, err error) error {
	if err == nil || valkey.IsValkeyNil(err) {
		return nil
	}
	return fmt.Errorf("%s on %s: %w", command, c.addr, err)
}

// fatal reports whether an error must stop the syncer: the connection failed, or the node's role, slots or
// users have changed. Any other error concerns one key, which can be tried again.
func fatal(err error) bool {
	if err == nil || errors.Is(err, errChanged) || errors.Is(err, errUnsupported) {
		return false
	}
	return slices.Contains([]string{"", "MOVED", "ASK", "READONLY", "NOPERM", "WRONGPASS", "LOADING", "CLUSTERDOWN"}, engine.ErrorCode(err))
}

var (
	errChanged     = errors.New("it changed while it was being read")
	errUnsupported = errors.New("only Valkey's own types can be moved")
)

// worstError returns the first fatal error, or else the first error of any kind.
func worstError(errs []error) error {
	if i := slices.IndexFunc(errs, fatal); i >= 0 {
		return errs[i]
	}
	return cmp.Or(errs...)
}

// text, integer and elements give the zero value for a reply of another type.

func text(m valkey.ValkeyMessage) string {
	if m.IsInt64() {
		return decimal(integer(m))
	}
	s, _ := m.ToString()
	return s
}

func integer(m valkey.ValkeyMessage) int64 {
	n, _ := m.AsInt64()
	return n
}

func elements(m valkey.ValkeyMessage) []valkey.ValkeyMessage {
	all, _ := m.ToArray()
	return all
}

func texts(m valkey.ValkeyMessage) []string {
	parts := elements(m)
	all := make([]string, len(parts))
	for i, part := range parts {
		all[i] = text(part)
	}
	return all
}

func decimal[N ~int | ~int64](n N) string { return strconv.FormatInt(int64(n), 10) }

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// inParallel calls do for every item, many at a time. It waits for them all, and returns the first error.
func inParallel[T any](items []T, do func(T) error) error {
	const atOnce = 64
	if len(items) == 1 {
		return do(items[0])
	}
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}
