// Package handler serves a client's commands. Each one takes these steps, which dispatch.go has in order:
//
//  1. check.go refuses what is malformed or not allowed, in the order in which Valkey checks.
//  2. Package admission applies the tenant's limits.
//  3. Inside MULTI, the command is queued (multi.go).
//  4. Otherwise it is answered from the hot key cache, forwarded as it is, or given to its handler. table.go names the
//     handler of each command, and handlers.go explains the kinds of handler.
//
// # Transactions
//
// The gateway holds a transaction's commands until EXEC and then sends them together, so an open transaction ties up no
// backend connection. EXEC (exec.go) first makes a plan, and runs nothing if that fails. A plan has stages, and a stage
// is a route.Transaction followed by the commands that the gateway answers itself. On a sharded tenant PUBLISH is one
// of those, so it is sent after the rest has run. scriptplan.go adds scripts to a plan.
//
// # WATCH
//
// A watch is state on a backend connection, so a watching client has a dedicated one (multi.go). It sees only the node
// that it was sent to. On a sharded tenant the transaction therefore begins with an EXISTS of the watched keys, and if
// the node redirects that, EXEC reports a conflict. While a slot moves key by key, a watch on a key that is absent or
// has already moved thus conflicts until the move ends. The one change that goes unnoticed is a key that is created and
// deleted while its slot has moved away and back.
package handler
