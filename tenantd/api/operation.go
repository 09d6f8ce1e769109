package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/service"
)

const (
	retryHeader      = "Idempotency-Key"
	maxRetryKeyBytes = 255
	matchHeader      = "If-Match"
)

// The parts of a request. They are exported because huma fills in only the
// exported fields of an input, embedded ones included.
type (
	// Named is a request about an object that has a name.
	Named struct {
		Name string `path:"name"`
	}
	// Identified is a request about an object that has an id.
	Identified struct {
		ID string `path:"id"`
	}
	// Paged is a request for part of a list.
	Paged struct {
		Cursor string `query:"cursor" doc:"The next of the page before."`
		Limit  int    `query:"limit" minimum:"1" maximum:"1000" default:"100"`
	}
)

type (
	body[T any]      struct{ Body T }
	namedBody[T any] struct {
		Named
		Body T
	}
	identifiedBody[T any] struct {
		Identified
		Body T
	}
	namedPage struct {
		Named
		Paged
	}
	// part is a request about something that a team or a tenant has.
	part struct {
		Named
		Identified
	}
	partBody[T any] struct {
		Named
		Identified
		Body T
	}
)

func answer[T any](value T, err error) (*body[T], error) { return &body[T]{value}, err }

// orZero stands in for a body that was left out.
func orZero[T any](given *T) (value T) {
	if given != nil {
		value = *given
	}
	return value
}

// operation is a route's entry in the OpenAPI document. The headers that it
// declares there are the ones that it obeys.
type operation struct {
	*huma.Operation
	problem *huma.Schema
}

// route adds an operation, given as "METHOD /path". Its id comes from the summary.
// One that answers 201 is safe to retry under an idempotency key.
func route[In, Out any](s *server, pattern, summary string, status int, needs service.Permission, handle func(context.Context, *In) (*Out, error)) operation {
	method, path, _ := strings.Cut(pattern, " ")
	id := strings.ReplaceAll(strings.ToLower(summary), " ", "-")
	op := operation{problem: s.rest.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[huma.ErrorModel](), true, "")}
	huma.Register(s.rest, huma.Operation{
		OperationID: id, Summary: summary, Tags: []string{s.topic}, Description: whoMay(needs), Method: method, Path: path,
		DefaultStatus: status, MaxBodyBytes: maxBodyBytes, Metadata: map[string]any{permissionKey: needs, actionKey: auditedAs(pattern)},
	}, func(ctx context.Context, in *In) (out *Out, err error) {
		if ctx, err = op.condition(ctx, in); err == nil {
			out, err = handle(ctx, in)
			s.Service.AuditRefusal(ctx, err)
		}
		if err != nil {
			return nil, Problem(s.Log, id, err)
		}
		return out, nil
	})
	item := s.rest.OpenAPI().Paths[path]
	op.Operation = map[string]*huma.Operation{"GET": item.Get, "POST": item.Post, "PUT": item.Put, "PATCH": item.Patch, "DELETE": item.Delete}[method]

	op.fails(http.StatusUnauthorized, "The token is missing, wrong or expired")
	op.fails(http.StatusUnprocessableEntity, "A field or a parameter is not valid")
	op.fails(http.StatusServiceUnavailable, "Postgres or a cluster is not answering")
	if needs.Least != auth.Viewer {
		op.fails(http.StatusForbidden, "The caller's role falls short")
	}
	if strings.Contains(path, "{") || needs == service.Create {
		op.fails(http.StatusNotFound, "There is no such object, or it is another team's")
	}
	if method != http.MethodGet {
		op.fails(http.StatusConflict, "It clashes with a name, a budget, capacity or the object's state")
	}
	if status == http.StatusCreated {
		op.header(retryHeader, "Any text of up to 255 bytes. For a day, the same request with the same key and token gives the first result again.")
	}
	if field, ok := reflect.TypeFor[Out]().FieldByName("Body"); ok && field.Type.Implements(reflect.TypeFor[revised]()) {
		op.Responses[strconv.Itoa(status)].Headers = map[string]*huma.Param{
			"ETag": {Description: "The revision, in quotes.", Schema: &huma.Schema{Type: huma.TypeString}},
		}
	}
	return op
}

func whoMay(needs service.Permission) string {
	switch needs.Least {
	case auth.Admin:
		return "For admins."
	case auth.Viewer:
		return "For every role."
	}
	return fmt.Sprintf("For the role %s, and those above it.", needs.Least)
}

// says adds to the description.
func (op operation) says(text string) operation {
	op.Description = text + " " + op.Description
	return op
}

// guarded lets the caller guard against a lost update.
func (op operation) guarded() operation {
	op.header(matchHeader, "Go ahead only while the object has this ETag.")
	op.fails(http.StatusPreconditionFailed, "The object has changed since it had that ETag")
	return op
}

// mayGoOn declares an answer that comes before the work is done.
func (op operation) mayGoOn(description string) operation {
	op.Responses["202"] = &huma.Response{Description: description, Content: op.Responses["200"].Content}
	return op
}

func (op operation) fails(status int, description string) {
	op.Responses[strconv.Itoa(status)] = &huma.Response{Description: description, Content: map[string]*huma.MediaType{problemType: {Schema: op.problem}}}
}

func (op operation) header(name, description string) {
	op.Parameters = append(op.Parameters, &huma.Param{Name: name, In: "header", Description: description, Schema: &huma.Schema{Type: huma.TypeString}})
}

// conditions are a request's headers that change how it runs.
type conditions struct{ retryKey, match string }

type conditionsKey struct{}

// condition returns the context in which to run the operation on an input.
func (op operation) condition(ctx context.Context, in any) (context.Context, error) {
	asked, _ := ctx.Value(conditionsKey{}).(conditions) // authorize has put them there
	takes := func(name string) bool {
		return slices.ContainsFunc(op.Parameters, func(p *huma.Param) bool { return p.Name == name })
	}
	if asked.match != "" && asked.match != "*" && op.Method != http.MethodGet {
		if !takes(matchHeader) {
			return nil, &service.Error{Message: "this operation does not take " + matchHeader}
		}
		// A proxy that compresses answers makes their tags weak.
		ctx = service.IfRevision(ctx, strings.Split(strings.NewReplacer(`W/`, "", `"`, "", " ", "").Replace(asked.match), ",")...)
	}
	if asked.retryKey == "" || !takes(retryHeader) {
		return ctx, nil
	}
	if len(asked.retryKey) > maxRetryKeyBytes {
		return nil, &service.Error{Message: fmt.Sprintf("%s must be at most %d bytes", retryHeader, maxRetryKeyBytes)}
	}
	request, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	return service.Retryable(ctx, asked.retryKey, op.OperationID+string(request))
}

type revised interface{ Tag() string }

// tagRevision gives an object's revision as the ETag.
func tagRevision(ctx huma.Context, _ string, body any) (any, error) {
	if object, ok := body.(revised); ok {
		ctx.SetHeader("ETag", strconv.Quote(object.Tag()))
	}
	return body, nil
}
