package web

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/commit"
	"example.com/leasehold/tenantd/service/present"
)

const (
	// maxFormBytes holds the largest rebalance plan.
	maxFormBytes   = 2 << 20
	requestTimeout = time.Minute
	pageSize       = 50
)

// visit is one HTTP request to the console, with its caller and its form.
type visit struct {
	*console
	ctx context.Context
	w   http.ResponseWriter
	r   *http.Request
	// caller is zero until somebody is known to be signed in.
	caller access.Caller
	// self is the path of the page that is shown, or that an action goes back to.
	self string
	// originalQuery is the query as it was sent. It is kept when withQueryFallback shows the page without it.
	originalQuery url.Values
	form          *submission
}

// handler answers a visit.
type handler func(*visit) (reply, error)

func (v *visit) name() string { return v.r.PathValue("name") }

func (v *visit) id() string { return v.r.PathValue("id") }

func (v *visit) query(name string) string { return v.r.URL.Query().Get(name) }

func (v *visit) paging() api.PageRequest {
	return api.PageRequest{Cursor: v.query("cursor"), Limit: pageSize}
}

// wholeList returns the page request for every item of a list.
func wholeList() api.PageRequest { return api.PageRequest{Limit: present.WholeList} }

// isRefresh reports whether the request comes from a page's script, which fetches the page again to update its figures.
func (v *visit) isRefresh() bool { return v.r.Header.Get("HX-Request") != "" }

func (c *console) serve(handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
		v := &visit{console: c, ctx: ctx, w: w, r: r, self: r.URL.EscapedPath(), originalQuery: r.URL.Query(), form: &submission{}}
		answer, err := handle(v)
		if err != nil {
			answer = v.errorPage(err)
		}
		answer.send(v)
	}
}

// errorPage returns the page for an error. A form that succeeded may redirect to a page that is gone, as when the form is
// repeated late or its sender has left the team. Its notice is then shown on the home page.
func (v *visit) errorPage(err error) reply {
	failure := v.pageError(err)
	if notice := v.notice(); notice != "" && refusedAs(err, refusal.NotFound) && v.r.Method == http.MethodGet && v.self != "/" {
		return redirect{"/", notice + " Its page is no longer there."}
	}
	return htmlPage{template: "error", title: http.StatusText(failure.Status), failure: failure}
}

// page adds a GET route, which changes nothing. Only callers who may use op can see it.
func (c *console) page(pattern string, op api.Operation, show handler) {
	op.Action = "" // Being refused the page of a form is not an attempt at its change, so it is not audited.
	c.pages[pattern] = show
	c.router.Get(pattern, c.serve(c.authorized(op, withQueryFallback(show))))
}

// withQueryFallback handles a page whose query is refused, such as an invalid search. It shows the page as it is without
// the query, with the error, and with what was typed still in the inputs.
func withQueryFallback(show handler) handler {
	return func(v *visit) (reply, error) {
		answer, err := show(v)
		var cause *pageError
		if page, ok := answer.(htmlPage); ok && err == nil && page.template == tenantErrorTemplate {
			cause = page.failure
		} else if refusedAs(err, refusal.Invalid) || refusedAs(err, refusal.NotFound) {
			cause = v.pageError(err)
		}
		if cause == nil || cause.Status >= http.StatusInternalServerError || len(v.originalQuery) == 0 {
			return answer, err
		}
		plain := *v
		plain.r = v.r.Clone(v.ctx)
		plain.r.URL.RawQuery = ""
		again, errAgain := show(&plain)
		if page, ok := again.(htmlPage); ok && errAgain == nil && page.failure == nil {
			v.r, page.failure = plain.r, cause
			return page, nil
		}
		return answer, err
	}
}

