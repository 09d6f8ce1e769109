package web

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/service"
)

const (
	noticeCookie   = "leasehold_notice"
	noticeLifetime = time.Minute
)

// reply is a handler's answer.
type reply interface{ send(*visit) }

// screen is a page, with the data that its template takes.
type screen struct {
	template, title string
	data            any
	trouble         *trouble
}

func show(template, title string, data any) screen {
	return screen{template: template, title: title, data: data}
}

func (s screen) send(v *visit) {
	page := view{Caller: v.caller, Title: s.title, Self: v.self, Query: v.r.URL.Query(), Trouble: s.trouble, Data: s.data, visit: v}
	if notice := v.cookie(noticeCookie); notice != "" && !v.polled() {
		page.Notice, _ = url.QueryUnescape(notice) // one that is not ours is left out
		v.clearCookie(noticeCookie)
	}
	var text bytes.Buffer
	if err := v.templates[s.template].ExecuteTemplate(&text, "layout", page); err != nil {
		http.Error(v.w, v.trouble(err).Message, http.StatusInternalServerError)
		return
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	if s.trouble != nil {
		v.w.WriteHeader(s.trouble.Status)
	}
	_, _ = v.w.Write(bytes.ToValidUTF8(text.Bytes(), []byte("\ufffd"))) // fails only if the client has gone
}

// redirect sends the browser on, with a notice for the page that it arrives at.
type redirect struct{ to, notice string }

// done goes back to the action's page.
func (v *visit) done(format string, args ...any) redirect {
	return redirect{v.self, fmt.Sprintf(format, args...)}
}

func (r redirect) send(v *visit) {
	if r.notice != "" {
		v.setCookie(noticeCookie, url.QueryEscape(r.notice), noticeLifetime)
	}
	if v.polled() {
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

// trouble is an error, as a page shows it.
type trouble struct {
	Status     int
	Message    string
	Fields     []service.FieldError
	OverBudget bool
	stale      bool
}

func (v *visit) trouble(err error) *trouble {
	problem := api.Problem(v.Log, "console "+v.r.Pattern, err)
	t := &trouble{Status: problem.Status, Message: problem.Detail, OverBudget: refusedAs(err, service.OverBudget), stale: refusedAs(err, service.Stale)}
	if refusal, ok := errors.AsType[*service.Error](err); ok {
		t.Fields = refusal.Fields
	}
	if t.stale {
		t.Message = "somebody else changed this after you opened it; their changes are marked below, so check them and save again"
	}
	return t
}

// Lines says what is wrong, once for each field at fault.
func (t *trouble) Lines() (lines []string) {
	for _, f := range t.Fields {
		if f.Message != t.Message {
			label := f.Field[strings.LastIndex(f.Field, ".")+1:]
			lines = append(lines, strings.ReplaceAll(label, "_", " ")+": "+f.Message)
		}
	}
	if len(lines) == 0 || !strings.HasPrefix(t.Message, "invalid") {
		lines = append([]string{t.Message}, lines...)
	}
	return lines
}

// question asks before a step that cannot be undone.
type question struct {
	Title, Consequence, Button string
	// Word, unless empty, has to be typed.
	Word string
}

// confirmed takes a step only once the question has been answered.
func confirmed(ask func(*visit) question, step handler) handler {
	return func(v *visit) (reply, error) {
		q := ask(v)
		answer, asked := v.form.values[confirmField]
		if v.form.text(confirmField) == cmp.Or(q.Word, "yes") {
			return step(v)
		}
		v.form.values.Del(confirmField)
		page := show("confirm", q.Title, struct {
			question
			Action string
			Values url.Values
		}{q, v.r.URL.EscapedPath(), v.form.values})
		if asked {
			page.trouble = v.trouble(&service.Error{Message: fmt.Sprintf("you typed %.80q, not %q, so nothing was done", answer[0], q.Word)})
		}
		return page, nil
	}
}

// asking is a question that is the same whatever it is about.
func asking(title, consequence, button string) func(*visit) question {
	return func(*visit) question { return question{Title: title, Consequence: consequence, Button: button} }
}
