package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"time"
)

// timeout outlasts tenantd's own limit on a request, so that its answer arrives.
const timeout = 70 * time.Second

// Client calls one tenantd with one token. It is a plain value, and safe for concurrent use. An answer
// with a status other than 2xx is returned as an *Error. The client retries nothing by itself.
type Client struct {
	// URL is tenantd's origin, such as https://tenantd.example.com:8080.
	URL   string
	Token string
	// Transport is nil for http.DefaultTransport.
	Transport http.RoundTripper

	retryKey, revision string
}

// WithRetryKey returns a client whose creates are safe to repeat: for a day, the same request with the same
// key and token gives the first result again. Take a new key for each object.
func (c Client) WithRetryKey(key string) Client {
	c.retryKey = key
	return c
}

// IfRevision returns a client that updates or deletes an object only while the object has this revision.
// Otherwise it gets the status 412.
func (c Client) IfRevision(revision string) Client {
	c.revision = revision
	return c
}

// Do sends any request, with body as JSON, and decodes the answer into answer. Either may be nil.
func (c Client) Do(ctx context.Context, method, path string, body, answer any) error {
	return c.send(ctx, target{method: method, path: path}, body, answer)
}

// Text returns the page at a path as it is.
func (c Client) Text(ctx context.Context, path string) (string, error) {
	return c.text(ctx, target{method: http.MethodGet, path: path})
}

// Ready returns an error unless /readyz answers with success. A gateway's HTTP address has that route too.
func (c Client) Ready(ctx context.Context) error {
	return c.Do(ctx, http.MethodGet, "/readyz", nil, nil)
}

// target is where one request goes.
type target struct {
	method, path string
	// names are those in the path.
	names []string
}

func (op Operation) at(names ...string) target { return target{op.Method(), op.Path(names...), names} }

// with adds the query: each field of the given structs that has a `query` tag and is not zero.
func (t target) with(structs ...any) target {
	query := url.Values{}
	for _, given := range structs {
		for field, value := range reflect.ValueOf(given).Fields() {
			if value.IsZero() {
				continue
			}
			text := fmt.Sprint(value)
			if moment, ok := value.Interface().(time.Time); ok {
				text = moment.Format(time.RFC3339Nano)
			}
			query.Set(field.Tag.Get("query"), text)
		}
	}
	if len(query) > 0 {
		t.path += "?" + query.Encode()
	}
	return t
}

func call[Answer any](ctx context.Context, c Client, to target, body any) (answer Answer, err error) {
	err = c.send(ctx, to, body, &answer)
	return answer, err
}

func (c Client) send(ctx context.Context, to target, body, answer any) error {
	text, err := c.exchange(ctx, to, body)
	if err != nil || answer == nil {
		return err
	}
	if err := json.Unmarshal(text, answer); err != nil {
		return fmt.Errorf("read the answer to %s %s: %w", to.method, to.path, err)
	}
	return nil
}

func (c Client) text(ctx context.Context, to target) (string, error) {
	text, err := c.exchange(ctx, to, nil)
	return string(text), err
}

func (c Client) exchange(ctx context.Context, to target, body any) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := c.newRequest(ctx, to, body)
	if err != nil {
		return nil, err
	}
	// Following a redirect can turn a DELETE into a GET, which then succeeds.
	client := http.Client{Transport: c.Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return nil, fmt.Errorf("read the answer to %s %s: %w", to.method, to.path, err)
	}
	if response.StatusCode/100 != 2 {
		return nil, newError(to, response.StatusCode, text)
	}
	return text, nil
}

func (c Client) newRequest(ctx context.Context, to target, body any) (*http.Request, error) {
	for _, name := range to.names {
		if err := CheckSegment(name); err != nil {
			return nil, err
		}
	}
	var content bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&content).Encode(body); err != nil {
			return nil, fmt.Errorf("encode %s %s: %w", to.method, to.path, err)
		}
	}
	request, err := http.NewRequestWithContext(ctx, to.method, strings.TrimRight(c.URL, "/")+to.path, &content)
	if err != nil {
		return nil, err
	}
	// A kept connection goes stale when tenantd restarts, and a write that then fails on it cannot safely be sent again.
	request.Close = true
	request.Header.Set("Content-Type", "application/json")
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	if c.retryKey != "" {
		request.Header.Set("Idempotency-Key", c.retryKey)
	}
	if c.revision != "" {
		request.Header.Set("If-Match", `"`+c.revision+`"`)
	}
	return request, nil
}

// CheckSegment refuses a name that is empty or has only dots. A proxy that tidies a path with such a name
// would send the request to another route.
func CheckSegment(name string) error {
	if strings.Trim(name, ".") == "" {
		return fmt.Errorf("%q is not a name", name)
	}
	return nil
}
