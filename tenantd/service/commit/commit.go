// Package commit writes an operation's change to the registry, and waits until gateways and nodes have applied it.
// It also makes changes safe to repeat (Retry, Submit), and guards them against lost updates (Revisions).
package commit

import (
	"log/slog"

	"example.com/leasehold/tenantd/feed"

	"context"
	"errors"
	"strconv"
	"time"

	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/store"
)

// ErrUnchanged gives up a write that has found nothing to do, so that it makes no new version.
var ErrUnchanged = errors.New("nothing has changed")

// DefaultNodeWait is the usual NodeWait.
const DefaultNodeWait = 10 * time.Second

// Writer commits changes. The service of each subject that changes something embeds it.
type Writer struct {
	Store *store.Store
	Feed  *feed.Feed
	// NodeWait is how long an operation waits for its work on nodes.
	NodeWait time.Duration
	Log      *slog.Logger
}

// Write commits a change and waits for the gateways.
func (w *Writer) Write(ctx context.Context, change func(store.Tx) error) error {
	version, err := w.Store.Write(ctx, change)
	if err == nil {
		w.Feed.AwaitGateways(ctx, version)
	}
	return err
}

// AwaitNodes reports whether done came true within NodeWait.
func (w *Writer) AwaitNodes(ctx context.Context, done func() (bool, error)) (bool, error) {
	waitCtx, cancel := context.WithTimeout(ctx, w.NodeWait)
	defer cancel()
	err := w.Store.Await(waitCtx, done)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return false, nil
	}
	return err == nil, err
}

// AwaitUsers reports whether the clusters' nodes got a version's users within NodeWait.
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
