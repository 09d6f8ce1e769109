// Package provision makes the nodes match the registry. It keeps the backend
// users on every node, and takes tenants through the states that need work on
// nodes:
//
//	creating --database empty, users exist--> active
//	deleting --users gone, database empty on every node--> removed
//
// A migration's databases come and go in the same way. An external cluster's
// database need not be empty, and is never wiped.
//
// Each step is derived from the registry and from what the nodes report, so
// that carrying on after a crash is no different from running normally.
//
// One tenantd at a time holds a cluster's lease and runs a keeper for it. The
// keeper has a goroutine for each node, so a dead node delays only itself. It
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
package provision
