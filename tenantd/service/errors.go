package service

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.com/leasehold/internal/units"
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
}

// FieldError is what is wrong with one field, named as in JSON.
type FieldError struct{ Field, Message string }

func (e *Error) Error() string { return e.Message }

func refuse(reason Reason, format string, args ...any) *Error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func refuseField(reason Reason, field, format string, args ...any) *Error {
	err := refuse(reason, format, args...)
	err.Fields = []FieldError{{field, err.Message}}
	return err
}

// referred turns a missing object into a fault of the field that names it.
// For a team it stays not found, as another team's object is on every route.
func referred(ctx context.Context, field string, err error) error {
	refusal, ok := errors.AsType[*Error](err)
	switch {
	case !ok || refusal.Reason != NotFound:
		return err
	case callerOf(ctx).Admin:
		return refuseField(Invalid, field, "%s", refusal.Message)
	}
	return refuseField(NotFound, field, "%s", refusal.Message)
}

// checker collects everything that is wrong with a request.
type checker struct{ fields []FieldError }

func (c *checker) fail(field, format string, args ...any) {
	c.fields = append(c.fields, FieldError{field, fmt.Sprintf(format, args...)})
}

func (c *checker) err() error {
	if len(c.fields) == 0 {
		return nil
	}
	var names []string
	for _, f := range c.fields {
		names = append(names, f.Field)
	}
	return &Error{Invalid, "invalid " + strings.Join(slices.Compact(names), ", "), c.fields}
}

var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`).MatchString

func (c *checker) name(field, name string) {
	if !validName(name) {
		c.fail(field, "must be 1 to 63 lowercase letters, digits, '-' or '_', and start with a letter or digit")
	}
}

func (c *checker) between(field string, value, least, most int64) {
	if value < least || value > most {
		c.fail(field, "must be from %d to %d", least, most)
	}
}

func (c *checker) size(field string, bytes, least, most int64) {
	if bytes < least || bytes > most {
		c.fail(field, "must be from %s to %s", units.ExactSize(least), units.ExactSize(most))
	}
}

// word checks text that is shown in tables and logs.
func (c *checker) word(field, text string) {
	const longest = 255
	if len(text) > longest || strings.ContainsFunc(text, func(r rune) bool { return r == ' ' || r == utf8.RuneError || !unicode.IsPrint(r) }) {
		c.fail(field, "must be at most %d bytes of UTF-8, with no spaces or control characters", longest)
	}
}

// sentence checks free text, such as a description.
func (c *checker) sentence(field, text string) {
	const longest = 500
	if utf8.RuneCountInString(text) > longest || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		c.fail(field, "must be one line of at most %d characters, in UTF-8", longest)
	}
}

func oneOf[T ~string](c *checker, field string, value T, allowed ...T) {
	if !slices.Contains(allowed, value) {
		c.fail(field, "must be one of %q", allowed)
	}
}
