package web

import (
	"context"
	"maps"
	"strings"

	"example.com/leasehold/tenantd/service/commit"
)

const repeatNotice = "The form was sent again, which changed nothing more."

// formResult is the redirect with which a form succeeded. It is stored, so that a repeat of the form can get the same one.
type formResult struct{ To, Notice string }

// formKey identifies a form. It is the same for all copies of the form, before and after the confirmation. It differs each
// time that a page is shown, since the page's forms then get new values of retryField.
func (v *visit) formKey() string {
	values := maps.Clone(v.form.values)
	values.Del(confirmField)
	return v.r.URL.Path + "?" + values.Encode()
}

// runOnce runs an action, unless a copy of its form has succeeded. It then redirects to where that copy did. It looks for
// the copy before guard authorizes the request, because guard would not find an object that the first copy deleted.
//
// Only a redirect is stored. A page with a new secret is built again from the receipt of its create, so that it can say
// whether the secret still works.
func (v *visit) runOnce(act handler, guard func(handler) handler) (answer reply, err error) {
	if v.form.text(retryField) == "" || v.form.goesBack() {
		return guard(act)(v)
	}
	_ = v.resumeSession() // guard handles a caller who is not signed in.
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
