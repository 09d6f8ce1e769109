// Package commit writes an operation's change to the registry, and waits until gateways and nodes have applied it.
// It also makes changes safe to repeat (Retry, Submit), and guards them against lost updates (Revisions).
package commit

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/feed"
	"example.com/leasehold/tenantd/refusal"
	"example.com/leasehold/tenantd/store"
)

// ErrUnchanged is returned from a write that has found nothing to do. It rolls the write back, so that the registry gets
// no new version.
var ErrUnchanged = errors.New("nothing has changed")

// DefaultNodeWait is the NodeWait of a tenantd that is not told otherwise.
const DefaultNodeWait = 10 * time.Second

// Writer commits changes. The service of each subject that changes something embeds it.
type Writer struct {
	Store *store.Store
	Feed  *feed.Feed
	// NodeWait is how long an operation waits for its work on nodes.
	NodeWait time.Duration
	Log      *slog.Logger
}

// Write commits a change, and waits until gateways have applied it.
func (w *Writer) Write(ctx context.Context, change func(store.Tx) error) error {
	version, err := w.Store.Write(ctx, change)
	if err == nil {
		w.Feed.AwaitGateways(ctx, version)
	}
	return err
}

// AwaitNodes waits up to NodeWait for done to return true, and reports whether it did.
func (w *Writer) AwaitNodes(ctx context.Context, done func() (bool, error)) (bool, error) {
	waitCtx, cancel := context.WithTimeout(ctx, w.NodeWait)
	defer cancel()
	err := w.Store.Await(waitCtx, done)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return false, nil
	}
	return err == nil, err
}

// AwaitUsers waits up to NodeWait for the clusters' nodes to get the backend users of a registry version, and reports
// whether they did.
func (w *Writer) AwaitUsers(ctx context.Context, clusters []string, version int64) (bool, error) {
	return w.AwaitNodes(ctx, func() (bool, error) {
		behind, err := w.Store.ClustersBehind(ctx, clusters, version)
		return behind == 0, err
	})
}

// SortableID returns an id that sorts after those of earlier writes.
func SortableID(tx store.Tx) string {
	return strconv.FormatInt(tx.Version, 36) + "-" + auth.NewID()[:6]
}

// DryRun returns the refusal that an operation would get, and changes nothing. The operation ends at its first write,
// which is rolled back. That is why no operation may change a node before it has written to the registry.
func DryRun(ctx context.Context, operation func(context.Context) error) error {
	if err := operation(store.DryRun(ctx)); !errors.Is(err, store.ErrDryRun) {
		return err
	}
	return nil
}

// Revisions lists the revisions of which an object must have one in order to be changed or deleted, as in HTTP's If-Match.
// Nil allows any.
type Revisions []string

// Check refuses an object that has another revision. It must run in the write that changes the object.
func (r Revisions) Check(object api.Revised) error {
	if r != nil && !slices.Contains(r, object.Revision) {
		return refusal.Stale.Errorf("somebody else has changed this since you read it; read it again, and repeat your change")
	}
	return nil
}
