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

// visit is one request.
type visit struct {
	*console
	ctx context.Context
	w   http.ResponseWriter
	r   *http.Request
	// caller is zero until somebody is known to be signed in.
	caller access.Caller
	// self is the path of the page that is shown, or that an action goes back to.
	self string
	// asked is the query as it came, also where the page is shown without it.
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

// all asks for the whole of a list.
func wholeList() api.PageRequest { return api.PageRequest{Limit: present.WholeList} }

// isRefresh reports whether a page asks for itself again, to keep fresh.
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

// failure is the page for an error. A form that succeeded may lead to a page that is gone, as when
// it is repeated late or its sender has left the team. Its notice is then shown on the first page.
func (v *visit) errorPage(err error) reply {
	failure := v.pageError(err)
	if notice := v.notice(); notice != "" && refusedAs(err, refusal.NotFound) && v.r.Method == http.MethodGet && v.self != "/" {
		return redirect{"/", notice + " Its page is no longer there."}
	}
	return htmlPage{template: "error", title: http.StatusText(failure.Status), failure: failure}
}

// page adds a route that changes nothing. It is for those who may use op.
func (c *console) page(pattern string, op api.Operation, show handler) {
	c.pages[pattern] = show
	c.router.Get(pattern, c.serve(c.authorized(op, withQueryFallback(show))))
}

// withQueryFallback shows a page whose query is refused, such as a search, as it is without one. It has the
// cause, and its inputs hold what was typed.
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

// action adds the route of a form that carries out op, and that is on the page back. If the form is refused, that page is shown
// again with the cause, and with what was typed. If it is sent again, it is not carried out again.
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

// authorized lets through those who are signed in and may use an operation.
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

// optionalSignIn is for a page that needs no sign-in, and only has more links with one.
func (c *console) optionalSignIn(next handler) handler {
	return func(v *visit) (reply, error) {
		_ = v.resumeSession() // the page does without
		return next(v)
	}
}

// reshowOnError answers a form that is refused, or whose question gets Go back, with the page that it is on.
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

// retry makes a create safe against its form being sent twice.
func (v *visit) retry() commit.Retry {
	if v.form.text(retryField) == "" {
		return commit.Retry{}
	}
	return commit.Retry{Key: v.formKey(), Request: v.formKey()}
}

// revisions lets an object be changed only if it is still as the form showed it.
func (v *visit) revisions() commit.Revisions {
	if revision := v.form.text(revisionField); revision != "" {
		return commit.Revisions{revision}
	}
	return nil
}

// create calls an operation with a request that has been read from the form, unless the form has faults.
func create[In, Out any](v *visit, operation func(context.Context, In, commit.Retry) (Out, error), request In) (none Out, _ error) {
	if err := v.form.err(); err != nil {
		return none, err
	}
	return operation(v.ctx, request, v.retry())
}

// createIn is create for a part of the team or the tenant that the route names.
func createIn[In, Out any](v *visit, operation func(context.Context, string, In, commit.Retry) (Out, error), request In) (none Out, _ error) {
	if err := v.form.err(); err != nil {
		return none, err
	}
	return operation(v.ctx, v.name(), request, v.retry())
}

// update changes the object that the route names, unless the form has faults.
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
