package web

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

// These types hold the OpenAPI document in the order in which the reference page shows it.
type (
	apiReference struct {
		About   string
		Topics  []apiTopic
		Objects []apiObject
	}
	apiTopic struct {
		*huma.Tag
		Operations []apiOperation
	}
	apiOperation struct {
		*huma.Operation
		Inputs, Answers []apiField
	}
	apiObject struct {
		Name   string
		Fields []apiField
	}
	// apiField is a parameter, a body, an answer or a field of an object.
	apiField struct {
		Name, Note, About string
		// Type describes the field's type in words. If the type refers to an object, Object follows it with that object's name.
		Type, Object string
	}
)

func reference(document *huma.OpenAPI) handler {
	page := apiReference{About: document.Info.Description}
	for _, tag := range document.Tags {
		topic := apiTopic{Tag: tag}
		for _, route := range slices.Sorted(maps.Keys(document.Paths)) {
			item := document.Paths[route]
			for _, op := range []*huma.Operation{item.Get, item.Post, item.Put, item.Patch, item.Delete} {
				if op != nil && slices.Contains(op.Tags, tag.Name) {
					topic.Operations = append(topic.Operations, describeOperation(op))
				}
			}
		}
		page.Topics = append(page.Topics, topic)
	}
	schemas := document.Components.Schemas.Map()
	for _, name := range slices.Sorted(maps.Keys(schemas)) {
		object, schema := apiObject{Name: name}, schemas[name]
		for _, property := range slices.Sorted(maps.Keys(schema.Properties)) {
			object.Fields = append(object.Fields, describeField(property, "", !slices.Contains(schema.Required, property), schema.Properties[property]))
		}
		page.Objects = append(page.Objects, object)
	}
	return func(*visit) (reply, error) { return show("reference", "API reference", page), nil }
}

func describeOperation(op *huma.Operation) apiOperation {
	described := apiOperation{Operation: op}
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

// schemaOf returns a body's schema. No body has more than one media type.
func schemaOf(content map[string]*huma.MediaType) *huma.Schema {
	for _, media := range content {
		return media.Schema
	}
	return &huma.Schema{}
}

func describeField(name, place string, optional bool, schema *huma.Schema) apiField {
	field := apiField{Name: name, Note: place, About: schema.Description}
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
