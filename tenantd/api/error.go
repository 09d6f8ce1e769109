package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// Error is an answer with a status other than 2xx.
type Error struct {
	// Request is the method and the path.
	Request string
	Status  int
	// Body is the answer as it came.
	Body string
	// Detail is tenantd's message. It is empty where something else answered, such as a proxy.
	Detail string
	// Fields has an entry for each field or parameter that is at fault.
	Fields []FieldError
}

// FieldError says what is wrong with one part of a request.
type FieldError struct {
	// Location is such as body.quota.memory_bytes or query.limit.
	Location string `json:"location"`
	Message  string `json:"message"`
}

func newError(to target, status int, body []byte) *Error {
	refused := &Error{Request: to.method + " " + to.path, Status: status, Body: string(bytes.TrimSpace(body))}
	var problem struct {
		Detail string       `json:"detail"`
		Errors []FieldError `json:"errors"`
	}
	if json.Unmarshal(body, &problem) == nil {
		refused.Detail, refused.Fields = problem.Detail, slices.DeleteFunc(problem.Errors, func(f FieldError) bool { return f == FieldError{} })
	}
	return refused
}

func (e *Error) Error() string {
	if e.Detail == "" { // The body can be a proxy's whole page.
		return fmt.Sprintf("%s: status %d: %.300s", e.Request, e.Status, e.Body)
	}
	return fmt.Sprintf("%s: status %d: %s", e.Request, e.Status, e.Body)
}

// Status returns the HTTP status of an *Error, and 0 for any other error.
func Status(err error) int {
	if refused, ok := errors.AsType[*Error](err); ok {
		return refused.Status
	}
	return 0
}
