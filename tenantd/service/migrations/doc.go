// Package migrations starts migrations, plans those that rebalance clusters, and asks for their steps. It changes only the
// registry. Package migrate carries the requests out, and explains the phases.
//
// A migration has two sides. The leader serves the tenant, and the follower is kept as a copy. A switch or a rollback makes
// them change places.
//
//   - Create checks that the clusters serve, and reserves the follower's databases (create.go).
//   - Switch and Rollback store a request in the migration's row, and wait for the mover to answer it there. If the leader is
//     down or has lost keys, they go ahead only if the admin accepts the loss (steps.go).
//   - Decommission and Cancel end the migration, and mark the follower to be wiped. They too need the loss accepted if the
//     follower may have the last copy of some keys (steps.go).
//   - A team cannot see migrations, but starts an automatic one by changing its tenant's mode (mode.go).
//   - Plan and Apply start many at once, to even out or drain clusters (rebalance.go).
package migrations
