// Package refusal is the error with which tenantd turns a request down. Its text is fit to show to the caller.
// Any other error is a failure, whose text goes only to the log.
package refusal

import (
	"errors"
	"fmt"
)

// Reason is why an operation was refused.
type Reason uint8

// These are the reasons. Package rest maps each to an HTTP status.
const (
	// Invalid input would be refused whatever the registry held.
	Invalid Reason = iota
	NotFound
	// Conflict is a clash with what the registry holds, such as a name in use or a lack of room.
	Conflict
	// OverBudget is a conflict that a larger budget would end.
	OverBudget
	// Unavailable means that the same request may work later.
	Unavailable
	// Unauthenticated means that the caller is unknown, and Forbidden that the caller's role is too low.
	Unauthenticated
	Forbidden
	// Stale means that an object has changed since the caller read it.
	Stale
)

// Error is a refusal. It holds no secret.
type Error struct {
	Reason  Reason
	Message string
	Fields  []FieldError
	// Saved is true if the change was committed, and is only not in force yet.
	Saved bool
}

// FieldError is what is wrong with one field, named as in JSON.
type FieldError struct{ Field, Message string }

func (e *Error) Error() string { return e.Message }

// Errorf returns a refusal for this reason.
func (reason Reason) Errorf(format string, args ...any) *Error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// FieldErrorf returns a refusal for this reason that blames one field of the request.
func (reason Reason) FieldErrorf(field, format string, args ...any) *Error {
	err := reason.Errorf(format, args...)
	err.Fields = []FieldError{{field, err.Message}}
	return err
}

// Blame returns a refusal like err that blames one field. It returns any other error as it is.
func Blame(field string, err error) error {
	if refused, ok := errors.AsType[*Error](err); ok {
		return refused.Reason.FieldErrorf(field, "%s", refused.Message)
	}
	return err
}
