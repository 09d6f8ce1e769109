package service

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// Revised is part of each object that a caller can change.
type Revised struct {
	Revision string `json:"revision" doc:"Changes with the object's settings. It is also its ETag, for If-Match."`
}

// Tag returns the revision.
func (r Revised) Tag() string { return r.Revision }

// revise sums up an object's id and settings. What tenantd only observes is left
// out, or an update would fail for no fault of its caller's.
func revise(settings ...any) Revised {
	text, _ := json.Marshal(settings) // they are plain data
	return Revised{fmt.Sprintf("%016x", xxhash.Sum64(text))}
}

type revisionsKey struct{}

// IfRevision returns a context in which an object is changed or deleted only while it
// has one of the revisions.
func IfRevision(ctx context.Context, revisions ...string) context.Context {
	return context.WithValue(ctx, revisionsKey{}, revisions)
}

// check must run in the write that changes the object.
func (r Revised) check(ctx context.Context) error {
	if expected, given := ctx.Value(revisionsKey{}).([]string); given && !slices.Contains(expected, r.Revision) {
		return refuse(Stale, "somebody else has changed this since you read it; read it again, and repeat your change")
	}
	return nil
}
