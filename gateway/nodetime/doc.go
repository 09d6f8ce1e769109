// Package nodetime keeps one tenant's slow commands from holding up the others on a node, which runs one command at a
// time. It admits work that can be slow before that is sent, and charges the tenant for the time that it then takes.
// The package knows nothing of sockets: what it needs of nodes is passed in as functions.
//
// # Terms
//
//   - Work is one command, or one run of a script. Package cost says which commands can be slow. The others, such as
//     GET and SET, never come here.
//   - A prediction is the node's count of the elements that a command will visit, times a low figure for each. It
//     costs one more round trip.
//   - A forecast is what the gateway expects of work. It goes by the arguments, any prediction, and what the same
//     work took before. It gives the work a class: quick, unknown or slow.
//   - The window is the expected time of quick work that a tenant may have on a node at once.
//   - A time slice is a period in which a tenant's slow work may have a node that other tenants use.
//
// # Steps
//
//  1. Account.Admit (admit.go) forecasts the work (history.go), and asks the node for a prediction if it needs one.
//     It refuses work that is banned, or is predicted to pass the policy max_command_ms.
//  2. The work queues at the gate for its node (gate.go). Quick work runs together, as far as it fits in the window.
//     Unknown work, such as a script's first run, takes the whole window, and so runs alone. Slow work runs one at
//     a time.
//  3. Slow work also waits until the tenant's earlier slow work is paid for. On a shared node it then waits for a
//     time slice (timeslice.go). The ledger spaces the slices out across all gateways, so that other tenants keep
//     three quarters of the node. While the ledger is away, each gateway keeps to an even part.
//  4. The work is sent with its Ticket. Package backend sends TIME before and after it on the same connection, so
//     the figure is the work's own, whoever else is waiting. The figure arrives even if the client has timed out or
//     left. Ticket.Ran counts it (ticket.go).
//  5. Ticket.Release records the time in the history, and charges an operation for each PerOperation. Slow work is
//     paid for gradually, so the next slow command waits while quick commands go on.
//
// Work that deletes data is never refused for its size, and does not wait for the quota, but it does wait for a time slice.
//
// # Skipping predictions
//
// After runsToSkipPrediction quick runs, a command is no longer predicted, except on keys that may be big (sizes.go).
// Those are the big keys that package memory has published, and keys to which writes through this gateway have lately
// added manyElements. If such runs prove slow, the command is predicted again.
//
// # When a node falls silent
//
// If a node stops answering, package backend calls Ticket.Silenced for the work that had been sent there (bans.go).
// That bans, on every gateway, each script that is new or was slow, and each command that could have been too slow on
// its keys. So a retry does not stall the replica that takes over. If the node answers after all, its own figures
// settle the matter: bans on work that was quick are lifted, and work that took stallTime is recorded.
//
// Bans reach other gateways through the ledger, which the silent node may hold. So for banDelay after a node is back,
// or its replica has taken over, a gateway holds back the work that it would blame, and then reads the bans again.
// A retry that had already been sent to the silent node still runs if that node comes back.
package nodetime
