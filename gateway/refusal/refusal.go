// Package refusal says why a command failed. Checks and policies return
// an *Error, and only the session that answers the command counts and encodes it.
package refusal

import (
	"fmt"
	"strings"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/usage"
)

// Code is the first word of an error reply, by which clients tell errors apart.
type Code string

// The codes of refusals.
const (
	Generic     Code = "ERR"
	CrossSlot   Code = "CROSSSLOT"
	NoAuth      Code = "NOAUTH"
	NoPerm      Code = "NOPERM"
	OutOfMemory Code = "OOM"
	Throttled   Code = "THROTTLED"
	// Unavailable is for a command that is safe to retry, and was stopped by no quota or guard.
	Unavailable Code = "UNAVAILABLE"
	// Timeout is for a command that may have run.
	Timeout Code = "TIMEOUT"
)

// Error is a refusal. It never changes.
type Error struct {
	Code Code
	// Message is for the client.
	Message string
	// Reason is the cause under which it is counted.
	Reason usage.Reason
	// Malformed says that Valkey itself would not have taken the command.
	Malformed bool
}

// Reason returns what the code says of an error's cause, where nothing more is known.
func (c Code) Reason() usage.Reason {
	switch c {
	case CrossSlot:
		return usage.CrossSlot
	case NoPerm:
		return usage.NotAllowed
	case OutOfMemory:
		return usage.NodeFull
	case Throttled:
		return usage.NodeShare
	case Unavailable:
		return usage.NodeDown
	case Timeout:
		return usage.Timeout
	default:
		return usage.CommandError
	}
}

// New returns a refusal whose code tells its reason.
func New(code Code, format string, args ...any) *Error {
	return By(code.Reason(), code, format, args...)
}

// Malformed returns the refusal of a command that Valkey itself would not have taken.
func Malformed(format string, args ...any) *Error {
	return &Error{Code: Generic, Message: fmt.Sprintf(format, args...), Reason: usage.CommandError, Malformed: true}
}

// By returns a refusal for a reason.
func By(reason usage.Reason, code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...), Reason: reason}
}

// NotNow returns the Unavailable refusal for a reason, which cause puts in words.
func NotNow(reason usage.Reason, cause string) *Error {
	return By(reason, Unavailable, "%s; the command did not run and is safe to retry", cause)
}

// Parse returns the Error for an error reply that came without one, such as a node's.
func Parse(reply []byte) *Error {
	code, message, _ := strings.Cut(string(resp.Text(reply)), " ")
	return &Error{Code: Code(code), Message: message, Reason: Code(code).Reason()}
}

func (e *Error) Error() string { return string(e.Code) + " " + e.Message }

// IsUnavailable reports whether the code is. e may be nil.
func (e *Error) IsUnavailable() bool { return e != nil && e.Code == Unavailable }

// Reply encodes the refusal.
func (e *Error) Reply() []byte { return resp.Errorf("%s %s", e.Code, e.Message) }
