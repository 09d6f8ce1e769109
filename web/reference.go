package web

import (
	"github.com/danielgtaylor/huma/v2"

	"example.com/leasehold/tenantd/reference"
)

func referencePage(document *huma.OpenAPI) handler {
	described := reference.Of(document)
	return func(*visit) (reply, error) { return show("reference", "API reference", described), nil }
}
