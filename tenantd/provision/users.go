package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/tenantd/survey"
)

// usersPerBatch is how many users are written in one round trip, so that a node that needs all its users is
// stalled only briefly at a time.
const usersPerBatch = 32

// acquire reads the node's users, and reports whether the node may be changed. If so, this term's worker is
// the only one there.
func (n *managedNode) acquire(ctx context.Context, plan *plan) (acquired bool, err error) {
	if err := n.readUsers(ctx, plan); err != nil || n.sawLaterRegistry || !n.reconciler.mayChangeNodes.Load() {
		return false, err
	}
	err = n.ensureSoleWorker(ctx, plan)
	return err == nil && !n.sawLaterRegistry, err
}

// syncUsers gives an acquired node the plan's users, and removes this registry's other users from it.
func (n *managedNode) syncUsers(ctx context.Context, plan *plan) (err error) {
	if err := n.writeJournal(ctx, plan); err != nil {
		return err
	}
	if err := n.writeMark(ctx, plan); err != nil {
		return err
	}
	var notes startNotes
	if !n.reconciler.external {
		notes, err = n.makeSafeForTenants(ctx, plan)
		if err != nil {
			return err
		}
	}
	if err := n.removeSurplusUsers(ctx, plan, notes); err != nil {
		return err
	}
	if err := n.writeDifferingUsers(ctx, plan); err != nil {
		return err
	}
	if n.aclUnsaved {
		// The users work without the file, so a failure here does not fail the poll.
		err := n.saveRestrictedACLFile(ctx, notes)
		n.saveFailures.record(ctx, err)
		n.aclUnsaved = err != nil
	}
	return nil
}

// startNotes names the notes about the node's present start. A name is "" if there is no such note.
type startNotes struct{ run, sanitizing string }

// makeSafeForTenants takes the precautions of restore.go, dumps.go, owners.go and slotmoves.go, which must
// precede giving tenants their users.
func (n *managedNode) makeSafeForTenants(ctx context.Context, plan *plan) (notes startNotes, err error) {
	info, err := n.readInfo(ctx)
	if err != nil {
		return notes, err
	}
	if notes.sanitizing, err = n.ensureSanitizing(ctx, info); err != nil {
		return notes, err
	}
	if notes.run, err = n.checkDump(ctx, plan, info); err != nil {
		return notes, err
	}
	// A node that is out of memory refuses the record, and still needs its users.
	n.ownersFailures.record(ctx, n.recordOwners(ctx, plan, info))
	return notes, n.guardSlotMoves(ctx, info)
}

// removeSurplusUsers deletes this registry's users that are no longer wanted. The notes of slotmoves.go and
// notifications.go are left for the code there to remove.
func (n *managedNode) removeSurplusUsers(ctx context.Context, plan *plan, notes startNotes) error {
	keyring := n.reconciler.Keyring
	journal := keyring.journalUser(plan.history)
	surplus := n.userNames(func(name string) bool {
		_, planned := plan.users[name]
		currentNote := name == journal || name == notes.run || name == notes.sanitizing ||
			strings.HasPrefix(name, keyring.withheldPrefix()) || strings.HasPrefix(name, keyring.notifyingPrefix())
		return keyring.Owns(name) && !planned && !plan.fencing[name] && !n.isCurrentWorker(name) && !currentNote
	})
	if len(surplus) == 0 {
		return nil
	}
	if err := n.removeUsers(ctx, surplus); err != nil {
		return err
	}
	n.reconciler.Hook.Reach(StepRevoked)
	return nil
}

// writeDifferingUsers writes each of the plan's users that the node lacks, or has with other rules.
func (n *managedNode) writeDifferingUsers(ctx context.Context, plan *plan) error {
	var differing []string
	for name := range plan.users {
		if n.users[name] != n.rulesOnNode(plan, name) {
			differing = append(differing, name)
		}
	}
	for batch := range slices.Chunk(differing, usersPerBatch) {
		n.reconciler.Hook.Reach(StepGranting)
		if err := n.writeUsers(ctx, batch, plan); err != nil {
			return err
		}
		n.reconciler.Hook.Reach(StepGranted)
	}
	return nil
}

