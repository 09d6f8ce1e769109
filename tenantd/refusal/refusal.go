// Package refusal is the error with which tenantd turns a request down. Its text is fit to show to the caller.
// Any other error is a failure, whose text goes only to the log.
package refusal

import (
	"errors"
	"fmt"
)

// Reason is why an operation was refused.
type Reason uint8

// The reasons.
const (
	// Invalid input would be refused whatever the registry held.
	Invalid Reason = iota
	NotFound
	// Conflict is a clash with what the registry holds: a name, capacity.
	Conflict
	// OverBudget is a conflict that a larger budget would end.
	OverBudget
	// Unavailable means that the same request may work later.
	Unavailable
	// Unauthenticated means that the caller is unknown, and Forbidden that its role falls short.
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
	// Saved says that the change was committed all the same, and is only not in force yet.
	Saved bool
}

// FieldError is what is wrong with one field, named as in JSON.
type FieldError struct{ Field, Message string }

func (e *Error) Error() string { return e.Message }

// Errorf returns a refusal for this reason.
func (reason Reason) Errorf(format string, args ...any) *Error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// FieldErrorf returns a refusal for this reason that is the fault of one field.
func (reason Reason) FieldErrorf(field, format string, args ...any) *Error {
	err := reason.Errorf(format, args...)
	err.Fields = []FieldError{{field, err.Message}}
	return err
}

// Blame makes a refusal the fault of one field.
func Blame(field string, err error) error {
	if refused, ok := errors.AsType[*Error](err); ok {
		return refused.Reason.FieldErrorf(field, "%s", refused.Message)
	}
	return err
}
