// Package present turns the registry's rows into the API's objects, where several subjects need the same conversion.
package present

import (
	"math"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/store"
)

// WholeList is the page size with which code inside tenantd asks for every item.
const WholeList = math.MaxInt32 - 1

// List reads one page of rows, and converts each. key returns a row's cursor, which must be a valid name.
func List[Row, T any](request api.PageRequest, read func(store.Page) ([]Row, error), key func(Row) string, present func(Row) T) (api.Page[T], error) {
	if request.Cursor != "" && !check.ValidName(request.Cursor) {
		return api.Page[T]{}, BadCursor()
	}
	limit := request.Limit
	if limit <= 0 {
		limit = api.DefaultPageSize
	}
	rows, err := read(store.Page{After: request.Cursor, Limit: limit + 1})
	if err != nil {
		return api.Page[T]{}, err
	}
	page := api.Page[T]{Items: make([]T, 0, len(rows))}
	if len(rows) > limit {
		rows = rows[:limit]
		page.Next = key(rows[limit-1])
	}
	for _, row := range rows {
		page.Items = append(page.Items, present(row))
	}
	return page, nil
}

// Whole converts a list that is always short enough to be one page.
func Whole[Row, T any](rows []Row, present func(Row) T) api.Page[T] {
	page := api.Page[T]{Items: make([]T, len(rows))}
	for i, row := range rows {
		page.Items[i] = present(row)
	}
	return page
}

// Newest converts a list of which the store keeps only the newest rows, up to most. It marks a list that long as cut.
func Newest[Row, T any](rows []Row, most int, present func(Row) T) api.Newest[T] {
	return api.Newest[T]{Page: Whole(rows, present), Cut: len(rows) >= most}
}

// BadCursor returns the refusal for a cursor that no page has given out.
func BadCursor() error { return refusal.Invalid.Errorf("cursor must be the next of an earlier page") }
