package rest

import (
	"cmp"
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/refusal"
)

// authorize runs before the request is read, so that a caller who is refused learns nothing from its validation.
func (s *server) authorize(request huma.Context, next func(huma.Context)) {
	ctx, cancel := context.WithTimeout(request.Context(), requestTimeout)
	defer cancel()
	id := request.Operation().OperationID
	op := s.operations[id] // The zero value lets nobody in.
	caller, err := s.Service.Access.Authenticate(ctx, auth.Bearer(request.Header("Authorization")))
	if err == nil {
		ctx, err = s.Service.Access.Authorize(ctx, caller, op, cmp.Or(request.Param("name"), request.Param("id")))
	}
	// To ignore the header would carry out a write that the caller meant to be conditional.
	if err == nil && namesRevision(request.Header(matchHeader)) && !op.Guarded && op.Method() != http.MethodGet {
		err = refusal.Invalid.Errorf("this operation does not take %s", matchHeader)
	}
	if err == nil {
		next(huma.WithContext(request, ctx))
		return
	}
	p := Problem(s.Log, id, err)
	if p.Status == http.StatusUnauthorized {
		request.SetHeader("WWW-Authenticate", "Bearer")
	}
	_ = huma.WriteErr(s.huma, request, p.Status, p.Detail) // It fails only if the client has gone.
}
