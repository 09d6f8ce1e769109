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

// retryTimeout is how long a failing step is tried again. It is longer than a failover takes.
const retryTimeout = time.Minute

// notRun reports whether a server has refused a command for now, without running it.
func notRun(err error) bool {
	return slices.Contains([]string{"THROTTLED", "UNAVAILABLE", "LOADING", "BUSY", "TRYAGAIN", "CLUSTERDOWN", "MASTERDOWN"}, errorCode(err)) ||
		errorContains(err, "is safe to retry", "injected this error", "max number of clients")
}

// transient reports whether a step that has failed may work later. Unlike with notRun, the step may have run.
func (s *Server) transient(err error) bool {
	if _, answered := valkey.IsValkeyErr(err); answered {
		return notRun(err) || errorCode(err) == "TIMEOUT"
	}
	return err != nil && s.reached && !valkey.IsValkeyNil(err)
}

// retry repeats a step on a server while it fails for a transient reason, for up to retryTimeout.
func (j *Job) retry(ctx context.Context, server *Server, step func() error) error {
	return j.retryIf(ctx, server.transient, step)
}

// errGaveUp marks an error that has lasted for retryTimeout, so that an outer retry does not start again.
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
