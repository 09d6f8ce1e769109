package access

import (
	"context"
	"errors"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/check"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/store"
)

// Find looks up an object by a name that may be any text, and checks that the caller's role allows the operation on it. An
// object that the caller may not see is reported as not found. what is the kind of object, for the refusal's text.
func Find[T any](ctx context.Context, what, name string, get func(context.Context, string) (T, error)) (T, error) {
	return FindOr(ctx, name, get, refusal.NotFound.Errorf("there is no %s named %.80q", what, name))
}

// FindOr is like Find, but returns the error missing if there is no such object.
func FindOr[T any](ctx context.Context, name string, get func(context.Context, string) (T, error), missing error) (T, error) {
	var none T
	if !check.ValidName(name) {
		return none, missing
	}
	found, err := get(ctx, name)
	if err == nil {
		err = grantOf(ctx).permit(found)
	}
	if errors.Is(err, store.ErrNotFound) {
		return none, missing
	} else if err != nil {
		return none, err
	}
	return found, nil
}

// FindPart looks up a part of an object that Find has returned, such as a tenant's credential. Its refusal does not quote
// the id, in case the caller sent a secret by mistake.
func FindPart[T any](whole, what, id string, get func() (T, error)) (part T, err error) {
	err = store.ErrNotFound
	if check.ValidName(id) {
		part, err = get()
	}
	if errors.Is(err, store.ErrNotFound) {
		err = refusal.NotFound.Errorf("%s has no %s with that id", whole, what)
	}
	return part, err
}

// FindLiveTenant is like Find for a tenant, but also refuses one that is being deleted.
func FindLiveTenant(ctx context.Context, tx store.Tx, name string) (store.Tenant, error) {
	tenant, err := Find(ctx, "tenant", name, tx.Tenant)
	if err == nil && tenant.State == api.TenantDeleting {
		err = refusal.Conflict.Errorf("tenant %s is being deleted", name)
	}
	return tenant, err
}

// FindFault is Find for a fault rule that has not expired.
func FindFault(ctx context.Context, r store.Reader, id string) (store.Fault, error) {
	return FindOr(ctx, id, r.LiveFault, refusal.NotFound.Errorf("there is no fault rule with the id %.80q; it may have expired", id))
}

// FindBudgetRequest is Find for a budget request.
func FindBudgetRequest(ctx context.Context, r store.Reader, id string) (store.BudgetRequest, error) {
	return FindOr(ctx, id, r.BudgetRequest, refusal.NotFound.Errorf("there is no budget request with the id %.80q", id))
}

// CheckUnused returns a conflict if an object already has the name.
func CheckUnused[T any](ctx context.Context, what, name string, get func(context.Context, string) (T, error)) error {
	_, err := get(ctx, name)
	switch {
	case err == nil:
		return refusal.Conflict.FieldErrorf("name", "a %s named %s already exists", what, name)
	case errors.Is(err, store.ErrNotFound):
		return nil
	}
	return err
}

// BlameField turns the "not found" from Find into an error in the request field that named the object. For an admin that
// is invalid input. For anybody else it stays "not found", as another team's object does on every route.
func BlameField(ctx context.Context, field string, err error) error {
	refused, ok := errors.AsType[*refusal.Error](err)
	switch {
	case !ok || refused.Reason != refusal.NotFound:
		return err
	case CallerOf(ctx).Admin:
		return refusal.Invalid.FieldErrorf(field, "%s", refused.Message)
	}
	return refusal.NotFound.FieldErrorf(field, "%s", refused.Message)
}
