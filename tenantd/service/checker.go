package service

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
	"example.com/leasehold/tenantd/auth"
)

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

// between gives its bounds in the unit that the field's name has.
func (c *checker) between(field string, value, least, most int64) {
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
	c.fail(field, "must be from %s to %s", spell(least), spell(most))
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

func (c *checker) teamRole(role auth.Role) {
	oneOf(c, "role", role, auth.Owner, auth.Member, auth.Viewer)
}

func repeats(names []string) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(names)))) < len(names)
}
