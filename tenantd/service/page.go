package service

import (
	"math"

	"example.com/leasehold/tenantd/store"
)

// The sizes of a page.
const (
	DefaultPageSize = 100
	// MaxPageSize is the most that the API gives at once.
	MaxPageSize = 1000
	// WholeList is the limit for a caller in tenantd that must have every item.
	WholeList = math.MaxInt32 - 1
)

// PageRequest selects part of a list. Its zero value selects the start.
type PageRequest struct {
	Cursor string
	Limit  int
}

// Page is part of a list.
type Page[T any] struct {
	Items []T    `json:"items" nullable:"false"`
	Next  string `json:"next" doc:"The cursor of the next page. Empty on the last."`
}

// list reads a page of rows, whose keys are names, and presents each.
func list[Row, T any](request PageRequest, read func(store.Page) ([]Row, error), key func(Row) string, present func(Row) T) (Page[T], error) {
	if request.Cursor != "" && !validName(request.Cursor) {
		return Page[T]{}, badCursor()
	}
	limit := request.Limit
	if limit <= 0 {
		limit = DefaultPageSize
	}
	rows, err := read(store.Page{After: request.Cursor, Limit: limit + 1})
	if err != nil {
		return Page[T]{}, err
	}
	page := Page[T]{Items: make([]T, 0, len(rows))}
	if len(rows) > limit {
		rows = rows[:limit]
		page.Next = key(rows[limit-1])
	}
	for _, row := range rows {
		page.Items = append(page.Items, present(row))
	}
	return page, nil
}

func badCursor() error { return refuse(Invalid, "cursor must be the next of an earlier page") }

// whole presents a list that is short enough always to be one page.
func whole[Row, T any](rows []Row, present func(Row) T) Page[T] {
	page := Page[T]{Items: make([]T, len(rows))}
	for i, row := range rows {
		page.Items[i] = present(row)
	}
	return page
}
