package client_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/gateway/client"
)

func TestACallEndsAtTheEarlierOfItsDeadlines(t *testing.T) {
	withPeer(t, client.Options{Timeout: time.Second}, func(t *testing.T, p *peer, c *client.Client) {
		p.replies(stall)
		for given, want := range map[time.Duration]time.Duration{time.Hour: time.Second, time.Millisecond: time.Millisecond} {
			ctx, cancel := context.WithTimeout(t.Context(), given)
			start := time.Now()
			wantError(t, c.Do(ctx, build(c, "GET k")).Error(), client.ErrOutcomeUnknown, context.DeadlineExceeded)
			devtest.Equal(t, "the wait", time.Since(start), want)
			cancel()
		}
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Millisecond, cancel)
		wantError(t, c.Do(ctx, build(c, "INCR k")).Error(), client.ErrOutcomeUnknown, context.Canceled)
		devtest.Equal(t, "the error of a call that never began", c.Do(ctx, build(c, "INCR k")).Error(), context.Canceled)
		devtest.Equal(t, "stats", c.Stats(), client.Stats{Requests: 4, Timeouts: 2})
	})
}

func TestDeadlinesHoldHoweverManyCallsAStalledGatewayLeavesUnanswered(t *testing.T) {
	withPeer(t, client.Options{Timeout: time.Second, ReportEvery: time.Hour}, func(t *testing.T, p *peer, c *client.Client) {
		p.replies(stall)
		var calls sync.WaitGroup
		var sent atomic.Int64
		start := time.Now()
		for range 1500 {
			calls.Go(func() {
				err := do(t, c, "INCR k")
				if wantError(t, err, context.DeadlineExceeded); errors.Is(err, client.ErrOutcomeUnknown) {
					sent.Add(1)
				}
			})
		}
		calls.Wait()
		devtest.Equal(t, "the longest wait", time.Since(start), time.Second)
		devtest.Equal(t, "calls left with valkey-go", sent.Load(), 1024)
		devtest.Equal(t, "timeouts", c.Stats().Timeouts, 1500)
		p.setDown(false)
	})
}

func TestABlockingCommandWaitsForItsContextOrForClose(t *testing.T) {
	withPeer(t, client.Options{Timeout: time.Second}, func(t *testing.T, p *peer, c *client.Client) {
		p.replies(stall)
		ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
		defer cancel()
		start := time.Now()
		wantError(t, c.Do(ctx, build(c, "BLPOP k 0")).Error(), context.DeadlineExceeded)
		if took := time.Since(start); took < 4*time.Second {
			t.Errorf("it gave up after %s", took)
		}
		time.AfterFunc(2*time.Second, c.Close)
		wantError(t, do(t, c, "BLPOP k 0"), client.ErrOutcomeUnknown)
		wantError(t, do(t, c, "GET k"), valkey.ErrClosing)
	})
}

func TestOptionsOutOfRangeAreNamed(t *testing.T) {
	for name, options := range map[string]client.Options{
		"Timeout": {Timeout: -1}, "CommandsPerSecond": {CommandsPerSecond: -1}, "MaxAttempts": {MaxAttempts: -1},
		"RetryPercent": {RetryPercent: 101}, "ReportEvery": {ReportEvery: -1},
	} {
		if _, err := client.New(valkey.ClientOption{}, options); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
