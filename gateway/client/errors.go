package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/valkey-io/valkey-go"
)

// Test for these with errors.Is. Each wraps its cause, such as a
// *valkey.ValkeyError or context.DeadlineExceeded. Any other error, valkey.Nil
// among them, is as valkey-go gives it.
var (
	// ErrThrottled says that a limit refused the command, in the gateway or in
	// the client. It did not run.
	ErrThrottled = errors.New("leasehold: throttled")
	// ErrUnavailable says that the gateway, or the node with the keys, cannot
	// be reached. The command did not run.
	ErrUnavailable = errors.New("leasehold: unavailable")
	// ErrOutcomeUnknown says that no reply came. A write may have run, in whole
	// or in part, or may still run.
	ErrOutcomeUnknown = errors.New("leasehold: outcome unknown")
)

// outcome is how an attempt at a command ended.
type outcome uint8

const (
	answered outcome = iota
	// failed is for an error that trying again would not mend.
	failed

	// These did not run.
	overQuota
	overKeyLimit
	unavailable
	// shed is for a refusal by the client's own limits.
	shed
	// expired is for a deadline that came before the command could be sent.
	expired
	// withdrawn is for a caller that gave up before then.
	withdrawn

	// These may have run.
	timedOut
	disconnected
	// abandoned is for a caller that gave up waiting.
	abandoned
)

// didNotRun is in each of the gateway's refusals. The first word is not enough:
// an application's own script may well answer THROTTLED, after writing.
const didNotRun = "; the command did not run"

// classify takes the result of a command that was handed to valkey-go.
func classify(result valkey.ValkeyResult) outcome {
	err := result.Error()
	if err == nil || valkey.IsValkeyNil(err) {
		return answered
	}
	if reply, ok := errors.AsType[*valkey.ValkeyError](err); ok {
		return classifyReply(reply.Error(), result.NonValkeyError() != nil)
	}
	network, _ := errors.AsType[*net.OpError](err)
	switch {
	case network != nil && network.Op == "dial":
		return unavailable
	case errors.Is(err, context.Canceled), errors.Is(err, valkey.ErrClosing):
		return abandoned
	case errors.Is(err, context.DeadlineExceeded), isTimeout(err):
		return timedOut
	}
	return disconnected
}

func isTimeout(err error) bool {
	network, ok := errors.AsType[net.Error](err)
	return ok && network.Timeout()
}

// classifyReply takes an error reply to the command, or to the sign-in before it.
func classifyReply(text string, signingIn bool) outcome {
	code, _, _ := strings.Cut(text, " ")
	switch {
	case code == "TIMEOUT":
		return timedOut
	case !signingIn && !strings.Contains(text, didNotRun):
		return failed
	case code == "UNAVAILABLE":
		return unavailable
	case strings.HasPrefix(text, hotKeyRefusal):
		return overKeyLimit
	case code == "THROTTLED":
		return overQuota
	}
	return failed
}

// unsent returns the outcome of a command that err kept from being sent.
func unsent(err error) outcome {
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return expired
	case errors.Is(err, context.Canceled), errors.Is(err, valkey.ErrClosing):
		return withdrawn
	}
	return shed
}

// explain returns a result as the caller gets it.
func (o outcome) explain(result valkey.ValkeyResult) valkey.ValkeyResult {
	var kind error
	switch o {
	case overQuota, overKeyLimit, shed:
		kind = ErrThrottled
	case unavailable:
		kind = ErrUnavailable
	case timedOut, disconnected, abandoned:
		kind = ErrOutcomeUnknown
	default:
		return result
	}
	return valkey.NewErrorResult(fmt.Errorf("%w: %w", kind, result.Error()))
}
