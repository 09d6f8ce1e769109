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
	// submissionTimeout is how long the act of a Submit may run.
	submissionTimeout = time.Minute
	// submissionLease is how long a request holds its claim. It leaves time to store the answer after submissionTimeout.
	submissionLease = submissionTimeout + 5*time.Second
	// submissionPoll is how often a repeat looks for the answer of the copy that is running.
	submissionPoll = 50 * time.Millisecond
)

// Submit makes any of the console's forms safe to send twice. It runs act, unless the caller has sent the same request
// before and act returned an answer to keep. In that case it returns that earlier answer. Copies of a request run one
// after another, across all tenantds.
//
// act goes on if the client hangs up, since a browser drops the first request of a double click. The caller may no longer
// be signed in, as when the first copy ended the session. Such a caller can get an earlier answer, but stores none.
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
	if err != nil { // act's changes are committed, so its answer must still be sent.
		w.Log.Warn("the answer to a form was not kept", "error", err)
	}
	return nil, nil
}

// awaitEarlierCopy waits while another copy of the request is running, and returns that copy's answer, or nil if it left
// none. With claim, a nil result means that this copy now holds the claim, and later copies wait for it.
func awaitEarlierCopy[T any](ctx context.Context, registry *store.Store, kept receipt, claim bool) (*T, error) {
	for {
		var free bool
		var err error
		if claim {
			// The claim must not be cancelled half way. One that was stored without our knowing would block the next copy for its
			// whole lease.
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
