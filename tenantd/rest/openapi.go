package rest

import (
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"example.com/leasehold/tenantd/api"
)

// describe returns an operation's description, followed by who may use it.
func describe(op api.Operation) string {
	who := fmt.Sprintf("For the role %s, and those above it.", op.Role)
	switch op.Role {
	case api.RoleAdmin:
		who = "For admins."
	case api.RoleViewer:
		who = "For every role."
	}
	return strings.TrimSpace(op.Description + " " + who)
}

// document adds the errors and the headers of an operation to its entry in the OpenAPI document, and returns the entry.
func (s *server) document(op api.Operation) *huma.Operation {
	item := s.huma.OpenAPI().Paths[op.Pattern()]
	entry := map[string]*huma.Operation{"GET": item.Get, "POST": item.Post, "PUT": item.Put, "PATCH": item.Patch, "DELETE": item.Delete}[op.Method()]
	problem := s.huma.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[huma.ErrorModel](), true, "")
	for status, description := range refusalsOf(op) {
		entry.Responses[strconv.Itoa(status)] = &huma.Response{Description: description, Content: map[string]*huma.MediaType{problemType: {Schema: problem}}}
	}
	header := func(name, description string) {
		entry.Parameters = append(entry.Parameters, &huma.Param{Name: name, In: "header", Description: description, Schema: &huma.Schema{Type: huma.TypeString}})
	}
	if op.Status == http.StatusCreated {
		header(retryHeader, "Any text of up to 255 bytes. For a day, the same request with the same key and token gives the first result again.")
	}
	if op.Guarded {
		header(matchHeader, "Go ahead only while the object has this ETag.")
	}
	return entry
}

// refusalsOf describes, by status, every error with which an operation can answer.
func refusalsOf(op api.Operation) map[int]string {
	refusals := map[int]string{
		http.StatusUnauthorized:        "The token is missing, wrong or expired",
		http.StatusUnprocessableEntity: "A field or a parameter is not valid",
		http.StatusServiceUnavailable:  "Postgres or a cluster is not answering",
	}
	if op.Role != api.RoleViewer {
		refusals[http.StatusForbidden] = "The caller's role falls short"
	}
	// A member's create names its team or its tenant in the body.
	if op.Collection() != "" || op.Role == api.RoleMember {
		refusals[http.StatusNotFound] = "There is no such object, or it is another team's"
	}
	if op.Method() != http.MethodGet {
		refusals[http.StatusConflict] = "It clashes with a name, a budget, capacity or the object's state"
	}
	if op.Guarded {
		refusals[http.StatusPreconditionFailed] = "The object has changed since it had that ETag"
	}
	maps.Copy(refusals, op.Refusals)
	return refusals
}
