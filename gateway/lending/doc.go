// Package lending lends the idle memory of a node to tenants that may grow past their quotas, and takes it back as
// other tenants need it. That needs one gateway that serves any tenant of the node, and neither tenantd nor Postgres.
//
// # Terms
//
//   - A borrower is a tenant with a burst_memory above its quota.
//   - A bid says what a borrower has borrowed on one node, and how many hits each further step of memory would
//     bring it, going by its hit-rate curve.
//   - A poll is one gateway's read of a node's used_memory, and usually of its bids too.
//   - A claim is the bytes of a gateway's large writes, which other gateways leave room for.
//
// # Lending and taking back
//
//  1. After each measurement, a borrower's meter (package memory) posts a bid on each of its nodes (bid.go). The
//     bids are a hash on that node (postings.go), and nothing else is stored.
//  2. Every gateway polls every node that lends (Node.poll in node.go). The memory that is lent already, plus what
//     is free below engine.Memory.LendingLimit, goes to the steps that gain most (divide). All gateways read the
//     same figures, so they reach the same division without talking to each other.
//  3. The borrower's next measurement takes its part as its limit (Node.Allowance).
//  4. As other tenants write, there is less to divide. Whichever gateway sees that a borrower is over its part has
//     that tenant measured at once, which evicts the excess (Node.recallExcess). For that, a borrower is in the
//     snapshot of every pool that serves one of its neighbours, though without its credentials.
//
// Bids expire after bidTTL, and are lost in a failover. If a node is full, a borrower without a bid is measured at once.
//
// # Keeping a node from filling
//
// Eviction can be slower than other tenants' writes. So every write to a node that lends first reserves its bytes
// (reservation.go). Each poll lets the gateway write its part of the room below engine.Memory.WriteLimit, and the
// next poll is due when half of that is used (gate.go). A write that is larger than the gateway's part is first
// posted as a claim. Writes that do not fit wait while anything is lent, or for missingBidWait if a bid is missing.
//
// overflow.go is separate from borrowing. It shares out the memory that a node keeps for sharded tenants whose keys
// fall unevenly.
package lending
