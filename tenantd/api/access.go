package api

import (
	"cmp"
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/service"
)

// In an operation's metadata, permissionKey finds its service.Permission, and actionKey its name in the audit log.
const (
	permissionKey = "permission"
	actionKey     = "action"
)

// authorize runs before the request is read, so that a caller who is refused
// learns nothing from its validation.
func (s *server) authorize(request huma.Context, next func(huma.Context)) {
	ctx, cancel := context.WithTimeout(request.Context(), requestTimeout)
	defer cancel()
	operation := request.Operation()
	needs, _ := operation.Metadata[permissionKey].(service.Permission) // without one, nobody is let in
	action, _ := operation.Metadata[actionKey].(string)
	ctx = service.Attempting(ctx, action)
	caller, err := s.Service.Authenticate(ctx, auth.Bearer(request.Header("Authorization")))
	if err == nil {
		ctx, err = s.Service.Authorize(ctx, caller, needs, cmp.Or(request.Param("name"), request.Param("id")))
	}
	if err == nil {
		asked := conditions{request.Header(retryHeader), request.Header(matchHeader)}
		next(huma.WithContext(request, context.WithValue(ctx, conditionsKey{}, asked)))
		return
	}
	p := Problem(s.Log, operation.OperationID, err)
	if p.Status == http.StatusUnauthorized {
		request.SetHeader("WWW-Authenticate", "Bearer")
	}
	_ = huma.WriteErr(s.rest, request, p.Status, p.Detail) // fails only if the client has gone
}
