package rest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/validation"

	"example.com/leasehold/tenantd/feed"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/store"
)

const (
	problemType  = "application/problem+json"
	registryAway = "the registry in Postgres is not answering"
)

// Problem maps an error to its answer, for the console too. Only a refusal's own text is shown.
func Problem(log *slog.Logger, operation string, err error) *huma.ErrorModel {
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		p := newProblem(statusOf(refused.Reason), refused.Message)
		for _, f := range refused.Fields {
			p.Errors = append(p.Errors, &huma.ErrorDetail{Location: "body." + f.Field, Message: f.Message})
		}
		return p
	}
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, feed.ErrStopping):
		return newProblem(http.StatusServiceUnavailable, "tenantd is stopping; a change may have been saved")
	case store.ReadOnly(err):
		return newProblem(http.StatusServiceUnavailable, store.ErrReadOnly.Error())
	case store.Unreachable(err):
		return newProblem(http.StatusServiceUnavailable, registryAway+"; a change may have been saved")
	}
	log.Error("request failed", "operation", operation, "error", err)
	return newProblem(http.StatusInternalServerError, "the request failed; tenantd's log has the cause")
}

func statusOf(reason refusal.Reason) int {
	switch reason {
	case refusal.Unauthenticated:
		return http.StatusUnauthorized
	case refusal.Forbidden:
		return http.StatusForbidden
	case refusal.NotFound:
		return http.StatusNotFound
	case refusal.Conflict, refusal.OverBudget:
		return http.StatusConflict
	case refusal.Stale:
		return http.StatusPreconditionFailed
	case refusal.Unavailable:
		return http.StatusServiceUnavailable
	default:
		return http.StatusUnprocessableEntity
	}
}

func newProblem(status int, detail string) *huma.ErrorModel {
	return &huma.ErrorModel{Status: status, Title: http.StatusText(status), Detail: detail}
}

// writeProblem answers a request that huma does not handle.
func writeProblem(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", problemType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(newProblem(status, detail)) // fails only if the client has gone
}

// tidyProblem keeps huma from quoting a bad request, password and all, and
// locates a missing field at its own name, where huma gives its parent's.
func tidyProblem(_ huma.Context, _ string, body any) (any, error) {
	p, ok := body.(*huma.ErrorModel)
	if !ok {
		return body, nil
	}
	for _, detail := range p.Errors {
		if detail == nil {
			continue
		}
		detail.Value = nil
		var field string
		if _, err := fmt.Sscanf(detail.Message, validation.MsgExpectedRequiredProperty, &field); err == nil {
			detail.Location, detail.Message = detail.Location+"."+field, "is required"
		}
	}
	return p, nil
}
