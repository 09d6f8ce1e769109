package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/store"
	"example.com/leasehold/tenantd/survey"
)

// failOverBySentinel is failOver for a primary that Sentinels monitor. They would replace it by themselves,
// but only after their down-after-milliseconds.
func (rc *reconciler) failOverBySentinel(ctx context.Context, s *status, r store.Runaway, version int64) (api.RunawayOutcome, error) {
	stuck := r.Node
	// The Sentinel chooses among the replicas, so all of them need the users.
	for addr, last := range s.readings {
		if addr != stuck && last.ok() {
			if _, err := rc.awaitReading(ctx, addr, func(now *reading) bool { return now.version >= version }); err != nil {
				return "", fmt.Errorf("wait for the users on replica %s: %w", addr, err)
			}
		}
	}
	asked, view, err := rc.newestSentinel(ctx)
	if err != nil {
		return "", err
	}
	if view.Primary != stuck {
		return api.RunawayFailedOver, nil
	}
	if !view.FailingOver {
		err := survey.Visit(ctx, asked.access, asked.addr, func(ctx context.Context, client valkey.Client) error {
			return client.Do(ctx, client.B().Arbitrary("SENTINEL", "FAILOVER").Args(asked.name).Build()).Error()
		})
		// A Sentinel also answers NOGOODSLAVE if a replica has merely been slow lately, so that is retried
		// for a while.
		if err != nil && strings.HasPrefix(err.Error(), "NOGOODSLAVE") && (len(view.Readable) == 0 || r.Age > confirmIntervals*rc.Interval) {
			return api.RunawayNeedsRestart, nil
		} else if err != nil {
			return "", fmt.Errorf("SENTINEL FAILOVER on %s: %w", asked.addr, err)
		}
	}
	if err := await(ctx, func() bool {
		return slices.ContainsFunc(rc.status.Load().observed.Nodes, func(n store.Node) bool { return n.Primary && n.Addr != stuck })
	}); err != nil {
		return "", fmt.Errorf("wait for Sentinel %s to promote a replica: %w", asked.addr, err)
	}
	return api.RunawayFailedOver, nil
}

// newestSentinel returns the Sentinel that knows of the latest failover, even one that is still under way. It
// asks them all again, since acting on an old reading could start a second failover.
func (rc *reconciler) newestSentinel(ctx context.Context) (best *managedSentinel, view engine.SentinelView, err error) {
	var errs []error
	for _, s := range rc.sentinels {
		if r := s.last.Load(); r == nil || r.err != nil {
			continue
		}
		errs = append(errs, survey.Visit(ctx, s.access, s.addr, func(ctx context.Context, client valkey.Client) error {
			v, err := engine.AskSentinel(ctx, client, s.name)
			if err == nil && (best == nil || v.Epoch > view.Epoch || v.Epoch == view.Epoch && v.FailingOver) {
				best, view = s, v
			}
			return err
		}))
	}
	if best == nil {
		return nil, view, errors.Join(append(errs, errors.New("no Sentinel answers"))...)
	}
	return best, view, nil
}
