package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/store"
)

// retry makes a create safe to repeat. Its result is kept as a receipt, in the create's own
// transaction. A result can hold a secret, so the receipt is sealed under the caller's
// token, which the registry does not have.
type retry struct {
	id      string
	key     auth.Key
	request string
}

type retryKey struct{}

// Retryable returns a context in which a create that the caller has already made under
// the same key gives its first result again. request must tell different creates apart.
// It comes after Authorize.
func Retryable(ctx context.Context, key, request string) (context.Context, error) {
	try, err := newRetry(callerOf(ctx), key, request)
	return context.WithValue(ctx, retryKey{}, try), err
}

func newRetry(caller Caller, key, request string) (retry, error) {
	sealing, err := auth.DeriveKey(caller.secret, "receipt "+key)
	return retry{auth.NewToken(caller.secret).Hash(key), sealing, request}, err
}

// recall returns the result of an earlier try at a create, if there was one.
func recall[T any](ctx context.Context, r store.Reader) (result T, found bool, err error) {
	try, ok := ctx.Value(retryKey{}).(retry)
	if !ok {
		return result, false, nil
	}
	return readReceipt[T](ctx, r, try)
}

func readReceipt[T any](ctx context.Context, r store.Reader, try retry) (result T, found bool, err error) {
	sealed, err := r.Receipt(ctx, try.id)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return result, false, err
	} else if len(sealed) == 0 {
		return result, false, nil
	}
	text, err := try.key.Open(sealed, try.request)
	if err != nil {
		return result, false, refuse(Invalid, "this idempotency key was used for another request; take a new one for each")
	}
	if err := json.Unmarshal([]byte(text), &result); err != nil {
		return result, false, fmt.Errorf("read receipt: %w", err)
	}
	return result, true, nil
}

func (try retry) seal(result any) ([]byte, error) {
	text, err := json.Marshal(result)
	if err != nil {
		return nil, fmt.Errorf("write receipt: %w", err)
	}
	return try.key.Seal(string(text), try.request), nil
}

// once commits a create, unless an earlier try did. It returns a version that holds it.
func once[T any](ctx context.Context, s *Service, change func(store.Tx) (T, error)) (result T, version int64, err error) {
	version, err = s.Store.Write(ctx, func(tx store.Tx) (err error) {
		var found bool
		if result, found, err = recall[T](ctx, tx.Reader); found || err != nil {
			return err
		}
		if result, err = change(tx); err != nil {
			return err
		}
		try, ok := ctx.Value(retryKey{}).(retry)
		if !ok {
			return nil
		}
		sealed, err := try.seal(result)
		if err != nil {
			return err
		}
		return tx.InsertReceipt(ctx, try.id, sealed)
	})
	return result, version, err
}

// create is once, and waits for the gateways.
func create[T any](ctx context.Context, s *Service, change func(store.Tx) (T, error)) (T, error) {
	result, version, err := once(ctx, s, change)
	if err == nil {
		s.Feed.AwaitGateways(ctx, version)
	}
	return result, err
}

// forget lets a create that has been undone be tried again.
func forget(ctx context.Context, tx store.Tx) error {
	if try, ok := ctx.Value(retryKey{}).(retry); ok {
		return tx.DeleteReceipt(ctx, try.id)
	}
	return nil
}
