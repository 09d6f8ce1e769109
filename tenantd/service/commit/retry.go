package commit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/store"
)

// Retry makes a create safe to repeat. If the same caller has already made it under the same Key, the first result is
// returned again. With the zero value, every request creates an object.
type Retry struct {
	// Key is the client's idempotency key.
	Key string
	// Request identifies the request's content, so that a Key which is reused for another request is refused.
	Request string
}

// Create calls WriteOnce, and then waits until gateways have applied the change.
func Create[T any](ctx context.Context, w *Writer, retry Retry, create func(store.Tx) (T, error)) (T, error) {
	result, version, err := WriteOnce(ctx, w, retry, create)
	if err == nil {
		w.Feed.AwaitGateways(ctx, version)
	}
	return result, err
}

// WriteOnce commits a create, unless an earlier try did. It returns the result, and a version of the registry that has the
// object.
func WriteOnce[T any](ctx context.Context, w *Writer, retry Retry, create func(store.Tx) (T, error)) (result T, version int64, err error) {
	version, err = w.Store.Write(ctx, func(tx store.Tx) (err error) {
		var found bool
		if result, found, err = EarlierResult[T](ctx, tx.Reader, retry); found || err != nil {
			return err
		}
		if result, err = create(tx); err != nil || retry.Key == "" {
			return err
		}
		kept, err := retry.receipt(access.CallerOf(ctx))
		if err != nil {
			return err
		}
		sealed, err := kept.seal(result)
		if err != nil {
			return err
		}
		return tx.InsertReceipt(ctx, kept.id, sealed)
	})
	return result, version, err
}

// EarlierResult returns the result of an earlier try at a create, if there was one.
func EarlierResult[T any](ctx context.Context, r store.Reader, retry Retry) (result T, found bool, err error) {
	if retry.Key == "" {
		return result, false, nil
	}
	kept, err := retry.receipt(access.CallerOf(ctx))
	if err != nil {
		return result, false, err
	}
	return readReceipt[T](ctx, r, kept)
}

// Forget drops the receipt of a create that has been undone, so that it can be tried again.
func (r Retry) Forget(ctx context.Context, tx store.Tx) error {
	if r.Key == "" {
		return nil
	}
	kept, err := r.receipt(access.CallerOf(ctx))
	if err != nil {
		return err
	}
	return tx.DeleteReceipt(ctx, kept.id)
}

// receipt says where and how the result of a create is stored. The result is written in the create's own transaction. It
// can hold a secret, so it is encrypted with a key derived from the caller's token, which the registry does not have.
type receipt struct {
	id      string
	key     auth.Key
	request string
}

func (r Retry) receipt(caller access.Caller) (receipt, error) {
	key, err := auth.DeriveKey(caller.Secret(), "receipt "+r.Key)
	return receipt{auth.NewToken(caller.Secret()).Hash(r.Key), key, r.Request}, err
}

func (r receipt) seal(result any) ([]byte, error) {
	text, err := json.Marshal(result)
	if err != nil {
		return nil, fmt.Errorf("write receipt: %w", err)
	}
	return r.key.Seal(string(text), r.request), nil
}

func readReceipt[T any](ctx context.Context, r store.Reader, kept receipt) (result T, found bool, err error) {
	sealed, err := r.Receipt(ctx, kept.id)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return result, false, err
	} else if len(sealed) == 0 {
		return result, false, nil
	}
	text, err := kept.key.Open(sealed, kept.request)
	if err != nil {
		return result, false, refusal.Invalid.Errorf("this idempotency key was used for another request; take a new one for each")
	}
	if err := json.Unmarshal([]byte(text), &result); err != nil {
		return result, false, fmt.Errorf("read receipt: %w", err)
	}
	return result, true, nil
}
