package rest_test

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/reference"
	"example.com/leasehold/tenantd/rest"
)

// recorder keeps the last request, and answers it with an empty object.
type recorder struct{ last *http.Request }

func (r *recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	r.last = request
	answer := httptest.NewRecorder()
	_, err := answer.WriteString("{}")
	return answer.Result(), err
}

// filled returns a value whose query parameters are all set.
func filled(kind reflect.Type) reflect.Value {
	value := reflect.New(kind).Elem()
	switch {
	case kind == reflect.TypeFor[time.Time]():
		value.Set(reflect.ValueOf(time.Now()))
	case kind.Kind() == reflect.String:
		value.SetString("x")
	case value.CanInt():
		value.SetInt(1)
	case kind.Kind() == reflect.Struct:
		for field, part := range value.Fields() {
			if field.Tag.Get("query") != "" {
				part.Set(filled(field.Type))
			}
		}
	}
	return value
}

// objectIn returns the name of the object that a body or an answer holds, or "".
func objectIn(content map[string]*huma.MediaType) string {
	if media := content["application/json"]; media != nil {
		return path.Base(media.Schema.Ref)
	}
	return ""
}

func TestEachRouteHasOneClientMethodWithItsParametersAndTypes(t *testing.T) {
	routes := map[string]*huma.Operation{}
	for _, topic := range reference.Of(rest.Document()).Topics {
		for _, op := range topic.Operations {
			routes[op.Method+" "+strings.NewReplacer("{name}", "x", "{id}", "x").Replace(op.Path)] = op.Operation
		}
	}
	var sent recorder
	for method, call := range reflect.ValueOf(api.Client{URL: "http://tenantd.test", Transport: &sent}).Methods() {
		if slices.Contains([]string{"Do", "Text", "Ready", "WithRetryKey", "IfRevision"}, method.Name) {
			continue
		}
		arguments := []reflect.Value{reflect.ValueOf(t.Context())}
		for i := 1; i < call.Type().NumIn(); i++ {
			arguments = append(arguments, filled(call.Type().In(i)))
		}
		if results := call.Call(arguments); !results[len(results)-1].IsNil() {
			t.Fatalf("%s: %v", method.Name, results[len(results)-1])
		}
		route := sent.last.Method + " " + sent.last.URL.Path
		op := routes[route]
		if op == nil {
			t.Errorf("%s calls %s, which is not served or has another method too", method.Name, route)
			continue
		}
		delete(routes, route)

		var parameters []string
		for _, p := range op.Parameters {
			if p.In == "query" {
				parameters = append(parameters, p.Name)
			}
		}
		slices.Sort(parameters)
		if got := slices.Sorted(maps.Keys(sent.last.URL.Query())); !slices.Equal(got, parameters) {
			t.Errorf("%s sends the parameters %v, and %s takes %v", method.Name, got, route, parameters)
		}
		var body, wantBody, answer, wantAnswer string
		if sent.last.ContentLength > 0 {
			body = huma.DefaultSchemaNamer(arguments[len(arguments)-1].Type(), "")
		}
		if op.RequestBody != nil {
			wantBody = objectIn(op.RequestBody.Content)
		}
		if result := call.Type().Out(0); result.Kind() == reflect.Struct {
			answer = huma.DefaultSchemaNamer(result, "")
		}
		wantAnswer = objectIn(op.Responses[strconv.Itoa(op.DefaultStatus)].Content)
		if body != wantBody || answer != wantAnswer {
			t.Errorf("%s sends %q and reads %q, but %s takes %q and answers %q", method.Name, body, answer, route, wantBody, wantAnswer)
		}
	}
	for route := range routes {
		t.Errorf("api.Client has no method for %s", route)
	}
}