// readUsers updates n.users and n.sawLaterRegistry. It usually reads only the users' names. It audits the
// node, by reading all rules, if the names are not the expected ones or auditIntervals have passed.
func (n *managedNode) readUsers(ctx context.Context, plan *plan) error {
	if n.users != nil && time.Since(n.audited) < n.reconciler.scaledInterval(auditIntervals, fullRateAuditNodes) {
		names, err := userNames(ctx, n.adminConn)
		if err != nil {
			return err
		}
		unknown := func(name string) bool { _, known := n.users[name]; return !known }
		if len(names) == len(n.users) && !slices.ContainsFunc(names, unknown) {
			return nil
		}
	}
	users, err := listUsers(ctx, n.adminConn)
	if err != nil {
		return err
	}
	for name := range users {
		if written, known := n.users[name]; known && n.reconciler.external {
			users[name] = written // An external node may have got reduced rules, so they cannot be compared.
		}
	}
	// writeJournal leaves it to the audit to have a new journal saved.
	n.aclUnsaved = n.aclUnsaved || plan.historyLoaded.After(n.audited) && !n.reconciler.external
	n.users, n.audited = users, time.Now()
	return n.checkMark(ctx, plan)
}

// ensureSoleWorker leaves the node with a worker of this term, and none of any other. The package comment
// explains the order of the steps.
func (n *managedNode) ensureSoleWorker(ctx context.Context, plan *plan) (err error) {
	rc := n.reconciler
	if _, exists := n.users[n.worker.Name]; !exists {
		if err := n.createWorker(ctx); err != nil {
			return err
		}
	}
	if n.workerConn == nil {
		if n.workerConn, err = survey.Dial(ctx, rc.access(n.worker, 0), n.addr); err != nil {
			return err
		}
	}
	oldWorkers := n.userNames(func(name string) bool {
		return strings.HasPrefix(name, rc.Keyring.workerPrefix()) && !n.isCurrentWorker(name)
	})
	if len(oldWorkers) == 0 {
		return nil
	}
	if err := n.removeUsers(ctx, oldWorkers); err != nil {
		return err
	}
	n.users = nil // One of those workers may have changed the users since they were read.
	return n.readUsers(ctx, plan)
}

// createWorker creates a worker for this term, and checks afterwards that the term is not over.
func (n *managedNode) createWorker(ctx context.Context) error {
	rc := n.reconciler
	if n.workerConn != nil {
		n.workerConn.Close()
		n.workerConn = nil
	}
	// This is not cancelled halfway, which could leave an unused worker on the node.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), survey.Timeout)
	defer cancel()
	if err := rc.Store.CheckLease(ctx, rc.lease); err != nil {
		return err
	}
	worker := rc.Keyring.newWorker(rc.lease)
	want := workerRules(worker)
	if err := n.adminConn.Do(ctx, n.setUser(n.adminConn, worker.Name, want)).Error(); err != nil {
		return fmt.Errorf("ACL SETUSER: %w", err)
	}
	if err := rc.Store.CheckLease(ctx, rc.lease); err != nil {
		return errors.Join(err, deleteUsers(ctx, n.adminConn, []string{worker.Name}))
	}
	n.worker, n.users[worker.Name], n.aclUnsaved = worker, want, true
	return nil
}

// isCurrentWorker reports whether a user is any worker of this term. A node can have several, if it is known
// by two addresses.
func (n *managedNode) isCurrentWorker(name string) bool {
	return strings.HasPrefix(name, n.reconciler.Keyring.termPrefix(n.reconciler.lease))
}

func (n *managedNode) writeUsers(ctx context.Context, names []string, plan *plan) error {
	ctx, cancel := context.WithTimeout(ctx, survey.Timeout)
	defer cancel()
	commands := make([]valkey.Completed, len(names))
	for i, name := range names {
		commands[i] = n.setUser(n.workerConn, name, n.rulesOnNode(plan, name))
	}
	n.aclUnsaved = true
	for i, reply := range n.workerConn.DoMulti(ctx, commands...) {
		if err := reply.Error(); err != nil {
			return fmt.Errorf("ACL SETUSER: %w", err)
		}
		n.users[names[i]] = n.rulesOnNode(plan, names[i])
	}
	n.reconciler.usersWritten.WithLabelValues(n.reconciler.lease.Cluster).Add(float64(len(names)))
	return nil
}

func (n *managedNode) removeUsers(ctx context.Context, names []string) error {
	n.aclUnsaved = true
	for _, name := range names {
		delete(n.users, name)
	}
	return deleteUsers(ctx, n.workerConn, names)
}

