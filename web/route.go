package web

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"example.com/leasehold/tenantd/service"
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
	caller service.Caller
	// self is the path of the page that is shown, or that an action goes back to.
	self string
	// asked is the query as it came, also where the page is shown without it.
	asked url.Values
	form  *submission
}

// handler answers a visit.
type handler func(*visit) (reply, error)

func (v *visit) name() string             { return v.r.PathValue("name") }
func (v *visit) id() string               { return v.r.PathValue("id") }
func (v *visit) query(name string) string { return v.r.URL.Query().Get(name) }

func (v *visit) paging() service.PageRequest {
	return service.PageRequest{Cursor: v.query("cursor"), Limit: pageSize}
}

// all asks for the whole of a list.
func all() service.PageRequest { return service.PageRequest{Limit: service.WholeList} }

// polled reports whether a page asks for itself again, to keep fresh.
func (v *visit) polled() bool { return v.r.Header.Get("HX-Request") != "" }

func (c *console) serve(handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
		v := &visit{console: c, ctx: ctx, w: w, r: r, self: r.URL.EscapedPath(), asked: r.URL.Query(), form: &submission{}}
		answer, err := handle(v)
		if err != nil {
			answer = v.failure(err)
		}
		answer.send(v)
	}
}

// failure is the page for an error. A form that succeeded may lead to a page that is gone, as when
// it is repeated late or its sender has left the team. Its notice is then shown on the first page.
func (v *visit) failure(err error) reply {
	trouble := v.trouble(err)
	if notice := v.notice(); notice != "" && refusedAs(err, service.NotFound) && v.r.Method == http.MethodGet && v.self != "/" {
		return redirect{"/", notice + " Its page is no longer there."}
	}
	return screen{template: "error", title: http.StatusText(trouble.Status), trouble: trouble}
}

// page adds a route that changes nothing.
func (c *console) page(pattern string, needs service.Permission, show handler) {
	c.pages[pattern] = show
	c.router.Get(pattern, c.serve(c.holding(needs, filtered(show))))
}

// filtered shows a page whose query is refused, such as a search, as it is without one. It has the
// cause, and its inputs hold what was typed.
func filtered(show handler) handler {
	return func(v *visit) (reply, error) {
		answer, err := show(v)
		var cause *trouble
		if page, ok := answer.(screen); ok && err == nil && page.template == "tenant-error" {
			cause = page.trouble
		} else if refusedAs(err, service.Invalid) || refusedAs(err, service.NotFound) {
			cause = v.trouble(err)
		}
		if cause == nil || cause.Status >= http.StatusInternalServerError || len(v.asked) == 0 {
			return answer, err
		}
		plain := *v
		plain.r = v.r.Clone(v.ctx)
		plain.r.URL.RawQuery = ""
		again, errAgain := show(&plain)
		if page, ok := again.(screen); ok && errAgain == nil && page.trouble == nil {
			v.r, page.trouble = plain.r, cause
			return page, nil
		}
		return answer, err
	}
}

// action adds the route of a form on the page back. If the form is refused, that page is shown
// again with the cause, and with what was typed. If it is sent again, it is not carried out again.
func (c *console) action(pattern string, needs service.Permission, back string, act handler) {
	guard := func(act handler) handler {
		audited := func(v *visit) (reply, error) {
			answer, err := act(v)
			c.service.AuditRefusal(v.ctx, err)
			return answer, err
		}
		// The page may be added after its action.
		return c.holding(needs, submitted(audited, func(v *visit) (reply, error) { return c.pages[back](v) }))
	}
	c.router.Post(pattern, c.serve(posted(func(v *visit) (reply, error) {
		v.self = strings.NewReplacer("{name}", url.PathEscape(v.name()), "{id}", url.PathEscape(v.id())).Replace(back)
		v.ctx = service.Attempting(v.ctx, auditedAs(pattern))
		return v.once(act, guard)
	})))
}

// holding lets through those who are signed in and have a permission.
func (c *console) holding(needs service.Permission, next handler) handler {
	return func(v *visit) (reply, error) {
		if err := v.resume(); refusedAs(err, service.Unauthenticated) {
			return v.toSignIn(), nil
		} else if err != nil {
			return nil, err
		}
		ctx, err := c.service.Authorize(v.ctx, v.caller, needs, cmp.Or(v.name(), v.id()))
		if refusedAs(err, service.Unauthenticated) {
			return v.toSignIn(), nil
		} else if err != nil {
			return nil, err
		}
		v.ctx = ctx
		return next(v)
	}
}

// anybody is for a page that needs no sign-in, and only has more links with one.
func (c *console) anybody(next handler) handler {
	return func(v *visit) (reply, error) {
		_ = v.resume() // the page does without
		return next(v)
	}
}

// submitted answers a form that is refused, or whose question gets Go back, with the page that it is on.
func submitted(act, back handler) handler {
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
		page, ok := again.(screen)
		if errBack != nil || !ok {
			return nil, err
		}
		page.trouble = v.trouble(err)
		return page, nil
	}
}

// safely returns the context for a change. Sending the same form twice then creates
// nothing twice, and a form that somebody else's change has outdated is refused.
func (v *visit) safely() (context.Context, error) {
	if err := v.form.err(); err != nil {
		return nil, err
	}
	ctx := v.asShown()
	if v.form.text(retryField) == "" {
		return ctx, nil
	}
	return service.Retryable(ctx, v.identity(), v.identity())
}

// create calls an operation safely, with a request that has been read from the form.
func create[In, Out any](v *visit, operation func(context.Context, In) (Out, error), request In) (result Out, err error) {
	ctx, err := v.safely()
	if err != nil {
		return result, err
	}
	return operation(ctx, request)
}

// change is create for an operation on the object that the route names.
func change[In, Out any](v *visit, operation func(context.Context, string, In) (Out, error), request In) (Out, error) {
	return create(v, func(ctx context.Context, request In) (Out, error) {
		return operation(ctx, cmp.Or(v.name(), v.id()), request)
	}, request)
}

// changePart is create for an operation on a part of that object.
func changePart[In, Out any](v *visit, operation func(context.Context, string, string, In) (Out, error), request In) (Out, error) {
	return create(v, func(ctx context.Context, request In) (Out, error) { return operation(ctx, v.name(), v.id(), request) }, request)
}

func refusedAs(err error, reason service.Reason) bool {
	refusal, ok := errors.AsType[*service.Error](err)
	return ok && refusal.Reason == reason
}

// asShown returns a context in which an object is changed only if it is as the form showed it.
func (v *visit) asShown() context.Context {
	if revision := v.form.text(revisionField); revision != "" {
		return service.IfRevision(v.ctx, revision)
	}
	return v.ctx
}
