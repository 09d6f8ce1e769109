package provision

import (
	"context"
	"strings"
	"unique"

	"example.com/leasehold/internal/engine"
)

// A damaged RESTORE payload crashes a node that does not sanitize it, which is Valkey's
// default. So a tenant's read-write user has RESTORE only on a node that has been seen to
// sanitize. The ACL file grants it only where the node started with that setting, and is assumed to do so again.
// A note that names the run of the node records this.
//
// Elsewhere RESTORE is taken from every tenant for each save. That stalls the node, which needs
// about 0.3 ms to describe each user that has changed.

const (
	grantRestore    = "+restore"
	withholdRestore = "-restore"
)

// restores reports whether a user runs tenants' RESTORE. A housekeeping user restores only what it has dumped.
func restores(name string, r rules) bool {
	return strings.HasSuffix(name, "-rw") && strings.Contains(r.commands.Value()+" ", " "+grantRestore+" ")
}

func (k *Keyring) sanitizingPrefix() string { return k.prefix + "sanitizing-run-" }

// ensureSanitizing has the node check payloads, if it does not already. It returns the name of the
// note that says that the node started with the setting, or "" if that is not known.
func (n *managedNode) ensureSanitizing(ctx context.Context, info nodeInfo) (note string, err error) {
	var refused error
	if engine.Sanitizes(info) {
		note, err = n.noteSanitizing(ctx, info)
	} else {
		set := n.workerConn.B().ConfigSet().ParameterValue().ParameterValue(engine.SanitizeSetting, engine.SanitizeClients).Build()
		if refused = do(ctx, n.workerConn, set).Error(); refused == nil {
			n.reconciler.log.Warn("the node did not check RESTORE payloads, and now does; add the setting to its configuration file",
				"node", n.addr, "setting", engine.SanitizeSetting+" "+engine.SanitizeClients)
		}
	}
	n.sanitizeFailures.record(ctx, refused)
	n.unsanitized = refused != nil
	return note, err
}

// noteSanitizing writes the note if the node's statistics show that no setting has been changed since it started.
func (n *managedNode) noteSanitizing(ctx context.Context, info nodeInfo) (note string, err error) {
	note = n.reconciler.Keyring.sanitizingPrefix() + info["run_id"]
	if _, has := n.users[note]; has {
		return note, nil
	}
	if info.executed("config|set") || info.executed("config|resetstat") {
		return "", nil
	}
	n.aclUnsaved = true
	return note, n.writeNote(ctx, note, noteRules())
}

// rulesOnNode returns the rules that one of a plan's users may have on this node.
func (n *managedNode) rulesOnNode(plan *plan, name string) rules {
	r := plan.users[name]
	if n.unsanitized && restores(name, r) {
		r.commands = unique.Make(strings.TrimSpace(strings.Replace(r.commands.Value()+" ", " "+grantRestore+" ", " ", 1)))
	}
	return r
}
