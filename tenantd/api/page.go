package api

// These are the sizes of a page.
const (
	DefaultPageSize = 100
	// MaxPageSize is the most that the API gives at once.
	MaxPageSize = 1000
)

// PageRequest selects part of a list. Its zero value selects the start.
type PageRequest struct {
	Cursor string `query:"cursor" doc:"The next of the page before."`
	Limit  int    `query:"limit" minimum:"1" maximum:"1000" default:"100"`
}

// Page is part of a list.
type Page[T any] struct {
	Items []T    `json:"items" nullable:"false"`
	Next  string `json:"next" doc:"The cursor of the next page. Empty on the last."`
}

// All returns the items of every page of a list.
func All[T any](list func(PageRequest) (Page[T], error)) ([]T, error) {
	all, request := []T{}, PageRequest{Limit: MaxPageSize}
	for {
		page, err := list(request)
		if err != nil {
			return nil, err
		}
		all = append(all, page.Items...)
		if page.Next == "" {
			return all, nil
		}
		request.Cursor = page.Next
	}
}

// Revised is part of each object that a caller can change.
type Revised struct {
	Revision string `json:"revision" doc:"Changes with the object's settings. It is also its ETag, for If-Match."`
}

// Tag returns the revision.
func (r Revised) Tag() string { return r.Revision }

// Newest is the newest entries of a list of which only so many are kept.
type Newest[T any] struct {
	Page[T]
	Cut bool `json:"cut" doc:"Set where the list is full, so that older entries have been dropped."`
}
