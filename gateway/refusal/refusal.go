// Package refusal says why the gateway did not run a command. Checks and policies return
// an *Error, and only the session that answers the command counts and encodes it.
package refusal

import (
	"fmt"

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
)

// Error is a refusal. It never changes.
type Error struct {
	Code Code
	// Message is for the client.
	Message string
	// Reason, where Counted, names the quota or guard in metrics and reports.
	Reason  usage.Reason
	Counted bool
	// Malformed says that Valkey itself would not have taken the command.
	Malformed bool
}

// New returns a refusal that no quota or guard caused.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Malformed returns the refusal of a command that Valkey itself would not have taken.
func Malformed(format string, args ...any) *Error {
	return &Error{Code: Generic, Message: fmt.Sprintf(format, args...), Malformed: true}
}

// By returns a refusal of a quota or a guard.
func By(reason usage.Reason, code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...), Reason: reason, Counted: true}
}

// NotNow returns the Unavailable refusal for a cause.
func NotNow(cause string) *Error {
	return New(Unavailable, "%s; the command did not run and is safe to retry", cause)
}

func (e *Error) Error() string { return string(e.Code) + " " + e.Message }

// IsUnavailable reports whether the code is. e may be nil.
func (e *Error) IsUnavailable() bool { return e != nil && e.Code == Unavailable }

// Reply encodes the refusal.
func (e *Error) Reply() []byte { return resp.Errorf("%s %s", e.Code, e.Message) }
