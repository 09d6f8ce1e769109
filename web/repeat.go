package web

import (
	"context"
	"maps"
	"strings"

	"example.com/leasehold/tenantd/service/commit"
)

const repeatNotice = "The form was sent again, which changed nothing more."

// formResult is what a form led to, as it is kept for the form's repeats.
type formResult struct{ To, Notice string }

// formKey is the same for all copies of one form, before and after its question.
// Each time that a page is shown, its forms get new values of retryField.
func (v *visit) formKey() string {
	values := maps.Clone(v.form.values)
	values.Del(confirmField)
	return v.r.URL.Path + "?" + values.Encode()
}

// runOnce takes an action, unless a copy of its form has succeeded. It then leads where that one did.
// This comes before the guard, which would not find an object that the first copy deleted.
//
// Only a redirect is kept. A page with a new secret is made afresh from its create's own receipt,
// so that it can tell whether the secret still works.
func (v *visit) runOnce(act handler, guard func(handler) handler) (answer reply, err error) {
	if v.form.text(retryField) == "" || v.form.goesBack() {
		return guard(act)(v)
	}
	_ = v.resumeSession() // the guard deals with whoever is not signed in
	earlier, errSubmit := commit.Submit(v.ctx, v.service.Writer, v.caller, v.formKey(), func(ctx context.Context) *formResult {
		v.ctx = ctx
		answer, err = guard(act)(v)
		if next, ok := answer.(redirect); ok && err == nil {
			return &formResult{next.to, next.notice}
		}
		return nil
	})
	switch {
	case errSubmit != nil:
		return guard(func(*visit) (reply, error) { return nil, errSubmit })(v)
	case earlier != nil:
		return redirect{earlier.To, strings.TrimSpace(earlier.Notice + " " + repeatNotice)}, nil
	}
	return answer, err
}
