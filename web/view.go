package web

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"example.com/leasehold/tenantd/service"
)

// view is what every template is given.
type view struct {
	Caller      service.Caller
	Title, Self string
	Query       url.Values
	Notice      string
	Trouble     *trouble
	// Data is of the type that the page's template takes.
	Data any

	visit *visit
}

// rights choose the links and forms to show. Routes check for themselves.
type rights struct{ Create, SeeKeys, ManageTenant, ManagePeople, WithdrawRequest bool }

// In returns the caller's rights in a team or, where that is empty, in any.
func (v view) In(team string) rights {
	may := func(p service.Permission) bool { return v.Caller.May(p, team) }
	return rights{may(service.Create), may(service.SeeKeys), may(service.ManageTenant), may(service.ManagePeople), may(service.WithdrawRequest)}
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

// Again is the URL at which a page finds itself afresh.
func (v view) Again() string { return v.Self + "?" + v.Query.Encode() }

// pager leads through a list.
type pager struct{ First, Next string }

// Pager takes the cursor of the next page.
func (v view) Pager(next string) (p pager) {
	query := maps.Clone(v.Query)
	if query.Del("cursor"); v.Query.Get("cursor") != "" {
		p.First = v.Self + "?" + query.Encode()
	}
	if query.Set("cursor", next); next != "" {
		p.Next = v.Self + "?" + query.Encode()
	}
	return p
}

// form is one of a page's forms. One that has just been refused keeps what was typed.
type form struct {
	Action, Retry, Revision string

	sent    *submission
	trouble *trouble
}

// Form returns the form that is sent to a path, which is given in parts.
func (v view) Form(path ...string) form {
	f := form{Action: strings.Join(path, ""), Retry: rand.Text(), sent: &submission{}}
	if v.visit.r.Method == http.MethodPost && v.visit.r.URL.Path == f.Action && v.Trouble != nil {
		f.sent, f.trouble = v.visit.form, v.Trouble
		// The first try may have been saved, with its answer lost.
		if retry := f.sent.text(retryField); retry != "" {
			f.Retry = retry
		}
	}
	return f
}

// Changing makes it a form that changes an object, in the inputs that are touched.
func (f form) Changing(revision string) form {
	if f.Revision = revision; f.Refused() && !f.trouble.stale && f.sent.text(revisionField) != "" {
		f.Revision = f.sent.text(revisionField)
	}
	return f
}

// Refused reports whether this is the form that the page's trouble is about.
func (f form) Refused() bool { return f.trouble != nil }

// input is one of a form's.
type input struct {
	ID, Name, Label, Hint, Value, Fault string
	// Shown is the object's own value, where Tracked.
	Shown   string
	Tracked bool
	// Overtaken says that somebody else has changed it since the form was first shown.
	Overtaken bool
	Required  bool
	Options   []option
}

type option struct{ Value, Label string }

// Input returns an input that holds value, unless something else was typed.
func (f form) Input(name, label string, value any, hint ...string) input {
	in := input{
		ID: fmt.Sprintf("%s-%x", name, uint32(xxhash.Sum64String(f.Action))), Name: name, Label: label, Hint: strings.Join(hint, " "),
		Value: fmt.Sprint(value), Shown: fmt.Sprint(value), Tracked: f.Revision != "",
	}
	if !f.Refused() {
		return in
	}
	if was := f.sent.typed(shownPrefix + name); in.Tracked && f.trouble.stale {
		in.Overtaken = was != in.Shown
	} else if in.Tracked {
		in.Shown = was // it goes with the revision that is kept
	}
	if f.sent.touched(name) || !f.trouble.stale && f.sent.values.Has(name) {
		in.Value = f.sent.typed(name)
	}
	for _, fault := range f.trouble.Fields {
		if fault.Field == name {
			in.Fault = fault.Message
		}
	}
	return in
}

// Ticked reports whether one of several checkboxes of a name was.
func (f form) Ticked(name, value string) bool { return slices.Contains(f.sent.values[name], value) }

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
