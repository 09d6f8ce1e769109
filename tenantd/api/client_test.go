package api_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"

	"example.com/leasehold/tenantd/api"
)

func serve(t *testing.T, handle http.HandlerFunc) api.Client {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return api.Client{URL: server.URL + "/"} // People often end a URL so.
}

func TestANameStaysOneSegmentOfThePath(t *testing.T) {
	paths := make(chan string, 4)
	client := serve(t, func(_ http.ResponseWriter, r *http.Request) { paths <- r.RequestURI })
	for _, name := range []string{"", ".", ".."} {
		if err := client.RevokeCredential(t.Context(), "cart", name); err == nil {
			t.Errorf("the id %q was sent", name)
		}
	}
	if err := client.RevokeCredential(t.Context(), "a/b?c", "{id}"); err != nil {
		t.Fatal(err)
	}
	if got, want := <-paths, "/v1/tenants/a%2Fb%3Fc/credentials/%7Bid%7D"; got != want {
		t.Errorf("the first request went to %s, want %s", got, want)
	}
}

func TestARefusalHasItsDetailAndFields(t *testing.T) {
	client := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"detail": "invalid name", "errors": [null, {"location": "body.name", "message": "is required"}]}`, http.StatusUnprocessableEntity)
	})
	_, err := client.CreateTeam(t.Context(), api.NewTeam{})
	refused, ok := errors.AsType[*api.Error](err)
	if !ok || api.Status(err) != http.StatusUnprocessableEntity || refused.Detail != "invalid name" ||
		!slices.Equal(refused.Fields, []api.FieldError{{Location: "body.name", Message: "is required"}}) {
		t.Errorf("got %#v", err)
	}
}

func TestAllFollowsTheCursor(t *testing.T) {
	pages := map[string]api.Page[int]{"": {Items: []int{1, 2}, Next: "b"}, "b": {Next: "c"}, "c": {Items: []int{3}}}
	all, err := api.All(func(page api.PageRequest) (api.Page[int], error) { return pages[page.Cursor], nil })
	if err != nil || !slices.Equal(all, []int{1, 2, 3}) {
		t.Errorf("got %v and %v", all, err)
	}
}

// Another module cannot import a package under internal, so it can name such a type only by an alias here.
func TestAnotherModuleCanNameEveryType(t *testing.T) {
	seen := map[reflect.Type]bool{}
	aliased := []reflect.Type{
		reflect.TypeFor[api.Mode](), reflect.TypeFor[api.ClusterKind](), reflect.TypeFor[api.Quota](), reflect.TypeFor[api.Policy](), reflect.TypeFor[api.Eviction](),
		reflect.TypeFor[api.PartialReads](), reflect.TypeFor[api.ReadFrom](), reflect.TypeFor[api.FaultKind](), reflect.TypeFor[api.CurvePoint](),
	}
	var visit func(reflect.Type)
	visit = func(kind reflect.Type) {
		if seen[kind] {
			return
		}
		seen[kind] = true
		if strings.Contains(kind.PkgPath(), "leasehold/internal/") && !slices.Contains(aliased, kind) {
			t.Errorf("%s has no alias in aliases.go", kind)
		}
		switch kind.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map:
			visit(kind.Elem())
		case reflect.Struct:
			for field := range kind.Fields() {
				visit(field.Type)
			}
		case reflect.Func:
			for _, part := range slices.Concat(slices.Collect(kind.Ins()), slices.Collect(kind.Outs())) {
				visit(part)
			}
		}
	}
	for method := range reflect.TypeFor[api.Client]().Methods() {
		visit(method.Type)
	}
	for _, kind := range aliased {
		if !seen[kind] {
			t.Errorf("no method uses %s", kind)
		}
	}
}
