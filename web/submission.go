package web

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"

	"example.com/leasehold/internal/units"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/refusal"
)

// A form's inputs have the names of the API's fields, so that a refusal can be shown at its input. These are the names of
// the inputs that are not fields of the API.
const (
	retryField    = "retry"
	revisionField = "revision"
	confirmField  = "confirm"
	backField     = "back"
	// fromField is the path that Go back leads to, for a form that is not on its action's own page.
	fromField = "from"
	// shownPrefix starts the name of a hidden input that has the value which another input held when the form was shown.
	shownPrefix = "shown:"
)

// submission is a form that has been sent. Its methods read inputs, and collect the errors that they find.
type submission struct {
	values      url.Values
	fieldErrors []refusal.FieldError
}

// withForm parses the request's form into v.form, and then runs next.
func withForm(next handler) handler {
	return func(v *visit) (reply, error) {
		if err := v.r.ParseForm(); err != nil {
			return nil, &refusal.Error{Message: fmt.Sprintf("the form cannot be read: %.200v", err)}
		}
		v.form = &submission{values: v.r.PostForm}
		return next(v)
	}
}

// goesBack reports whether the user chose Go back at the form's confirmation.
func (s *submission) goesBack() bool { return s.values.Has(backField) }

// typed returns an input's last value, untrimmed. A checkbox follows a hidden input of the same name that says false, so
// the last value is the one that counts.
func (s *submission) typed(name string) string {
	if values := s.values[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

func (s *submission) text(name string) string { return strings.TrimSpace(s.typed(name)) }

// list reads an input of words, or some checkboxes of one name.
func (s *submission) list(name string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(s.values[name], " "), ",", " "))
}

// touched reports whether an input was filled in or, in a form to change an object, changed.
func (s *submission) touched(name string) bool {
	return s.values.Has(name) && s.text(name) != s.text(shownPrefix+name)
}

// read parses an input. It returns nil if the input was not touched.
func read[T any](s *submission, name string, parse func(string) (T, error)) *T {
	if !s.touched(name) {
		return nil
	}
	value, err := parse(s.text(name))
	if err != nil {
		s.fieldErrors = append(s.fieldErrors, refusal.FieldError{Field: name, Message: err.Error()})
	}
	return &value
}

// require is like read, but records an error if the input was not filled in.
func require[T any](s *submission, name string, parse func(string) (T, error)) (value T) {
	if given := read(s, name, parse); given != nil {
		return *given
	}
	s.fieldErrors = append(s.fieldErrors, refusal.FieldError{Field: name, Message: "must be filled in"})
	return value
}

func word[T ~string](s *submission, name string) *T {
	return read(s, name, func(text string) (T, error) { return T(text), nil })
}

func (s *submission) size(name string) *int64 { return read(s, name, units.ParseSize) }

func (s *submission) count(name string) *int64 { return read(s, name, units.ParseCount) }

func (s *submission) flag(name string) *bool { return read(s, name, strconv.ParseBool) }

func (s *submission) on(name string) bool { return s.text(name) == "true" }

// limit reads a budget's limit. An input that has been emptied means unlimited.
func (s *submission) limit(name string, parse func(string) (int64, error)) api.Limit {
	limit := read(s, name, func(text string) (*int64, error) {
		if text == "" {
			return nil, nil
		}
		return units.ParseLimit(text, parse)
	})
	if limit == nil {
		return api.Limit{}
	}
	return api.Limit{Given: true, Value: *limit}
}

func parsePercent(text string) (float64, error) {
	percent, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimSuffix(text, "%")), 64)
	if err != nil || math.IsNaN(percent) {
		return 0, fmt.Errorf("%.40q is not a number, such as 10 or 0.5", text)
	}
	return percent, nil
}

// parseKey is the reverse of api.Key.Spelled.
func parseKey(text string) (string, error) {
	if !strings.HasPrefix(text, `"`) {
		return text, nil
	}
	key, err := strconv.Unquote(text)
	if err != nil {
		return "", errors.New(`a key that starts with a double quote must end with one, and can have escapes such as \x00 between them`)
	}
	return key, nil
}

func (s *submission) err() error {
	if len(s.fieldErrors) == 0 {
		return nil
	}
	return &refusal.Error{Message: "invalid form", Fields: s.fieldErrors}
}