func (n *managedNode) userNames(match func(string) bool) (names []string) {
	for name := range n.users {
		if match(name) {
			names = append(names, name)
		}
	}
	return names
}

// foreignDatabases returns the databases to which another registry's users are confined.
func (n *managedNode) foreignDatabases() (numbers []int) {
	for name, r := range n.users {
		if strings.HasPrefix(name, userPrefix) && !n.reconciler.Keyring.Owns(name) {
			numbers = append(numbers, r.databases()...)
		}
	}
	return numbers
}

// do runs one command within survey.Timeout.
func do(ctx context.Context, client valkey.Client, command valkey.Completed) *valkey.ValkeyResult {
	ctx, cancel := context.WithTimeout(ctx, survey.Timeout)
	defer cancel()
	result := client.Do(ctx, command)
	return &result
}

func (n *managedNode) setUser(client valkey.Client, name string, r rules) valkey.Completed {
	if n.reconciler.external {
		return client.B().AclSetuser().Username(name).Rule(r.argumentsFor(n.commands)...).Build()
	}
	return setUser(client, name, r)
}

func setUser(client valkey.Client, name string, r rules) valkey.Completed {
	return client.B().AclSetuser().Username(name).Rule(r.arguments()...).Build()
}

func userNames(ctx context.Context, client valkey.Client) ([]string, error) {
	names, err := do(ctx, client, client.B().AclUsers().Build()).AsStrSlice()
	if err != nil {
		return nil, fmt.Errorf("ACL USERS: %w", err)
	}
	return names, nil
}

func listUsers(ctx context.Context, client valkey.Client) (map[string]rules, error) {
	lines, err := do(ctx, client, client.B().AclList().Build()).AsStrSlice()
	if err != nil {
		return nil, fmt.Errorf("ACL LIST: %w", err)
	}
	return parseUsers(lines), nil
}

func deleteUsers(ctx context.Context, client valkey.Client, names []string) error {
	if err := do(ctx, client, client.B().AclDeluser().Username(names...).Build()).Error(); err != nil {
		return fmt.Errorf("ACL DELUSER: %w", err)
	}
	return nil
}

// saveRestrictedACLFile saves the node's ACL file without the permissions that are unsafe just after a
// restart. Those are RESTORE, unless the node starts with payloads checked, and signing in at all, if the
// node may have a dump. It takes them away, saves, and gives them back in one transaction, so no client finds
// them missing.
func (n *managedNode) saveRestrictedACLFile(ctx context.Context, notes startNotes) error {
	var before, after valkey.Commands
	// Giving a permission back cannot undo a fence that a switch has just raised, since the user still has no
	// keys.
	withhold := func(name, take, give string) {
		before = append(before, n.workerConn.B().AclSetuser().Username(name).Rule(take).Build())
		after = append(after, n.workerConn.B().AclSetuser().Username(name).Rule(give).Build())
	}
	for name, r := range n.users {
		if notes.sanitizing == "" && n.reconciler.Keyring.Owns(name) && restores(name, r) && !n.reconciler.external {
			withhold(name, withholdRestore, grantRestore)
		}
		if n.reconciler.Keyring.offInFile(notes.run, name, r) {
			withhold(name, "off", "on")
		}
	}
	if len(before) == 0 {
		return saveUsers(ctx, n.workerConn)
	}
	ctx, cancel := context.WithTimeout(ctx, survey.Timeout)
	defer cancel()
	replies := n.workerConn.DoMulti(ctx, slices.Concat(
		valkey.Commands{n.workerConn.B().Multi().Build()}, before, valkey.Commands{n.workerConn.B().AclSave().Build()},
		after, valkey.Commands{n.workerConn.B().Exec().Build()})...)
	results, err := replies[len(replies)-1].ToArray()
	for _, result := range results {
		err = cmp.Or(err, result.Error())
	}
	return saveError(err)
}

// saveUsers writes the node's ACL file, if it has one.
func saveUsers(ctx context.Context, client valkey.Client) error {
	return saveError(do(ctx, client, client.B().AclSave().Build()).Error())
}

func saveError(err error) error {
	if err != nil && !strings.Contains(err.Error(), "not configured to use an ACL file") {
		return fmt.Errorf("ACL SAVE: %w", err)
	}
	return nil
}
