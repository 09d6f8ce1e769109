// Package fielddiff lists what differs between two JSON objects, for people to read.
package fielddiff

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/leasehold/internal/units"
)

// Change is one field, named by its path. A value is empty where the field is absent.
type Change struct {
	Field  string `json:"field"`
	Before string `json:"before"`
	After  string `json:"after"`
}

// Between returns the changes in the order of their fields. Either object may be nil.
func Between(before, after map[string]any) (changes []Change) {
	was, is := map[string]string{}, map[string]string{}
	flatten("", before, was)
	flatten("", after, is)
	fields := slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(is))
	slices.Sort(fields)
	for _, field := range slices.Compact(fields) {
		if was[field] != is[field] && field != "revision" {
			changes = append(changes, Change{field, was[field], is[field]})
		}
	}
	return changes
}

func flatten(prefix string, object map[string]any, into map[string]string) {
	for name, value := range object {
		switch value := value.(type) {
		case map[string]any:
			flatten(prefix+name+".", value, into)
		case string:
			into[prefix+name] = value
		case float64:
			if into[prefix+name] = strconv.FormatFloat(value, 'f', -1, 64); strings.Contains(name, "bytes") {
				into[prefix+name] = units.ExactSize(int64(value))
			}
		case nil:
		default:
			text, _ := json.Marshal(value) // it came from JSON
			into[prefix+name] = string(text)
		}
	}
}
