// Package provision makes the nodes match the registry. It keeps the backend
// users on every node, and takes tenants through the states that need work on
// nodes:
//
//	creating --database empty, users exist--> active
//	deleting --users gone, database empty on every node--> removed
//
// A tenant's other databases are added on first use, in the stages of store.Stage, and go with its
// database 0. A migration's databases come and go in the same way. An external cluster's
// database need not be empty, and is never wiped.
//
// Each step is derived from the registry and from what the nodes report, so
// that carrying on after a crash is no different from running normally.
//
// One tenantd at a time holds a cluster's lease and runs a reconciler for it. The
// reconciler has a goroutine for each node, so a dead node delays only itself. It
// also collects the nodes' slow commands, and deals with scripts that cannot
// be killed. Where Sentinels choose the primary, a goroutine for each of them
// asks it for the nodes, and keeps the gateway user there.
//
// A holder that was paused may wake after its term and act on an old plan. To
// make that harmless, every change to a node goes through a worker user:
//
//  1. The holder creates a worker with a new name, as the cluster's admin.
//  2. It checks in Postgres that its term is still the current one.
//  3. It deletes the workers of other terms, which closes their connections.
//  4. Only then does it read the node's users and change them, wipe, or
//     fail over.
//
// If an old holder passed step 2, its worker existed before the new term
// began, so the new holder's step 3 removes it. If it did not, it never uses
// that worker.
//
// # A stale registry
//
// A registry that was restored, or whose Postgres failed over to a lagging
// replica, may give a database to a tenant that has since left it. Acting on that
// would wipe the next tenant's keys, or show them. Versions cannot reveal it, since
// they follow the clock and the first write overtakes those that were lost.
//
// So the registry keeps for ever the versions that it has had. Those at which a cluster's
// databases changed hands or users are the cluster's marks. A node gets the latest, and the
// whole registry's journal, before any other change. A node that is merely behind, as after a
// restart from an old ACL file, bears versions that the registry has. One that bears
// another has seen a past that this registry lacks, whatever was written since.
//
//   - A term begins by only reading. No node is changed until all have been tried,
//     since one that has lost its users may hold the same keys as one that has not.
//   - A reconciler whose own last mark vanishes from the registry ends its term.
//   - An unknown version, on a node or a gateway, makes every cluster Stale. That is recorded,
//     since a witness can be lost. Reconcilers then only watch, and report no version as applied,
//     so whatever waits for nodes, movers included, does not go ahead.
//
// The nodes thus keep the users that the later registry gave them. A user's name has
// its tenant and epoch, and its rules the database, so they are Evidence for an
// admin's recovery of which databases are still whose the registry says.
package provision
