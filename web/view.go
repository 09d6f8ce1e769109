package web

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/service/access"
)

// view is what every template is given.
type view struct {
	Caller      access.Caller
	Title, Self string
	Query       url.Values
	Notice      string
	Error       *pageError
	// Data is of the type that the page's template takes.
	Data any

	visit *visit
}

// rights choose the links and forms to show. Routes check for themselves.
type rights struct{ Create, SeeKeys, ManageTenant, ManagePeople, WithdrawRequest bool }

// In returns the caller's rights in a team or, where that is empty, in any.
func (v view) In(team string) rights {
	may := func(op api.Operation) bool { return v.Caller.May(op, team) }
	return rights{may(api.CreateTenant), may(api.ListKeys), may(api.UpdateTenant), may(api.AddMember), may(api.WithdrawBudgetRequest)}
}

// link is an entry in a menu.
type link struct {
	Path, Label string
	Current     bool
}

// Tab is a link that is current on its own page, and on those below the further paths.
func (v view) Tab(label, path string, below ...string) link {
	current := v.Self == path
	for _, prefix := range below {
		current = current || strings.HasPrefix(v.Self, prefix)
	}
	return link{path, label, current}
}

// Rejects reports whether the page's trouble is the fault of one of its query's parameters.
func (v view) Rejects(parameter string) bool {
	return v.Error != nil && slices.ContainsFunc(v.Error.fieldErrors, func(f fieldError) bool { return f.field == parameter })
}

// RefreshURL is the URL at which a page finds itself afresh.
func (v view) RefreshURL() string { return v.Self + "?" + v.visit.r.URL.Query().Encode() }

// pager leads through a list.
type pager struct{ First, Next string }

// Pager takes the cursor of the next page.
func (v view) Pager(next string) (p pager) {
	query := v.visit.r.URL.Query()
	if query.Del("cursor"); v.visit.query("cursor") != "" {
		p.First = v.Self + "?" + query.Encode()
	}
	if query.Set("cursor", next); next != "" {
		p.Next = v.Self + "?" + query.Encode()
	}
	return p
}

// form is one of a page's forms. One that has just been sent keeps what was typed.
type form struct {
	Action, Retry, Revision string

	// sent is nil for any other form, and its trouble is empty after Go back.
	sent    *submission
	failure *pageError
}

// Form returns the form that is sent to a path, which is given in parts.
// With an empty path, it is the one that makes the page's query.
func (v view) Form(path ...string) form {
	f := form{Action: strings.Join(path, ""), Retry: rand.Text(), failure: &pageError{}}
	switch r := v.visit.r; {
	case r.Method == http.MethodPost && r.URL.Path == f.Action:
		f.sent, f.failure = v.visit.form, cmp.Or(v.Error, f.failure)
		if f.failure.Status >= http.StatusInternalServerError { // The first try may have been saved.
			f.Retry = cmp.Or(f.sent.text(retryField), f.Retry)
		}
	case r.Method == http.MethodGet && f.Action == "":
		f.failure = cmp.Or(v.Error, f.failure)
	}
	return f
}

// Changing makes it a form that changes an object, in the inputs that are touched.
func (f form) Changing(revision string) form {
	if f.Revision = revision; f.Sent() && !f.failure.stale && f.sent.text(revisionField) != "" {
		f.Revision = f.sent.text(revisionField)
	}
	return f
}

// Sent reports whether this is the form that the page answers.
func (f form) Sent() bool { return f.sent != nil }

// input is one of a form's.
type input struct {
	ID, Name, Label, Hint, Value string
	// Shown is the object's own value, where Tracked.
	Shown   string
	Tracked bool
	// ChangedMeanwhile says that somebody else has changed it since the form was first shown.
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
		in.Shown = was // it goes with the revision that is kept
	}
	if f.sent.touched(name) || !f.failure.stale && f.sent.values.Has(name) {
		in.Value = f.sent.typed(name)
	}
	return in
}

// Ticked reports whether one of several checkboxes of a name was, or else whether it is at first.
func (f form) Ticked(name, value string, atFirst bool) bool {
	if f.Sent() {
		return slices.Contains(f.sent.values[name], value)
	}
	return atFirst
}

// Faults returns what is wrong with an input. A template that asks must show it.
func (in input) Errors() []string { return in.failure.take(in) }

// Now is the object's own value, as the input would show it.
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
