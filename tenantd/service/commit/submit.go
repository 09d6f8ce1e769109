package commit

import (
	"context"
	"errors"
	"time"

	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/store"
)

const (
	// submissionTimeout is how long a submission may run.
	submissionTimeout = time.Minute
	// submissionLease also leaves it time to store its answer.
	submissionLease = submissionTimeout + 5*time.Second
	submissionPoll  = 50 * time.Millisecond
)

// Submit runs act for a request, which may be of any operation, unless the caller has sent the same
// one before. It then returns the answer that act gave that time. Copies of a request run one after
// another, across every tenantd, and a copy runs only if those before it gave no answer to keep.
//
// act goes on if its client hangs up, since a browser drops the first request of a double click.
// The caller's session may have ended, as when the first copy ended it. Such a caller gets an earlier
// answer, but stores nothing.
func Submit[T any](ctx context.Context, w *Writer, caller access.Caller, request string, act func(context.Context) (keep *T)) (earlier *T, err error) {
	kept, err := Retry{Key: "submission " + request, Request: request}.receipt(caller)
	if err != nil {
		return nil, err
	}
	signedIn := caller.Name != ""
	if earlier, err = awaitEarlierCopy[T](ctx, w.Store, kept, signedIn); earlier != nil || err != nil {
		return earlier, err
	} else if !signedIn {
		act(ctx)
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), submissionLease)
	defer cancel()
	actCtx, cancelAct := context.WithTimeout(ctx, submissionTimeout)
	defer cancelAct()
	if answer := act(actCtx); answer == nil {
		err = w.Store.DeleteReceipt(ctx, kept.id)
	} else if sealed, errSeal := kept.seal(answer); errSeal != nil {
		err = errSeal
	} else {
		err = w.Store.FillReceipt(ctx, kept.id, sealed)
	}
	if err != nil { // What act has done stands, so its answer must still be sent.
		w.Log.Warn("the answer to a form was not kept", "error", err)
	}
	return nil, nil
}

// awaitEarlierCopy returns an earlier copy's answer, or nil once no other copy is running.
func awaitEarlierCopy[T any](ctx context.Context, registry *store.Store, kept receipt, claim bool) (*T, error) {
	for {
		var free bool
		var err error
		if claim {
			// A claim that is made must be known, or it would hold up the next copy for its whole lease.
			claimCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), submissionTimeout)
			free, err = registry.ClaimReceipt(claimCtx, kept.id, submissionLease)
			cancel()
		} else if _, err = registry.Receipt(ctx, kept.id); errors.Is(err, store.ErrNotFound) {
			free, err = true, nil
		}
		if free || err != nil {
			return nil, err
		}
		if earlier, found, err := readReceipt[*T](ctx, registry.Reader, kept); found || err != nil {
			return earlier, err
		}
		select {
		case <-time.After(submissionPoll):
		case <-ctx.Done():
			return nil, refusal.Unavailable.Errorf("this was sent before, and has not ended yet; send it again to see how it went")
		}
	}
}

// DryRun returns the refusal that an operation would get, and changes nothing. The operation ends
// with its first write, which is rolled back. So none may change a node before it has written.
func DryRun(ctx context.Context, operation func(context.Context) error) error {
	if err := operation(store.DryRun(ctx)); !errors.Is(err, store.ErrDryRun) {
		return err
	}
	return nil
}
