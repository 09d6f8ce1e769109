package web

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/rest"
)

// pageError is an error as a page shows it. Each field's error is shown once: at the field's input if the page has one,
// and otherwise in the banner.
type pageError struct {
	Status int
	// Message is empty if the fields' errors say it all.
	Message     string
	OverBudget  bool
	stale       bool
	fieldErrors []fieldError
}

// fieldError is what is wrong with one field.
type fieldError struct {
	field, text string
	// whole is true if the text makes sense without the field's name.
	whole bool
	// inputID and label identify the input that shows the error, if the page has one.
	inputID, label string
}

func (v *visit) pageError(err error) *pageError {
	problem := rest.Problem(v.Log, "console "+v.r.Pattern, err)
	t := &pageError{
		Status: problem.Status, Message: reword(problem.Detail), OverBudget: refusedAs(err, refusal.OverBudget), stale: refusedAs(err, refusal.Stale),
	}
	if t.stale {
		t.Message = "somebody else changed this after you opened it; check it as it is now, and try again"
	}
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		for _, f := range refused.Fields {
			field, _, _ := strings.Cut(f.Field, "[") // One input holds a whole list.
			next := fieldError{field: field, text: reword(f.Message), whole: strings.Contains(refused.Message, f.Message)}
			if !slices.Contains(t.fieldErrors, next) {
				t.Message, t.fieldErrors = "", append(t.fieldErrors, next)
			}
		}
	}
	return t
}

// of reports whether an input is for the error's field, or for a part of that field.
func (f fieldError) of(in input) bool {
	return (f.inputID == "" || f.inputID == in.ID) && (in.Name == f.field || strings.HasPrefix(in.Name, f.field+"."))
}

// predicate matches an error's text that leaves out its subject.
var predicate = regexp.MustCompile(`^(must|is|cannot) `)

// take returns the errors of an input, and marks them as shown, so that the banner leaves them out.
func (t *pageError) take(in input) (texts []string) {
	for i, f := range t.fieldErrors {
		if f.of(in) {
			t.fieldErrors[i].inputID, t.fieldErrors[i].label = in.ID, in.Label
			if !f.whole && predicate.MatchString(f.text) {
				f.text = "it " + f.text
			}
			texts = append(texts, f.text)
		}
	}
	return texts
}

// Lines returns the sentences of the banner.
func (t *pageError) Lines() (lines []string) {
	if t.Message != "" {
		lines = append(lines, t.Message)
	}
	var marked []string
	for _, f := range t.fieldErrors {
		switch {
		case f.inputID == "" && f.whole:
			lines = append(lines, f.text)
		case f.inputID == "":
			lines = append(lines, labelOf(f.field)+": "+f.text)
		case !slices.Contains(marked, quoteLabel(f.label)):
			marked = append(marked, quoteLabel(f.label))
		}
	}
	if len(marked) > 0 {
		lines = append(lines, "check "+strings.Join(marked, ", ")+" below")
	}
	return lines
}
