// Package rest calls tenantd's REST API. The CLI sends the server's own types
// through Client.Do. The objects here are for the local stack and the tests:
// they spell the routes and fields out, as an outside script would, so that a
// change to them breaks a test.
package rest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// timeout outlasts tenantd's own limit on a request, so that its answer arrives.
const timeout = 70 * time.Second

// Client calls one tenantd with one token.
type Client struct {
	URL   string
	Token string
	// RetryKey and Revision, unless empty, are sent as Idempotency-Key and If-Match.
	RetryKey, Revision string
	// Transport is nil for the usual one.
	Transport http.RoundTripper
}

// Error is an answer with a status other than 2xx.
type Error struct {
	Request string
	Status  int
	Body    string
}

func (e *Error) Error() string { return fmt.Sprintf("%s: status %d: %s", e.Request, e.Status, e.Body) }

// Status returns the HTTP status of an *Error, and 0 for any other error.
func Status(err error) int {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Status
	}
	return 0
}

// Do sends body as JSON and decodes the answer into answer. Either may be nil.
func (c Client) Do(ctx context.Context, method, path string, body, answer any) error {
	text, err := c.exchange(ctx, method, path, body)
	if err != nil || answer == nil {
		return err
	}
	if err := json.Unmarshal(text, answer); err != nil {
		return fmt.Errorf("read the answer to %s %s: %w", method, path, err)
	}
	return nil
}

// Text returns the page at path, such as /metrics.
func (c Client) Text(ctx context.Context, path string) (string, error) {
	text, err := c.exchange(ctx, http.MethodGet, path, nil)
	return string(text), err
}

// Ready reports whether /readyz answers with success. Gateways have it too.
func (c Client) Ready(ctx context.Context) error {
	return c.Do(ctx, http.MethodGet, "/readyz", nil, nil)
}

func (c Client) exchange(ctx context.Context, method, path string, body any) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var content bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&content).Encode(body); err != nil {
			return nil, fmt.Errorf("encode %s %s: %w", method, path, err)
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, &content)
	if err != nil {
		return nil, err
	}
	// A kept connection would go stale when a test restarts the server.
	request.Close = true
	request.Header.Set("Content-Type", "application/json")
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	if c.RetryKey != "" {
		request.Header.Set("Idempotency-Key", c.RetryKey)
	}
	if c.Revision != "" {
		request.Header.Set("If-Match", `"`+c.Revision+`"`)
	}
	// Following a redirect can turn a DELETE into a GET, which then succeeds.
	client := http.Client{Transport: c.Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return nil, fmt.Errorf("read the answer to %s %s: %w", method, path, err)
	}
	if response.StatusCode/100 != 2 {
		return nil, &Error{Request: method + " " + path, Status: response.StatusCode, Body: string(bytes.TrimSpace(text))}
	}
	return text, nil
}
