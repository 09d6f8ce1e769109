package provision

import (
	"context"
	"strconv"
	"strings"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/store"
)

// Each node keeps the registry's history, in case the registry is restored and no gateway has a snapshot. It
// is a note whose name has the history's version, and whose key pattern is the journal.

func (k *Keyring) journalPrefix() string { return k.prefix + "journal-" }

func (k *Keyring) journalUser(history snapshot.History) string {
	return k.journalPrefix() + strconv.FormatInt(history.Mark, 10)
}

// historyAmong returns the latest history that a node's users hold.
func (k *Keyring) historyAmong(users map[string]rules) (latest snapshot.History) {
	prefix := k.journalPrefix()
	for name, r := range users {
		if digits, ok := strings.CutPrefix(name, prefix); ok {
			if mark, _ := strconv.ParseInt(digits, 10, 64); mark > latest.Mark {
				latest.Mark = mark
				latest.Journal, _ = r.word("~")
			}
		}
	}
	return latest
}

// history returns the registry's history. The reconcilers share the last one, so that a write to the registry
// costs one reading of the journal, and not one for each cluster.
func (p *Provisioner) history(ctx context.Context, r store.Reader) (snapshot.History, error) {
	history, err := r.RegistryHistory(ctx, *p.lastHistory.Load())
	if err == nil {
		p.lastHistory.Store(&history)
	}
	return history, err
}

// writeJournal gives the node the plan's history. The history changes with writes about any cluster, which
// are too frequent to save the ACL file each time. The next audit saves it.
func (n *managedNode) writeJournal(ctx context.Context, plan *plan) error {
	rc := n.reconciler
	name := rc.Keyring.journalUser(plan.history)
	if _, has := n.users[name]; has || rc.external {
		return nil
	}
	older := n.userNames(func(other string) bool { return strings.HasPrefix(other, rc.Keyring.journalPrefix()) })
	if err := n.writeNote(ctx, name, noteRules("~"+plan.history.Journal)); err != nil || len(older) == 0 {
		return err
	}
	for _, other := range older {
		delete(n.users, other)
	}
	return deleteUsers(ctx, n.workerConn, older)
}
