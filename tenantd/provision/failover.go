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
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/store"
	"example.com/leasehold/tenantd/survey"
)

const (
	// failoverWait is the time after which Valkey gives up a manual failover.
	failoverWait = 5 * time.Second
	failoverPoll = 20 * time.Millisecond
)

// failOver promotes the replica with the most data in place of a node that is stuck in a script. It first
// waits until the replica has the users of version, in which the tenant has no scripts. Otherwise a client's
// retry would stall the replica too.
//
// A standalone primary without Sentinels is not failed over. Nothing would tell it that it has been replaced,
// so it would come back as a second primary.
func (rc *reconciler) failOver(ctx context.Context, runaway store.Runaway, version int64) (api.RunawayOutcome, error) {
	s := rc.status.Load()
	if len(rc.sentinels) > 0 {
		return rc.failOverBySentinel(ctx, s, runaway, version)
	}
	if s.kind != snapshot.KindCluster {
		return api.RunawayNeedsRestart, nil
	}
	serving, replicas, err := rc.shardOf(ctx, s, runaway.Node)
	if err != nil {
		return "", err
	}
	if !serving {
		return api.RunawayFailedOver, nil
	}
	var best *reading
	for _, replica := range replicas {
		if r := s.readings[replica]; r.ok() && r.Synced && (best == nil || r.Offset > best.Offset) {
			best = r
		}
	}
	if best == nil {
		return api.RunawayNeedsRestart, nil
	}
	successor, err := rc.awaitReading(ctx, best.Addr, func(r *reading) bool { return r.version >= version })
	if err != nil {
		return "", fmt.Errorf("wait for the users on replica %s: %w", best.Addr, err)
	}
	if !successor.Primary {
		if err := survey.Visit(ctx, rc.access(successor.worker, 0), successor.Addr, func(ctx context.Context, client valkey.Client) error {
			return client.Do(ctx, client.B().ClusterFailover().Force().Build()).Error()
		}); err != nil {
			return "", fmt.Errorf("CLUSTER FAILOVER FORCE on %s: %w", successor.Addr, err)
		}
	}
	if _, err := rc.awaitReading(ctx, successor.Addr, func(r *reading) bool { return r.Primary }); err != nil {
		return "", fmt.Errorf("wait for replica %s to be elected: %w", successor.Addr, err)
	}
	return api.RunawayFailedOver, nil
}

// shardOf asks another node whether the node at addr still owns slots, and for its replicas. If no other node
// answers, there is no replica that could take over.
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
		serving = index >= 0
		if !serving {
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

// awaitReading waits for a successful reading of a node that satisfies wanted.
func (rc *reconciler) awaitReading(ctx context.Context, addr string, wanted func(*reading) bool) (r *reading, err error) {
	err = await(ctx, func() bool {
		r = rc.status.Load().readings[addr]
		return r.ok() && wanted(r)
	})
	return r, err
}

// await polls done, for up to failoverWait.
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
