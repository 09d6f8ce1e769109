// Package reference puts an OpenAPI document in the order in which people read it. The console's
// page /docs and the manual's page of routes are both written from the result.
package reference

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

// API is all the operations, by topic, and all the objects, by name.
type API struct {
	About   string
	Topics  []Topic
	Objects []Object
}

// Topic is the operations that have one tag.
type Topic struct {
	*huma.Tag
	Operations []Operation
}

// Operation is one route, with its parameters and body, and its answers by status.
type Operation struct {
	*huma.Operation
	Inputs, Answers []Field
}

// Object is a named schema.
type Object struct {
	Name   string
	Fields []Field
}

// Field is a parameter, a body, an answer or a field of an object.
type Field struct {
	// Note says where a parameter goes, and whether the field is optional.
	Name, Note, About string
	// Type is its description in words, which comes before the name of any Object that it refers to.
	Type, Object string
}

// Of describes a document.
func Of(document *huma.OpenAPI) API {
	described := API{About: document.Info.Description}
	for _, tag := range document.Tags {
		topic := Topic{Tag: tag}
		for _, route := range slices.Sorted(maps.Keys(document.Paths)) {
			item := document.Paths[route]
			for _, op := range []*huma.Operation{item.Get, item.Post, item.Put, item.Patch, item.Delete} {
				if op != nil && slices.Contains(op.Tags, tag.Name) {
					topic.Operations = append(topic.Operations, describeOperation(op))
				}
			}
		}
		described.Topics = append(described.Topics, topic)
	}
	schemas := document.Components.Schemas.Map()
	for _, name := range slices.Sorted(maps.Keys(schemas)) {
		object, schema := Object{Name: name}, schemas[name]
		for _, property := range slices.Sorted(maps.Keys(schema.Properties)) {
			object.Fields = append(object.Fields, describeField(property, "", !slices.Contains(schema.Required, property), schema.Properties[property]))
		}
		described.Objects = append(described.Objects, object)
	}
	return described
}

func describeOperation(op *huma.Operation) Operation {
	described := Operation{Operation: op}
	for _, p := range op.Parameters {
		field := describeField(p.Name, p.In, !p.Required, p.Schema)
		field.About = cmp.Or(p.Description, field.About)
		described.Inputs = append(described.Inputs, field)
	}
	if body := op.RequestBody; body != nil {
		described.Inputs = append(described.Inputs, describeField("body", "", !body.Required, schemaOf(body.Content)))
	}
	for _, status := range slices.Sorted(maps.Keys(op.Responses)) {
		answer := describeField(status, "", false, schemaOf(op.Responses[status].Content))
		answer.About = op.Responses[status].Description
		described.Answers = append(described.Answers, answer)
	}
	return described
}

// schemaOf takes a body's schema. None has two media types.
func schemaOf(content map[string]*huma.MediaType) *huma.Schema {
	for _, media := range content {
		return media.Schema
	}
	return &huma.Schema{}
}

func describeField(name, place string, optional bool, schema *huma.Schema) Field {
	field := Field{Name: name, Note: place, About: schema.Description}
	if optional {
		field.Note = strings.TrimPrefix(place+", optional", ", ")
	}
	for ; schema.Items != nil; schema = schema.Items {
		field.Type += "list of "
	}
	switch {
	case schema.Ref != "":
		field.Object = path.Base(schema.Ref)
	case len(schema.Enum) > 0:
		field.Type += strings.ReplaceAll(strings.Trim(fmt.Sprint(schema.Enum), "[]"), " ", " | ")
	default:
		field.Type += cmp.Or(schema.ContentEncoding, strings.TrimPrefix(schema.Format, "int64"), schema.Type)
	}
	if schema.Nullable {
		field.Type += " or null"
	}
	if schema.Default != nil {
		field.Type += fmt.Sprintf(", %v by default", schema.Default)
	}
	return field
}
