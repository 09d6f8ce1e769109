package web

import (
	"context"
	"maps"
	"strings"

	"example.com/leasehold/tenantd/service/commit"
)

const repeatNotice = "The form was sent again, which changed nothing more."

// success is what a form led to, as it is kept for the form's repeats.
type success struct{ To, Notice string }

// identity is the same for all copies of one form, before and after its question.
// Each time that a page is shown, its forms get new values of retryField.
func (v *visit) identity() string {
	values := maps.Clone(v.form.values)
	values.Del(confirmField)
	return v.r.URL.Path + "?" + values.Encode()
}

// once takes an action, unless a copy of its form has succeeded. It then leads where that one did.
// This comes before the guard, which would not find an object that the first copy deleted.
//
// Only a redirect is kept. A page with a new secret is made afresh from its create's own receipt,
// so that it can tell whether the secret still works.
func (v *visit) once(act handler, guard func(handler) handler) (answer reply, err error) {
	if v.form.text(retryField) == "" || v.form.goesBack() {
		return guard(act)(v)
	}
	_ = v.resume() // the guard deals with whoever is not signed in
	earlier, errSubmit := commit.Submit(v.ctx, v.service.Writer, v.caller, v.identity(), func(ctx context.Context) *success {
		v.ctx = ctx
		answer, err = guard(act)(v)
		if next, ok := answer.(redirect); ok && err == nil {
			return &success{next.to, next.notice}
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
