package client

import (
	"context"
	"slices"
	"time"

	"github.com/valkey-io/valkey-go"
	"golang.org/x/sync/semaphore"
)

// maxUnanswered bounds the calls that await replies, abandoned ones included.
// More wait for a place, until their deadlines.
const maxUnanswered = 1024

// link sends commands, and keeps callers' deadlines where valkey-go would not:
// while its queue is full, and while another call is connecting.
type link struct {
	valkey     valkey.Client
	unanswered *semaphore.Weighted
	// open ends at close.
	open context.Context
	stop context.CancelFunc
}

func dial(option valkey.ClientOption) (*link, error) {
	// Either of these would have valkey-go send commands again, outside the budget.
	option.DisableRetry, option.ConnLifetime = true, 0
	// Only then does it notice a connection closing before a write is lost on it.
	option.AlwaysPipelining = true
	option.ForceSingleClient = true
	client, err := valkey.NewClient(option)
	if err != nil {
		if client != nil {
			client.Close()
		}
		return nil, err
	}
	open, stop := context.WithCancel(context.Background())
	return &link{valkey: client, unanswered: semaphore.NewWeighted(maxUnanswered), open: open, stop: stop}, nil
}

// send returns a result for each command, or an error if it sent none. If ctx ends before the last reply has come,
// every command gets its error.
func (l *link) send(ctx context.Context, cmds []valkey.Completed, blocks bool) ([]valkey.ValkeyResult, error) {
	if l.open.Err() != nil {
		return nil, valkey.ErrClosing
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if blocks {
		// Its context must reach valkey-go, which then closes the connection. Left
		// blocked, a BLPOP would take an element for nobody.
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(l.open, cancel)()
		return l.do(ctx, cmds), nil
	}
	if err := l.unanswered.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	done := make(chan []valkey.ValkeyResult, 1)
	go func() {
		defer l.unanswered.Release(1)
		done <- l.do(l.open, cmds)
	}()
	select {
	case results := <-done:
		return results, nil
	case <-ctx.Done():
		return slices.Repeat([]valkey.ValkeyResult{valkey.NewErrorResult(ctx.Err())}, len(cmds)), nil
	}
}

func (l *link) do(ctx context.Context, cmds []valkey.Completed) []valkey.ValkeyResult {
	if len(cmds) == 1 {
		return []valkey.ValkeyResult{l.valkey.Do(ctx, cmds[0])}
	}
	return l.valkey.DoMulti(ctx, cmds...)
}

// sleepFunc waits for a time, or returns why it stopped.
type sleepFunc func(context.Context, time.Duration) error

func (l *link) sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-l.open.Done():
		return valkey.ErrClosing
	}
}

func (l *link) close() {
	l.stop()
	l.valkey.Close()
	if l.unanswered.Acquire(context.Background(), maxUnanswered) == nil {
		l.unanswered.Release(maxUnanswered)
	}
}
