package provision

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unique"
)

// noteRules returns the rules of a note: a user that is off and has no password, and only records a fact.
func noteRules(scope ...string) rules { return rules{canonicalScope(scope), unique.Make(denyAll)} }

func (k *Keyring) isNote(name string) bool {
	return slices.ContainsFunc([]string{k.markPrefix(), k.journalPrefix(), k.runPrefix(), k.sanitizingPrefix(), k.withheldPrefix(), k.notifyingPrefix()},
		func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func (n *managedNode) writeNote(ctx context.Context, name string, r rules) error {
	if err := do(ctx, n.workerConn, setUser(n.workerConn, name, r)).Error(); err != nil {
		return fmt.Errorf("ACL SETUSER: %w", err)
	}
	n.users[name] = r
	return nil
}
