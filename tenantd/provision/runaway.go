package provision

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/store"
	"example.com/leasehold/tenantd/survey"
)

// confirmIntervals is how many intervals a node that does not answer is asked about a runaway script.
const confirmIntervals = 30

// LogRunaway logs a runaway script or command that has its outcome, and counts it in the metrics.
func (p *Provisioner) LogRunaway(r store.Runaway) {
	p.runaways.WithLabelValues(r.Cluster, string(r.Outcome)).Inc()
	log := p.Log.With("tenant", r.TenantName, "cluster", r.Cluster, "node", r.Node, "sha", r.SHA, "outcome", r.Outcome)
	if r.Command != "" {
		log = log.With("command", r.Command)
	}
	switch r.Outcome {
	case api.RunawaySilent:
		log.Warn("a node went silent while it ran a tenant's script or command")
	case api.RunawayFailedOver:
		log.Error("a script cannot be killed; a replica has taken over, and the node must be restarted")
	case api.RunawayNeedsRestart:
		log.Error("a script cannot be killed and no replica can take over; the node serves nobody until it is restarted")
	default:
		log.Warn("a script or command ran away")
	}
}

// runRunawayHandler deals with the scripts that gateways have reported and could not kill. Valkey does not
// kill a script that has written, and does not fail its node over either. A report stays pending until every
// step is done, and each step can be repeated, so the lease's next holder can finish the work.
func (rc *reconciler) runRunawayHandler(ctx context.Context) {
	failures := failureLog{log: rc.log, message: "cannot deal with a runaway script"}
	for {
		select {
		case <-time.After(rc.Interval):
		case <-ctx.Done():
			return
		}
		if rc.status.Load() != nil {
			failures.record(ctx, rc.handleRunaways(ctx))
		}
	}
}

func (rc *reconciler) handleRunaways(ctx context.Context) error {
	readCtx, cancel := context.WithTimeout(ctx, registryTimeout)
	pending, err := rc.Store.PendingRunaways(readCtx, rc.lease)
	cancel()
	errs := []error{err}
	for _, r := range pending {
		errs = append(errs, rc.handleRunaway(ctx, r))
	}
	return errors.Join(errs...)
}

// handleRunaway confirms that the node is still stuck, turns the tenant's scripts off, fails the node over,
// and records the outcome.
func (rc *reconciler) handleRunaway(ctx context.Context, r store.Runaway) (err error) {
	if r.Outcome, err = rc.confirmRunaway(ctx, r); err != nil {
		return err
	}
	if r.Outcome == api.RunawayPending {
		version, err := rc.suspendScripts(ctx, r)
		if err != nil {
			return err
		}
		if r.Outcome, err = rc.failOver(ctx, r, version); err != nil {
			return fmt.Errorf("fail %s over: %w", r.Node, err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	settled, err := rc.Store.RecordRunawayOutcome(ctx, r)
	if settled {
		rc.LogRunaway(r)
	}
	return err
}

// confirmRunaway tries SCRIPT KILL, and returns api.RunawayPending if the node is still stuck. It connects only to
// a member of the cluster, so that a false report cannot send the admin's password elsewhere.
func (rc *reconciler) confirmRunaway(ctx context.Context, r store.Runaway) (api.RunawayOutcome, error) {
	if !slices.Contains(rc.status.Load().observed.Addrs(), r.Node) {
		return api.RunawayUnconfirmed, nil
	}
	err := survey.Visit(ctx, rc.admin, r.Node, func(ctx context.Context, client valkey.Client) error {
		return client.Do(ctx, client.B().ScriptKill().Build()).Error()
	})
	switch {
	case err == nil:
		return api.RunawayKilled, nil
	case strings.HasPrefix(err.Error(), "UNKILLABLE"):
		return api.RunawayPending, nil
	case strings.HasPrefix(err.Error(), "NOTBUSY"):
		return api.RunawayEnded, nil
	case r.Age > confirmIntervals*rc.Interval:
		return api.RunawayUnconfirmed, nil
	}
	return "", fmt.Errorf("SCRIPT KILL on %s: %w", r.Node, err)
}

// suspendScripts turns the tenant's scripts off, and returns a version of the registry that has that change.
func (rc *reconciler) suspendScripts(ctx context.Context, r store.Runaway) (version int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	var suspended bool
	version, err = rc.Store.Read(ctx, func(registry store.Reader) error {
		tenant, err := registry.TenantByID(ctx, r.Tenant)
		suspended = tenant.ScriptsSuspended != ""
		if errors.Is(err, store.ErrNotFound) {
			suspended, err = true, nil // The tenant has been deleted, but its script still blocks the node.
		}
		return err
	})
	if err != nil || suspended {
		return version, err
	}
	reason := fmt.Sprintf("script %s wrote and then did not end, at %s, so it could not be killed; fix it, and have an admin set policy.scripts to true",
		r.SHA, r.At.UTC().Format(time.RFC3339))
	err = rc.write(ctx, func(tx store.Tx) error {
		version = tx.Version
		return tx.SuspendScripts(ctx, r.Tenant, reason)
	})
	return version, err
}
