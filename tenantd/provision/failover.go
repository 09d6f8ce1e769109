package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/store"
	"example.com/leasehold/tenantd/survey"
)

const (
	// failoverWait is the time after which Valkey gives up a manual failover.
	failoverWait = 5 * time.Second
	failoverPoll = 20 * time.Millisecond
)

// failOver has a replica take the place of a node that is stuck. The replica
// first gets the users of version, or a client's retry would stall it too.
//
// A standalone primary with no Sentinels is left alone: nothing would tell it
// that it has been replaced, so it would come back as a second primary.
func (rc *reconciler) failOver(ctx context.Context, runaway store.Runaway, version int64) (store.Outcome, error) {
	s := rc.status.Load()
	if len(rc.sentinels) > 0 {
		return rc.failOverBySentinel(ctx, s, runaway, version)
	}
	if s.kind != snapshot.KindCluster {
		return store.NeedsRestart, nil
	}
	serving, replicas, err := rc.shardOf(ctx, s, runaway.Node)
	if err != nil {
		return "", err
	}
	if !serving {
		return store.FailedOver, nil
	}
	var best *reading
	for _, replica := range replicas {
		if r := s.readings[replica]; r.ok() && r.Synced && (best == nil || r.Offset > best.Offset) {
			best = r
		}
	}
	if best == nil {
		return store.NeedsRestart, nil
	}
	heir, err := rc.awaitReading(ctx, best.Addr, func(r *reading) bool { return r.version >= version })
	if err != nil {
		return "", fmt.Errorf("wait for the users on replica %s: %w", best.Addr, err)
	}
	if !heir.Primary {
		if err := survey.Visit(ctx, rc.access(heir.worker, 0), heir.Addr, func(ctx context.Context, client valkey.Client) error {
			return client.Do(ctx, client.B().ClusterFailover().Force().Build()).Error()
		}); err != nil {
			return "", fmt.Errorf("CLUSTER FAILOVER FORCE on %s: %w", heir.Addr, err)
		}
	}
	if _, err := rc.awaitReading(ctx, heir.Addr, func(r *reading) bool { return r.Primary }); err != nil {
		return "", fmt.Errorf("wait for replica %s to be elected: %w", heir.Addr, err)
	}
	return store.FailedOver, nil
}

// shardOf asks another node whether the one at addr serves slots, and for its
// replicas. With no other node to ask, it has none that could help.
func (rc *reconciler) shardOf(ctx context.Context, s *status, addr string) (serving bool, replicas []string, err error) {
	others := slices.DeleteFunc(s.observed.Addrs(), func(other string) bool { return other == addr || !s.readings[other].ok() })
	if len(others) == 0 {
		return true, nil, nil
	}
	err = survey.Visit(ctx, rc.admin, others[0], func(ctx context.Context, client valkey.Client) error {
		view, err := rc.admin.ClusterNodes(ctx, client, others[0])
		if err != nil {
			return err
		}
		index := slices.IndexFunc(view, func(n engine.Node) bool { return n.Addr == addr && len(n.Slots) > 0 })
		if serving = index >= 0; !serving {
			return nil
		}
		lines, err := client.Do(ctx, client.B().ClusterReplicas().NodeId(view[index].ID).Build()).AsStrSlice()
		if err != nil {
			return fmt.Errorf("CLUSTER REPLICAS on %s: %w", others[0], err)
		}
		nodes, err := rc.admin.ParseNodes(strings.Join(lines, "\n"), others[0])
		for _, n := range nodes {
			replicas = append(replicas, n.Addr)
		}
		return err
	})
	return serving, replicas, err
}

// awaitReading returns a good reading of a node once there is one that is wanted.
func (rc *reconciler) awaitReading(ctx context.Context, addr string, wanted func(*reading) bool) (r *reading, err error) {
	err = await(ctx, func() bool {
		r = rc.status.Load().readings[addr]
		return r.ok() && wanted(r)
	})
	return r, err
}

// await polls for a step of a failover.
func await(ctx context.Context, done func() bool) error {
	deadline := time.After(failoverWait)
	for !done() {
		select {
		case <-time.After(failoverPoll):
		case <-deadline:
			return errors.New("it did not happen in " + failoverWait.String())
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
