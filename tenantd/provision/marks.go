package provision

import (
	"context"
	"strconv"
	"strings"

	"example.com/leasehold/tenantd/store"
)

// RegistryWarning says what is wrong with a registry that needs recovery, and what to do.
func RegistryWarning(standing store.RegistryState) string {
	if standing == store.Unverified {
		return "the registry may have been restored, and cannot be verified while half of the nodes or more do not answer and no gateway has a snapshot, " +
			"so it serves no new gateway and takes no change; start the nodes, or run `leasehold recover`"
	}
	return "a gateway or a node has seen a later registry than this one, which must have been restored or have lost writes, " +
		"so gateways do not follow it and it takes no change; restore a later backup, or run `leasehold recover`"
}

// StaleWarning is RegistryWarning for one cluster of a stale registry.
func StaleWarning(cluster string) string {
	return "tenantd leaves cluster " + cluster + " alone: " + RegistryWarning(store.Stale)
}

func (k *Keyring) markPrefix() string { return k.prefix + "mark-" }

func (k *Keyring) markUser(mark store.Mark) string {
	return k.markPrefix() + strconv.FormatInt(int64(mark), 10)
}

// markAmong returns the latest mark among a node's users.
func (k *Keyring) markAmong(users map[string]rules) (latest store.Mark) {
	prefix := k.markPrefix()
	for name := range users {
		if digits, ok := strings.CutPrefix(name, prefix); ok {
			mark, _ := strconv.ParseInt(digits, 10, 64) // A malformed name gives 0, which means no mark.
			latest = max(latest, store.Mark(mark))
		}
	}
	return latest
}

// witnessAmong checks the mark and the journal among a node's users against the registry. found is true if
// the registry lacks either, and w then describes what the node has seen.
func (p *Provisioner) witnessAmong(ctx context.Context, clusterID int64, cluster string, users map[string]rules) (w store.Witness, found bool, err error) {
	history, mark := p.Keyring.historyAmong(users), p.Keyring.markAmong(users)
	w.Source = "cluster " + cluster
	if unknown, err := p.Store.UnknownVersions(ctx, history.Mark); err != nil {
		return w, false, err
	} else if len(unknown) > 0 {
		w.Mark, w.Journal = history.Mark, history.Journal
	}
	// A node that an earlier release last wrote to has the cluster's mark, but no journal.
	if known, err := p.Store.KnowsMark(ctx, clusterID, mark); err != nil {
		return w, false, err
	} else if !known && int64(mark) > w.Mark {
		w.Mark, w.Journal = int64(mark), ""
	}
	return w, w.Mark != 0, nil
}

// checkMark looks up the node's mark and journal, unless they are the expected ones. If the registry lacks
// either, it records the node as a witness, which makes the registry Stale, and sets n.sawLaterRegistry.
func (n *managedNode) checkMark(ctx context.Context, plan *plan) error {
	rc := n.reconciler
	mark, history := rc.Keyring.markAmong(n.users), rc.Keyring.historyAmong(n.users)
	if n.sawLaterRegistry || (mark == 0 || mark == plan.mark || mark == n.knownMark) && (history.Mark == 0 || history.Mark == plan.history.Mark) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	witness, found, err := rc.witnessAmong(ctx, rc.lease.ClusterID, rc.lease.Cluster, n.users)
	if found {
		err = rc.Store.AddWitness(ctx, witness)
		n.sawLaterRegistry = err == nil
	} else if err == nil {
		n.knownMark = mark
	}
	return err
}

// writeMark gives the node the plan's mark. This must precede the changes of users that the mark stands for.
func (n *managedNode) writeMark(ctx context.Context, plan *plan) error {
	name := n.reconciler.Keyring.markUser(plan.mark)
	if _, has := n.users[name]; plan.mark != 0 && !has {
		if err := n.writeUsers(ctx, []string{name}, plan); err != nil {
			return err
		}
	}
	n.knownMark = plan.mark
	return nil
}

// checkRegistry reports whether the nodes may be changed: all have been polled, and none has shown the
// registry to be stale. It wakes the nodes when that first becomes true. For a Stale cluster it only records
// what was observed.
func (rc *reconciler) checkRegistry(ctx context.Context, s *status) (trusted bool, err error) {
	switch {
	case rc.cluster.Stale && s.allPolled:
		s.applied = rc.cluster.AppliedVersion
		return false, rc.report(ctx, s)
	case rc.cluster.Stale:
		return false, nil
	case s.sawLaterRegistry:
		rc.mayChangeNodes.Store(false)
		// Recording the witness has ended the term, unless a recovery came first.
		return false, rc.write(ctx, func(tx store.Tx) error { return tx.EndTerm(ctx, rc.lease) })
	case s.allPolled && !rc.mayChangeNodes.Swap(true):
		rc.wakeNodes()
	}
	return rc.mayChangeNodes.Load(), nil
}

// allChecked reports whether every node has answered at least once in this term. A node that has not may be
// the only witness of a later registry, so nothing is wiped until then.
func (all readings) allChecked() bool {
	for _, r := range all {
		if r == nil || r.RunID == "" {
			return false
		}
	}
	return true
}

// checkMarkKept ends the term if the registry has lost a version that this reconciler gave to the nodes. The
// next term begins by checking the nodes again.
func (rc *reconciler) checkMarkKept(ctx context.Context, given int64) error {
	if unknown, err := rc.Store.UnknownVersions(ctx, given); len(unknown) == 0 {
		return err
	}
	if err := rc.write(ctx, func(tx store.Tx) error { return tx.EndTerm(ctx, rc.lease) }); err != nil {
		return err
	}
	return store.ErrLeaseLost
}
