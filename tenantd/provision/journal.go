package provision

import (
	"context"
	"strconv"
	"strings"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/store"
)

// Each node keeps the registry's history for the day when no gateway has it: the mark in a
// user's name, and the journal as that user's key pattern. Nobody can sign in as that user.
// Unlike a key, it is on every node, and survives a restart in the ACL file.

func (k *Keyring) journalPrefix() string { return k.prefix + "journal-" }

func (k *Keyring) journalUser(history snapshot.History) string {
	return k.journalPrefix() + strconv.FormatInt(history.Mark, 10)
}

// historyAmong returns the latest history that a node's users hold.
func (k *Keyring) historyAmong(users map[string]rules) (latest snapshot.History) {
	prefix := k.journalPrefix()
	for name, r := range users {
		if digits, ok := strings.CutPrefix(name, prefix); ok {
			if mark, _ := strconv.ParseInt(digits, 10, 64); mark > latest.Mark { // 0 is none
				latest.Mark = mark
				latest.Journal, _ = r.word("~")
			}
		}
	}
	return latest
}

// history returns the registry's. Reconcilers share it, so that one write costs one reading of the journal.
func (p *Provisioner) history(ctx context.Context, r store.Reader) (snapshot.History, error) {
	history, err := r.RegistryHistory(ctx, *p.lastHistory.Load())
	if err == nil {
		p.lastHistory.Store(&history)
	}
	return history, err
}

// writeJournal gives the node the plan's history. That follows every change anywhere in the
// registry, so it does not have the ACL file saved: the next audit does.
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
