package web

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// form is one of a page's forms. The form that has just been sent keeps what was typed.
type form struct {
	Action, Retry, Revision string

	// sent is nil unless this is the form that has just been sent. failure is never nil, and is empty if there is no error to
	// show.
	sent    *submission
	failure *pageError
}

// Form returns the form that is sent to a path, which is given in parts. With an empty path, it returns the form that sets
// the page's query.
func (v view) Form(path ...string) form {
	f := form{Action: strings.Join(path, ""), Retry: rand.Text(), failure: &pageError{}}
	switch r := v.visit.r; {
	case r.Method == http.MethodPost && r.URL.Path == f.Action:
		f.sent, f.failure = v.visit.form, cmp.Or(v.Error, f.failure)
		if f.failure.Status >= http.StatusInternalServerError { // The first try may have been saved, so keep its key.
			f.Retry = cmp.Or(f.sent.text(retryField), f.Retry)
		}
	case r.Method == http.MethodGet && f.Action == "":
		f.failure = cmp.Or(v.Error, f.failure)
	}
	return f
}

// Changing marks the form as one that changes an object with this revision. Only the inputs that the user changes are then
// applied.
func (f form) Changing(revision string) form {
	f.Revision = revision
	if f.Sent() && !f.failure.stale && f.sent.text(revisionField) != "" {
		f.Revision = f.sent.text(revisionField)
	}
	return f
}

// Sent reports whether this is the form that the page answers.
func (f form) Sent() bool { return f.sent != nil }

// input is one input of a form.
type input struct {
	ID, Name, Label, Hint, Value string
	// If Tracked is true, the form sends Shown back beside Value, so that a change can be detected. Shown is the object's
	// stored value.
	Shown   string
	Tracked bool
	// ChangedMeanwhile is true if somebody else has changed the value since the form was first shown.
	ChangedMeanwhile bool
	Required         bool
	Options          []option

	failure *pageError
}

type option struct{ Value, Label string }

// Input returns an input that holds value, unless something else was typed.
func (f form) Input(name, label string, value any, hint ...string) input {
	in := input{
		ID: fmt.Sprintf("%s-%x", name, uint32(xxhash.Sum64String(f.Action))), Name: name, Label: label, Hint: strings.Join(hint, " "),
		Value: fmt.Sprint(value), Shown: fmt.Sprint(value), Tracked: f.Revision != "", failure: f.failure,
	}
	if !f.Sent() {
		return in
	}
	if was := f.sent.typed(shownPrefix + name); in.Tracked && f.failure.stale {
		in.ChangedMeanwhile = was != in.Shown
	} else if in.Tracked {
		in.Shown = was // The form keeps its old revision, so it keeps the old value too.
	}
	if f.sent.touched(name) || !f.failure.stale && f.sent.values.Has(name) {
		in.Value = f.sent.typed(name)
	}
	return in
}

// Ticked reports whether to tick one of several checkboxes with the same name: as it was sent, or else as atFirst says.
func (f form) Ticked(name, value string, atFirst bool) bool {
	if f.Sent() {
		return slices.Contains(f.sent.values[name], value)
	}
	return atFirst
}

// Errors returns what is wrong with an input. A template that calls it must show the result, since the banner then leaves
// it out.
func (in input) Errors() []string { return in.failure.take(in) }

// Now returns the object's stored value, as the input would show it.
func (in input) Now() string {
	chosen := first(in.Options, func(o option) bool { return o.Value == in.Shown })
	return cmp.Or(chosen.Label, map[string]string{"true": "on", "false": "off", "": "empty"}[in.Shown], in.Shown)
}

// Needed marks an input that must be filled in.
func (in input) Needed() input {
	in.Required = true
	return in
}

// Among gives an input its options, each as VALUE or VALUE=LABEL.
func (in input) Among(options ...string) input {
	for _, text := range options {
		value, label, _ := strings.Cut(text, "=")
		in.Options = append(in.Options, option{value, cmp.Or(label, value)})
	}
	return in
}

// AmongAll is Among for a list.
func (in input) AmongAll(options []string) input { return in.Among(options...) }
