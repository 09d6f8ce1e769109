package web

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"slices"

	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/commit"
)

// confirmation is the question that is asked before a step that cannot be undone. Its Title names the object.
type confirmation struct {
	Title, Consequence, Button string
	// Word must be typed to confirm, unless it is empty.
	Word string
	// Items lists the objects, if there are many.
	Items []string
}

// confirmed returns a handler that runs step only after the user has confirmed it. Before it asks, it runs step as a dry
// run, so that a step which would be refused is refused without a question.
func confirmed(ask func(*visit) (confirmation, error), step handler) handler {
	return func(v *visit) (reply, error) {
		q, err := ask(v)
		if err != nil {
			return nil, err
		}
		if v.form.text(confirmField) == cmp.Or(q.Word, "yes") {
			return step(v)
		}
		if err := commit.DryRun(v.ctx, func(ctx context.Context) error {
			trial := *v
			trial.ctx = ctx
			_, err := step(&trial)
			return err
		}); err != nil {
			return nil, err
		}
		answered := v.form.values.Has(confirmField)
		v.form.values.Del(confirmField)
		v.form.values.Set(retryField, cmp.Or(v.form.text(retryField), rand.Text()))
		page := show("confirm", q.Title, struct {
			confirmation
			Action string
			Values url.Values
		}{q, v.r.URL.RequestURI(), v.form.values})
		// The user may have answered a different question, since a migration's question depends on the state of its nodes.
		if answered && q.Word != "" {
			page.failure = v.pageError(&refusal.Error{Message: fmt.Sprintf("this needs %q typed, so nothing was done", q.Word)})
		} else if answered {
			page.failure = v.pageError(&refusal.Error{Message: "the question has changed, so nothing was done"})
		}
		return page, nil
	}
}

// first returns the first item that matches, or the zero value. A confirmation about a missing item is never shown, since
// its dry run is refused.
func first[T any](items []T, matches func(T) bool) (item T) {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		return items[i]
	}
	return item
}
