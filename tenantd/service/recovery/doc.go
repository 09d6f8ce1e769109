// Package recovery brings a stale registry in line with what gateways and nodes have seen. Package store explains how a
// registry is found to be stale, and defines witness, mark and journal.
//
// Recovery never wipes a key, and never leaves a credential, a token or a database with somebody who may have lost it.
// Whatever the evidence cannot confirm is revoked or suspended, for an admin to put right.
//
// # The evidence
//
//   - Every witness's journal says which things changed after the backup, but not how.
//   - A gateway's snapshot says what the credentials and settings of its pool's tenants became.
//   - A node's backend users say which tenant each database belongs to.
//
// If the newest journal does not reach back to the backup, anything may have changed (store.LostChanges.Unrecorded).
//
// # The steps
//
// Plan and Recover build the same plan. Recover then carries it out in one write (recovery.go).
//
//  1. Gateways get store.WitnessWait to send their snapshots, and every node is read.
//  2. Each tenant gets the credentials and settings in the newest snapshot. If no snapshot is recent enough, its changed
//     credentials are revoked, and it is suspended if its settings changed (changes.go).
//  3. Tokens, members and fault rules that changed are removed. Teams and clusters are only listed for review (changes.go).
//  4. Each database is checked against the nodes' users (databases.go). A tenant that has lost a database that serves it is
//     displaced: it is suspended, and gets empty databases. One that has lost only a migration's other side abandons that
//     side. Either way the keys stay on the nodes, in an unclaimed database.
//  5. Extra databases that a tenant first used after the backup are given back to it (extra_databases.go).
//
// # Limits
//
// Objects that were created after the backup are gone, and so is a migration that began after it. A lost tenant's keys stay
// in its databases, and its ledger stays on its home cluster. A gateway that was off during the lost writes serves its old
// snapshot until the registry is recovered.
package recovery
