package api

import (
	"net/url"
	"strings"
)

// Operation describes one route. tenantd serves the route from it, and the console's pages and forms name the operation
// that they stand for. So who may use an operation, and how it is audited, is declared only here.
type Operation struct {
	// Route is a method and a path, such as "GET /v1/tenants/{name}".
	Route string
	// Summary is its title. The operation's id in the OpenAPI document and in metrics is made from it.
	Summary, Description string
	// Status is that of a success. An operation that answers 201 is safe to repeat under a retry key.
	Status int
	// Role is the least role that may use it. Where the path names an object of a team, the caller must
	// hold the role in that team.
	Role Role
	// Action is its name in the audit log. It is empty for an operation that changes nothing.
	Action string
	// Guarded says that the caller may give the revision which the object must still have.
	Guarded bool
	// Accepted describes the answer with status 202, for an operation that may answer before its work is done.
	Accepted string
	// Refusals describes, by status, the errors that are particular to the operation.
	Refusals map[int]string
}

// Method returns the HTTP method of the route.
func (op Operation) Method() string {
	method, _, _ := strings.Cut(op.Route, " ")
	return method
}

// Pattern returns the path of the route, with its parameters in braces.
func (op Operation) Pattern() string {
	_, pattern, _ := strings.Cut(op.Route, " ")
	return pattern
}

// Collection returns the kind of object that the path names first, such as "tenants". It is empty where the path names none.
func (op Operation) Collection() string {
	collection, _, found := strings.Cut(strings.TrimPrefix(op.Pattern(), "/v1/"), "/{")
	if !found {
		return ""
	}
	return collection
}

// Path returns the path with the given names in place of its parameters, in order.
func (op Operation) Path(names ...string) string {
	segments := strings.Split(op.Pattern(), "/")
	for i, segment := range segments {
		if strings.HasPrefix(segment, "{") && len(names) > 0 {
			segments[i], names = url.PathEscape(names[0]), names[1:]
		}
	}
	return strings.Join(segments, "/")
}
