package web_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/oauth2-proxy/mockoidc"
	"golang.org/x/net/html"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

// user is a browser that runs no scripts.
type user struct {
	*platform
	client *http.Client
	header http.Header
}

func (p *platform) visitor() *user {
	jar, err := cookiejar.New(nil)
	devtest.Check(p.t, err)
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &user{p, &http.Client{Jar: jar, CheckRedirect: stay, Timeout: 2 * time.Minute}, http.Header{}}
}

func (p *platform) holder(token string) *user {
	p.t.Helper()
	u := p.visitor()
	u.get("/sign-in").submit("/sign-in", "token", token).follow().says(http.StatusOK, "Sign out")
	return u
}

func (p *platform) person(who mockoidc.MockUser) *user {
	p.t.Helper()
	u := p.visitor()
	p.provider.QueueUser(&who)
	u.get("/sign-in/provider").follow().says(http.StatusOK, "Sign out")
	return u
}

// page is an answer.
type page struct {
	*user
	status  int
	headers http.Header
	body    string
	root    *html.Node
}

func (u *user) send(method, target, body string) page {
	u.t.Helper()
	if strings.HasPrefix(target, "/") {
		target = u.url + target
	}
	request, err := http.NewRequestWithContext(u.t.Context(), method, target, strings.NewReader(body))
	devtest.Check(u.t, err)
	request.Header = u.header.Clone()
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := u.client.Do(request)
	devtest.Check(u.t, err)
	text, err := io.ReadAll(response.Body)
	devtest.Check(u.t, errors.Join(err, response.Body.Close()))
	root, err := html.Parse(bytes.NewReader(text))
	devtest.Check(u.t, err)
	return page{u, response.StatusCode, response.Header, string(text), root}
}

func (u *user) get(path string) page {
	u.t.Helper()
	return u.send(http.MethodGet, path, "")
}

func (p page) follow() page {
	p.t.Helper()
	for p.status/100 == 3 {
		p = p.get(p.headers.Get("Location"))
	}
	return p
}

func (p page) text() string {
	var text strings.Builder
	for node := range p.root.Descendants() {
		if node.Type == html.TextNode {
			text.WriteString(node.Data)
		}
	}
	return strings.Join(strings.Fields(text.String()), " ")
}

func (p page) says(status int, parts ...string) page {
	p.t.Helper()
	if p.status != status {
		p.t.Fatalf("got status %d, want %d: %.1000s", p.status, status, p.text())
	}
	devtest.Check(p.t, has(p.text(), parts...))
	return p
}

func attribute(node *html.Node, name string) (value string, found bool) {
	for _, a := range node.Attr {
		if a.Key == name {
			return a.Val, true
		}
	}
	return "", false
}

// form returns where the first form whose action ends so is sent, and what it would send.
func (p page) form(end string) (string, url.Values) {
	p.t.Helper()
	for node := range p.root.Descendants() {
		action, overrides := attribute(node, "formaction")
		if overrides {
			for node.Data != "form" {
				node = node.Parent
			}
		} else {
			action, _ = attribute(node, "action")
		}
		method, _ := attribute(node, "method")
		if path, _, _ := strings.Cut(action, "?"); method == "post" && strings.HasSuffix(path, end) {
			return action, inputs(node)
		}
	}
	p.t.Fatalf("no form is sent to %s: %.1000s", end, p.text())
	return "", nil
}

func inputs(form *html.Node) url.Values {
	values := url.Values{}
	for node := range form.Descendants() {
		name, _ := attribute(node, "name")
		value, _ := attribute(node, "value")
		kind, _ := attribute(node, "type")
		_, checked := attribute(node, "checked")
		if _, selected := attribute(node, "selected"); node.Data == "option" {
			if name, _ = attribute(node.Parent, "name"); selected || !values.Has(name) {
				values.Set(name, value)
			}
		} else if node.Data == "input" && (checked || kind != "checkbox" && kind != "radio") {
			values.Add(name, value)
		}
	}
	return values
}

// submit sends a form, with some of its inputs, given as a name and a value, typed in.
func (p page) submit(end string, typed ...string) page {
	p.t.Helper()
	action, values := p.filled(end, typed...)
	return p.send(http.MethodPost, action, values.Encode())
}

// filled is form, with some inputs typed in.
func (p page) filled(end string, typed ...string) (string, url.Values) {
	p.t.Helper()
	action, values := p.form(end)
	for pair := range slices.Chunk(typed, 2) {
		if !strings.Contains(p.body, `name="`+pair[0]+`"`) {
			p.t.Fatalf("the page has no input %s", pair[0])
		}
		values.Set(pair[0], pair[1])
	}
	return action, values
}

// confirm answers the question about a form.
func (p page) confirm(end string, typed ...string) page {
	p.t.Helper()
	return p.says(http.StatusOK, "?", "Go back").submit(end, typed...)
}

func (p page) holds(end, name, want string) page {
	p.t.Helper()
	_, values := p.form(end)
	devtest.Equal(p.t, name, values[name][len(values[name])-1], want)
	return p
}

// shown returns the text of the element with an id.
func (p page) shown(id string) string {
	p.t.Helper()
	for node := range p.root.Descendants() {
		if value, _ := attribute(node, "id"); value == id {
			return page{root: node}.text()
		}
	}
	p.t.Fatalf("there is no #%s: %.1000s", id, p.text())
	return ""
}
