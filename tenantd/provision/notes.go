package provision

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unique"
)

// A note is a user that nobody can sign in as. It records something on a node for tenantd.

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
