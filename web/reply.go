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
	if page.Notice = v.notice(); page.Notice != "" {
		v.clearCookie(noticeCookie)
	}
	if s.failure != nil {
		// The banner comes first, and depends on which faults the inputs below it show.
		_ = v.templates[s.template].ExecuteTemplate(io.Discard, "content", page) // an error comes again below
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

// notice returns that of the redirect which led here. A poll leaves it for the page that it is meant for.
func (v *visit) notice() (text string) {
	if !v.isRefresh() {
		text, _ = url.QueryUnescape(v.cookie(noticeCookie)) // one that is not ours is left out
	}
	return text
}

// done goes back to the action's page.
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
	if v.w.Header().Set("Content-Type", f.kind); f.name != "" {
		v.w.Header().Set("Content-Disposition", "attachment; filename="+f.name)
	}
	_, _ = v.w.Write(f.content) // fails only if the client has gone
}
