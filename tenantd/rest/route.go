package rest

import (
	"context"
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"example.com/leasehold/tenantd/api"
)

// route serves an operation whose answer is an object in JSON.
func route[In, Out any](s *server, op api.Operation, handle func(context.Context, *In) (Out, error)) {
	type output struct {
		Status int
		Body   Out
	}
	documented := register(s, op, func(ctx context.Context, in *In) (*output, error) {
		answer, err := handle(ctx, in)
		if work, ok := any(answer).(unfinished); ok && op.Accepted != "" && work.Unfinished() {
			return &output{http.StatusAccepted, answer}, err
		}
		return &output{op.Status, answer}, err
	})
	success := documented.Responses[strconv.Itoa(op.Status)]
	if reflect.TypeFor[Out]().Implements(reflect.TypeFor[revised]()) {
		success.Headers = map[string]*huma.Param{"ETag": {Description: "The revision, in quotes.", Schema: &huma.Schema{Type: huma.TypeString}}}
	}
	if op.Accepted != "" {
		documented.Responses["202"] = &huma.Response{Description: op.Accepted, Content: success.Content}
	}
}

// routeWithoutAnswer serves an operation that answers 204.
func routeWithoutAnswer[In any](s *server, op api.Operation, handle func(context.Context, *In) error) {
	register(s, op, func(ctx context.Context, in *In) (*struct{}, error) { return nil, handle(ctx, in) })
}

// text is an answer that is not JSON.
type text struct {
	Type        string `header:"Content-Type"`
	Disposition string `header:"Content-Disposition"`
	Body        []byte
}

// routeText serves an operation whose answer has another media type than JSON.
func routeText[In any](s *server, op api.Operation, mediaType, description string, handle func(context.Context, *In) (*text, error)) {
	register(s, op, handle).Responses["200"] = &huma.Response{
		Description: description, Content: map[string]*huma.MediaType{mediaType: {Schema: &huma.Schema{Type: huma.TypeString}}},
	}
}

// register adds an operation to the router and to the OpenAPI document, and returns its entry there.
func register[In, Out any](s *server, op api.Operation, handle func(context.Context, *In) (*Out, error)) *huma.Operation {
	id := operationID(op)
	s.operations[id] = op
	huma.Register(s.huma, huma.Operation{
		OperationID: id, Summary: op.Summary, Tags: []string{s.topic}, Description: describe(op), Method: op.Method(), Path: op.Pattern(),
		DefaultStatus: op.Status, MaxBodyBytes: maxBodyBytes,
	}, func(ctx context.Context, in *In) (*Out, error) {
		if input, ok := any(in).(conditional); ok {
			if err := input.parse(op, input); err != nil {
				return nil, Problem(s.Log, id, err)
			}
		}
		out, err := handle(ctx, in)
		if err != nil {
			s.Service.Access.AuditRefusal(ctx, err)
			return nil, Problem(s.Log, id, err)
		}
		return out, nil
	})
	return s.document(op)
}

func operationID(op api.Operation) string {
	return strings.ReplaceAll(strings.ToLower(op.Summary), " ", "-")
}

// unfinished is an answer that can come before the work is done.
type unfinished interface{ Unfinished() bool }

// revised is an answer that has a revision.
type revised interface{ Tag() string }

// tagRevision gives an object's revision as the ETag.
func tagRevision(ctx huma.Context, _ string, body any) (any, error) {
	if object, ok := body.(revised); ok {
		ctx.SetHeader("ETag", strconv.Quote(object.Tag()))
	}
	return body, nil
}
