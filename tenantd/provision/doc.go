// Package provision makes the nodes match the registry. It keeps the backend users on every node, since
// Valkey does not replicate users, and takes tenants through the states that need work on nodes:
//
//	creating --its databases are empty, and its users exist--> active
//	deleting --its users and keys are gone from every node--> removed
//
// A migration's databases come and go in the same way, and a tenant's extra databases in the stages of
// store.Stage. A database that holds unknown keys is neither handed out nor wiped. The exception is an
// external cluster, whose databases are adopted with their keys, and are never wiped.
//
// Each step follows from the registry and from what the nodes report. So carrying on after a crash is no
// different from running normally, and any tenantd can finish what another began.
//
// # Terms
//
//   - A resident is a tenant as one of its clusters sees it: its databases there, and its state.
//   - A term is the time for which one tenantd holds a cluster's lease without a break.
//   - A plan is what one version of the registry asks of a cluster's nodes.
//   - A poll brings one node in line with the plan, and yields a reading of that node.
//   - A status sums up the latest readings. A version is applied once every node that answers has its users.
//   - A note is an ACL user that nobody can sign in as, whose name or rules record a fact on the node.
//     Unlike a key, it can be on every node, belongs to no slot, and survives a restart in the ACL file.
//
// # The reconciler
//
// The holder of a cluster's lease runs one reconciler for it (provisioner.go), which repeats these steps
// (reconciler.go):
//
//  1. It loads a plan from the registry (plan.go).
//  2. A goroutine for each node polls it, so that a dead node delays only itself (node.go, users.go).
//  3. It works out the cluster's members (members.go), and sums their readings up in a status (status.go).
//  4. It records the status in the registry, and marks as ready the databases that the status shows to be
//     empty and to have their users (advance.go, extra.go).
//
// Other goroutines wipe deleted tenants (wipe.go), copy the nodes' slow commands (slowlog.go), deal with
// scripts that cannot be killed (runaway.go, failover.go), and poll each Sentinel (sentinel.go).
//
// # Backend users
//
// Their names start with "lh-" and the registry's id (keyring.go). The rest of a name tells its purpose:
//
//	tID-TAG-rw, -ro     a tenant's commands, or only its reads; one set for each cluster and epoch
//	tID-TAG-hk          housekeeping: Leasehold's own commands and scripts in the tenant's databases
//	tID-events-...-ev   subscribing to a tenant's keyspace events
//	gateway-...         reading the topology and INFO, the ledger's keys, and publishing and subscribing
//	mover-...           copying a migrating tenant's keys; a new one for each scan
//	worker-...          tenantd's changes to one node during one term
//
// These are the notes:
//
//	mark-...            the cluster's latest mark (marks.go)
//	journal-...         the registry's latest changes (journal.go)
//	run-...             this start of the node has been checked for a dump (dumps.go)
//	sanitizing-run-...  this start of the node checked RESTORE payloads from the beginning (restore.go)
//	notifying-...       the notification setting to go back to (notifications.go)
//	withheld-...        a user from which CLUSTER MIGRATESLOTS has been taken (slotmoves.go)
//
// Users with other names are left alone, except as slotmoves.go describes.
//
// # A holder that was paused
//
// A tenantd that was paused may wake up after its term, and act on an old plan. To make that harmless, every
// change to a node goes through a worker user:
//
//  1. The holder creates a worker with a new name, as the cluster's admin.
//  2. It checks in Postgres that its term is still the current one.
//  3. It deletes the workers of other terms, which closes their connections.
//  4. Only then does it read the node's users and change them, wipe, or fail over.
//
// If an old holder passed step 2, its worker existed before the new term began, so the new holder's step 3
// removes it. If it did not pass step 2, it never uses that worker.
//
// # A stale registry
//
// A registry is stale if it has lost writes, because it was restored from a backup or Postgres failed over to
// a lagging replica. It may then show a database as a tenant's although the database has since gone to
// another. Acting on that would wipe the other tenant's keys, or expose them. Comparing version numbers cannot
// reveal this, since versions follow the clock, and the first new write overtakes those that were lost.
//
// So the registry keeps every version that it has had. A version at which a cluster's databases changed
// owner or users is a mark of that cluster. Before any other change, a node gets the latest mark, and the
// registry's journal of what was last withdrawn or changed. A node that is merely behind, as after a restart
// from an old ACL file, has versions that the registry knows. A node or a gateway that has an unknown
// version is a witness: it proves that the registry is stale.
//
//   - A term begins by only reading. No node is changed until all have been polled, since a node that has lost
//     its users may hold the same keys as one that could be a witness.
//   - A reconciler ends its term if a version that it gave to the nodes vanishes from the registry.
//   - A witness makes every cluster Stale. The registry records that, since the witness itself can be lost.
//     Reconcilers then only read, and report no version as applied. So nothing that waits for the nodes goes
//     ahead, migrations included.
//
// The nodes thus keep the users that the later registry gave them. A user's name has its tenant and epoch,
// and its rules have the databases. From that [Evidence], an admin's recovery tells which databases still
// belong to the tenant that the registry names.
package provision
