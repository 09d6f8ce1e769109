// Package gateway is the data plane: it serves tenants over RESP from the latest snapshot of the registry, and needs
// tenantd only to hear of changes. It holds nothing that cannot be rebuilt, so a client can use any gateway of its
// tenant's pool.
//
// # This package
//
// Run (gateway.go) starts the event loops and wires the packages below together. The other files talk to tenantd.
// feed.go long-polls for snapshots and gives each to tenant.Directory, and saved.go keeps the latest on disk to restart
// from. change.go asks for the changes that a tenant's own commands need. heartbeat.go and report.go send the gateway's
// state and its tenants' usage.
//
// # The path of a GET
//
// For an ordinary GET, every step runs on the event loop that owns the client's socket, so none needs a lock for the
// connection. Only a command that is very large, or that must block, continues on a goroutine.
// The gateway finds where each request and reply ends, and forwards the bytes. It decodes only errors, pushes and the
// replies that it must merge.
//
//  1. loop/loop.go finds the socket readable, and loop/scheduler.go gives the client a turn.
//  2. connection/conn.go reads the socket once, and resp/request.go frames each command in the read buffer.
//  3. handler/dispatch.go looks the command up in the table of internal/command. Session.Begin, in session/request.go,
//     reserves its position among the client's replies, and handler/check.go checks its arity and permission.
//  4. admission/admit.go applies the tenant's limits. A GET pays only the rates, and may wait for them or be refused.
//  5. session/hot.go answers from the hot key cache if it can. Otherwise Request.Forward, in session/request.go, makes
//     a route.Call, whose cluster and slot come from route/keymap.go.
//  6. route/router.go picks the node and the connection, and backend/conn.go queues the command there. At the end of
//     its pass, the loop writes the commands of all the tenant's clients together.
//  7. In a later pass, backend/conn.go reads the reply and matches it to the command by its position. Call.Received, in
//     route/call.go, has the command sent again after a redirect, and passes any other reply to Request.Answer.
//  8. session/request.go counts the reply, and connection/replies.go writes it once all earlier replies have been
//     written.
//
// A write also pays the memory quota in step 4, which is what starts an eviction: see package memory. A migration's
// switch shows in step 7, as a node's refusal: see "A migration's switch" in package route. Package handler serves the
// commands that are not simply forwarded.
package gateway
