package transfer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/valkey-io/valkey-go"
)

const (
	// retryTimeout is how long a step is tried again. It outlasts a failover.
	retryTimeout = time.Minute
	// A pipeline has at most so many commands and about so many bytes.
	maxBatchCommands, maxBatchBytes = 256, 512 << 10
	// batchesPerSecond keeps each pipeline short enough that a gateway need not hold it back.
	batchesPerSecond = 10
)

// rateLimiter keeps a job to its part of the tenant's rates, so that the tenant's own clients have the rest.
type rateLimiter struct {
	opsPerSecond, bytesPerSecond float64
	// next is when what has been sent so far is paid for.
	next time.Time
}

func (j *Job) newRateLimiter() *rateLimiter {
	part := float64(j.RatePercent) / 100
	return &rateLimiter{opsPerSecond: part * float64(j.Tenant.Quota.OpsPerSecond), bytesPerSecond: part * float64(j.Tenant.Quota.BytesPerSecond)}
}

func (p *rateLimiter) batchCommands() int {
	return int(max(1, min(p.opsPerSecond/batchesPerSecond, maxBatchCommands)))
}

func (p *rateLimiter) batchBytes() int {
	return int(min(p.bytesPerSecond/batchesPerSecond, maxBatchBytes))
}

// wait returns when the next pipeline may be sent.
func (p *rateLimiter) wait(ctx context.Context) error { return sleepUntil(ctx, p.next) }

// spend counts a pipeline that was sent.
func (p *rateLimiter) spend(commands, bytes int) {
	// framingBytes is about what a command and its reply have besides keys and values.
	const framingBytes = 64
	if earliest := time.Now().Add(-time.Second / batchesPerSecond); p.next.Before(earliest) {
		p.next = earliest
	}
	seconds := max(float64(commands)/p.opsPerSecond, float64(bytes+commands*framingBytes)/p.bytesPerSecond)
	p.next = p.next.Add(time.Duration(seconds * float64(time.Second)))
}

func sleepUntil(ctx context.Context, when time.Time) error {
	select {
	case <-time.After(time.Until(when)):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// notRun reports whether a server has refused a command for now, without running it.
func notRun(err error) bool {
	return slices.Contains([]string{"THROTTLED", "UNAVAILABLE", "LOADING", "BUSY", "TRYAGAIN", "CLUSTERDOWN", "MASTERDOWN"}, errorCode(err)) ||
		errorContains(err, "is safe to retry", "injected this error", "max number of clients")
}

// transient reports whether a step that has failed may work later. It may have run.
func (s *Server) transient(err error) bool {
	if _, answered := valkey.IsValkeyErr(err); answered {
		return notRun(err) || errorCode(err) == "TIMEOUT"
	}
	return err != nil && s.reached && !valkey.IsValkeyNil(err)
}

// retry repeats a step on a server while it fails for a passing reason.
func (j *Job) retry(ctx context.Context, server *Server, step func() error) error {
	return j.retryIf(ctx, server.transient, step)
}

// errGaveUp marks an error that has outlasted patience.
var errGaveUp = errors.New("gave up after a minute")

func (j *Job) retryIf(ctx context.Context, isTransient func(error) bool, step func() error) error {
	delays := &backoff.ExponentialBackOff{InitialInterval: 20 * time.Millisecond, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: time.Second}
	deadline := time.Now().Add(retryTimeout)
	defer func() { j.progress.Waiting = "" }()
	for {
		switch err := step(); {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, errGaveUp) || !isTransient(err):
			return err
		case time.Now().After(deadline):
			return fmt.Errorf("%s; %w", err.Error(), errGaveUp)
		default:
			j.progress.Waiting = err.Error()
			j.Show(j.progress)
		}
		if err := sleepUntil(ctx, time.Now().Add(delays.NextBackOff())); err != nil {
			return err
		}
	}
}
