package provision

import (
	"context"
	"strings"
	"unique"

	"example.com/leasehold/internal/engine"
)

// By default Valkey does not sanitize (check) RESTORE payloads, and one wrong byte can then crash the node.
// So before any user is written, tenantd turns the check on. A tenant's read-write user has RESTORE only on a
// node, primary or replica, that has been seen to check payloads.
//
// A setting made with CONFIG SET is lost at a restart. So the ACL file grants RESTORE only if the node started
// with the setting, which it is assumed to do again. A note with the node's run_id records that. On any other
// node, RESTORE is taken from every tenant for each save. That stalls the node, which needs about 0.3 ms to
// describe each user that has changed, at the save and again at the next ACL LIST.
//
// A node whose check is turned off while it runs is exposed until its next poll.

const (
	grantRestore    = "+restore"
	withholdRestore = "-restore"
)

// restores reports whether a user may run RESTORE with a tenant's payloads. A housekeeping user does not
// count, since it restores only what it has dumped itself.
func restores(name string, r rules) bool {
	return strings.HasSuffix(name, "-rw") && strings.Contains(r.commands.Value()+" ", " "+grantRestore+" ")
}

func (k *Keyring) sanitizingPrefix() string { return k.prefix + "sanitizing-run-" }

// ensureSanitizing turns the check of payloads on, if it is off. It returns the name of the note that records
// that the node started with the check on, or "" if that is not known.
func (n *managedNode) ensureSanitizing(ctx context.Context, info nodeInfo) (note string, err error) {
	var refused error
	if engine.Sanitizes(info) {
		note, err = n.noteSanitizing(ctx, info)
	} else {
		set := n.workerConn.B().ConfigSet().ParameterValue().ParameterValue(engine.SanitizeSetting, engine.SanitizeClients).Build()
		refused = do(ctx, n.workerConn, set).Error()
		if refused == nil {
			n.reconciler.log.Warn("the node did not check RESTORE payloads, and now does; add the setting to its configuration file",
				"node", n.addr, "setting", engine.SanitizeSetting+" "+engine.SanitizeClients)
		}
	}
	n.sanitizeFailures.record(ctx, refused)
	n.unsanitized = refused != nil
	return note, err
}

// noteSanitizing writes that note if the node's statistics prove that no setting has changed since it
// started.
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

// rulesOnNode returns the plan's rules for a user, without RESTORE if this node cannot be made to check
// payloads.
func (n *managedNode) rulesOnNode(plan *plan, name string) rules {
	r := plan.users[name]
	if n.unsanitized && restores(name, r) {
		r.commands = unique.Make(strings.TrimSpace(strings.Replace(r.commands.Value()+" ", " "+grantRestore+" ", " ", 1)))
	}
	return r
}