// action adds the POST route of a form that carries out op. back is the pattern of the page that has the form. If the form
// is refused, that page is shown again with the error and with what was typed. If the form is sent twice, it is carried
// out once.
func (c *console) action(pattern string, op api.Operation, back string, act handler) {
	guard := func(act handler) handler {
		audited := func(v *visit) (reply, error) {
			answer, err := act(v)
			c.service.Access.AuditRefusal(v.ctx, err)
			return answer, err
		}
		// The page may be added after its action.
		return c.authorized(op, reshowOnError(audited, func(v *visit) (reply, error) { return c.pages[back](v) }))
	}
	c.router.Post(pattern, c.serve(withForm(func(v *visit) (reply, error) {
		v.self = strings.NewReplacer("{name}", url.PathEscape(v.name()), "{id}", url.PathEscape(v.id())).Replace(back)
		return v.runOnce(act, guard)
	})))
}

// authorized runs next only for a caller who is signed in and may use op. It sends a caller who is not signed in to the
// sign-in page.
func (c *console) authorized(op api.Operation, next handler) handler {
	return func(v *visit) (reply, error) {
		if err := v.resumeSession(); refusedAs(err, refusal.Unauthenticated) {
			return v.toSignIn(), nil
		} else if err != nil {
			return nil, err
		}
		ctx, err := c.service.Access.Authorize(v.ctx, v.caller, op, cmp.Or(v.name(), v.id()))
		if refusedAs(err, refusal.Unauthenticated) {
			return v.toSignIn(), nil
		} else if err != nil {
			return nil, err
		}
		v.ctx = ctx
		return next(v)
	}
}

// optionalSignIn is for a page that anybody may see, and that has more links for a caller who is signed in.
func (c *console) optionalSignIn(next handler) handler {
	return func(v *visit) (reply, error) {
		_ = v.resumeSession() // The page works without a caller.
		return next(v)
	}
}

// reshowOnError runs act, and shows the form's page again if act is refused or the user chose Go back at the confirmation.
func reshowOnError(act, back handler) handler {
	return func(v *visit) (reply, error) {
		if v.form.goesBack() {
			if from := v.form.text(fromField); from != "" {
				return redirect{to: localPath(from)}, nil
			}
			return back(v)
		}
		answer, err := act(v)
		if err == nil {
			return answer, nil
		}
		again, errBack := back(v)
		page, ok := again.(htmlPage)
		if errBack != nil || !ok {
			return nil, err
		}
		page.failure = v.pageError(err)
		return page, nil
	}
}

// retry returns the idempotency key that makes a create safe against its form being sent twice.
func (v *visit) retry() commit.Retry {
	if v.form.text(retryField) == "" {
		return commit.Retry{}
	}
	return commit.Retry{Key: v.formKey(), Request: v.formKey()}
}

// revisions returns the revision that the form was shown with, so that the change is refused if the object has changed
// since.
func (v *visit) revisions() commit.Revisions {
	if revision := v.form.text(revisionField); revision != "" {
		return commit.Revisions{revision}
	}
	return nil
}

// create calls an operation with a request that was read from the form, unless reading the form found errors.
func create[In, Out any](v *visit, operation func(context.Context, In, commit.Retry) (Out, error), request In) (none Out, _ error) {
	if err := v.form.err(); err != nil {
		return none, err
	}
	return operation(v.ctx, request, v.retry())
}

// createIn is like create, for a part of the team or the tenant that the route names.
func createIn[In, Out any](v *visit, operation func(context.Context, string, In, commit.Retry) (Out, error), request In) (none Out, _ error) {
	if err := v.form.err(); err != nil {
		return none, err
	}
	return operation(v.ctx, v.name(), request, v.retry())
}

// update calls an operation that changes the object that the route names, unless reading the form found errors.
func update[In, Out any](v *visit, operation func(context.Context, string, In, commit.Revisions) (Out, error), patch In) (none Out, _ error) {
	if err := v.form.err(); err != nil {
		return none, err
	}
	return operation(v.ctx, cmp.Or(v.name(), v.id()), patch, v.revisions())
}

func refusedAs(err error, reason refusal.Reason) bool {
	refused, ok := errors.AsType[*refusal.Error](err)
	return ok && refused.Reason == reason
}
