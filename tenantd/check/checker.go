// Package check says what is wrong with a request, as far as that does not depend on the registry. It also has
// the defaults and the ranges of a tenant's settings. tenantd and `leasehold apply` both use it, so it does no I/O.
package check

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/refusal"
)

// Checker collects everything that is wrong with a request. The zero value is ready to use.
type Checker struct{ Errors []refusal.FieldError }

// Fail records an error in a field. The field is named as in JSON, and the message leaves out its subject, as in "must not
// be empty".
func (c *Checker) Fail(field, format string, args ...any) {
	c.Errors = append(c.Errors, refusal.FieldError{Field: field, Message: fmt.Sprintf(format, args...)})
}

// Err returns a refusal with every error so far, or nil.
func (c *Checker) Err() error {
	if len(c.Errors) == 0 {
		return nil
	}
	var names []string
	for _, f := range c.Errors {
		names = append(names, f.Field)
	}
	return &refusal.Error{Reason: refusal.Invalid, Message: "invalid " + strings.Join(slices.Compact(names), ", "), Fields: c.Errors}
}

// ValidName reports whether text can be the name or the id of an object.
var ValidName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`).MatchString

// Name checks that a field is a ValidName.
func (c *Checker) Name(field, name string) {
	if !ValidName(name) {
		c.Fail(field, "must be 1 to 63 lowercase letters, digits, '-' or '_', and start with a letter or digit")
	}
}

// Between checks that a value is from least to most. Its message gives the bounds in the unit that the field's name
// implies.
func (c *Checker) Between(field string, value, least, most int64) {
	if least <= value && value <= most {
		return
	}
	spell := humanize.Comma
	switch {
	case strings.Contains(field, "bytes"):
		spell = units.ExactSize
	case strings.HasSuffix(field, "_seconds"):
		spell = func(n int64) string { return units.ExactDuration(time.Duration(n) * time.Second) }
	case strings.HasSuffix(field, "_ms"):
		spell = func(n int64) string { return units.ExactDuration(time.Duration(n) * time.Millisecond) }
	}
	c.Fail(field, "must be from %s to %s", spell(least), spell(most))
}

// Word checks short text without spaces, which is shown in tables and logs.
func (c *Checker) Word(field, text string) {
	const longest = 255
	if len(text) > longest || strings.ContainsFunc(text, func(r rune) bool { return r == ' ' || r == utf8.RuneError || !unicode.IsPrint(r) }) {
		c.Fail(field, "must be at most %d bytes of UTF-8, with no spaces or control characters", longest)
	}
}

// Sentence checks free text, such as a description.
func (c *Checker) Sentence(field, text string) {
	const longest = 500
	if utf8.RuneCountInString(text) > longest || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		c.Fail(field, "must be one line of at most %d characters, in UTF-8", longest)
	}
}

// OneOf checks that a value is among the allowed ones.
func OneOf[T ~string](c *Checker, field string, value T, allowed ...T) {
	if !slices.Contains(allowed, value) {
		c.Fail(field, "must be one of %q", allowed)
	}
}

// TeamRole checks that the field role is one that a team can give.
func (c *Checker) TeamRole(role api.Role) {
	OneOf(c, "role", role, api.RoleOwner, api.RoleMember, api.RoleViewer)
}

// Repeats reports whether a name occurs more than once.
func Repeats(names []string) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(names)))) < len(names)
}

// Assign sets *to to *given, unless given is nil. It applies one optional field of a patch.
func Assign[T any](to, given *T) {
	if given != nil {
		*to = *given
	}
}
