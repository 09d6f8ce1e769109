package web

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

const (
	noticeCookie   = "leasehold_notice"
	noticeLifetime = time.Minute
)

// reply is a handler's answer.
type reply interface{ send(*visit) }

// htmlPage is a page, with the data that its template takes.
type htmlPage struct {
	template, title string
	data            any
	failure         *pageError
}

func show(template, title string, data any) htmlPage {
	return htmlPage{template: template, title: title, data: data}
}

func (s htmlPage) send(v *visit) {
	page := view{Caller: v.caller, Title: s.title, Self: v.self, Query: v.originalQuery, Error: s.failure, Data: s.data, visit: v}
	page.Notice = v.notice()
	if page.Notice != "" {
		v.clearCookie(noticeCookie)
	}
	if s.failure != nil {
		// The banner is at the top of the page, but leaves out the errors that inputs below it show. So the content is rendered
		// once beforehand, to find out which those are.
		_ = v.templates[s.template].ExecuteTemplate(io.Discard, "content", page) // Any error comes again below.
	}
	var text bytes.Buffer
	if err := v.templates[s.template].ExecuteTemplate(&text, "layout", page); err != nil {
		http.Error(v.w, v.pageError(err).Message, http.StatusInternalServerError)
		return
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	if s.failure != nil {
		v.w.WriteHeader(s.failure.Status)
	}
	_, _ = v.w.Write(bytes.ToValidUTF8(text.Bytes(), []byte("\ufffd"))) // fails only if the client has gone
}

// redirect sends the browser on, with a notice for the page that it arrives at.
type redirect struct{ to, notice string }

// notice returns the notice of the redirect that led here. A refresh gets none, so that the notice is left for the page
// that it is meant for.
func (v *visit) notice() (text string) {
	if !v.isRefresh() {
		text, _ = url.QueryUnescape(v.cookie(noticeCookie)) // A malformed cookie gives no notice.
	}
	return text
}

// done returns a redirect to the action's page, with a notice.
func (v *visit) done(format string, args ...any) redirect {
	return redirect{v.self, fmt.Sprintf(format, args...)}
}

func (r redirect) send(v *visit) {
	if r.notice != "" {
		v.setCookie(noticeCookie, url.QueryEscape(r.notice), noticeLifetime)
	}
	if v.isRefresh() {
		v.w.Header().Set("HX-Redirect", r.to)
		return
	}
	http.Redirect(v.w, v.r, r.to, http.StatusSeeOther)
}

// file is content that is not a page. With a name, browsers save it.
type file struct {
	kind, name string
	content    []byte
}

func (f file) send(v *visit) {
	v.w.Header().Set("Content-Type", f.kind)
	if f.name != "" {
		v.w.Header().Set("Content-Disposition", "attachment; filename="+f.name)
	}
	_, _ = v.w.Write(f.content) // fails only if the client has gone
}
