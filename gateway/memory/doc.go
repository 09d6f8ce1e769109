// Package memory holds a tenant to its memory quota. Valkey has no limit for one database, and its own eviction
// would take any tenant's keys. So nodes run with noeviction, and gateways measure each tenant and evict for it.
//
// Use can pass a limit by about a tenth between two measurements (withSlack). Neither tenantd nor Postgres is needed.
//
// # Terms
//
//   - Use is the MEMORY USAGE of the tenant's keys in all its databases, plus snapshot.KeyOverhead for each.
//   - The limit is the quota, plus whatever the tenant may borrow (package lending). A sharded tenant also has
//     a cap on each node.
//   - A key is unevictable if the tenant's eviction policy does not let it be evicted.
//   - A measurement estimates use, evicts what is over the limit, and says how much room is left. The meter is
//     the code that takes it.
//   - The ledger is the state that the gateways of a tenant share, kept in Valkey (package ledger).
//   - Credit is that room, in bytes. The ledger divides it among the gateways, and each write spends some.
//   - A round is one run of a Quota's background job. It renews the gateway's credit, and may take a measurement.
//   - A big key is one that is measured by itself instead of being sampled (bigBytes). A candidate is a key that
//     may have become big. The listed keys of a measurement are both together.
//
// # From a write to an eviction
//
// Eviction is never part of a write. Writes use up credit, which brings on a measurement, and that evicts.
//
//  1. Package admission asks what a command may add (Quota.PriceOf in price.go, or Bill for a transaction), and
//     pays that from the gateway's credit (Quota.TrySpend in spend.go). If there is too little, the write waits
//     in a queue (Quota.Spend).
//  2. When half of the gateway's credit is spent, or a write waits, a round starts (Quota.round in round.go) and
//     asks the ledger for more (credit.go).
//  3. If half of the last measurement's room has been granted, or that measurement is too old, the ledger elects
//     the asking gateway to take the next (credit.lua in package ledger). It elects one gateway at a time.
//  4. That gateway runs its meter (meter.run in meter.go), which first estimates the use of each database on each
//     node (measure.go, sample.go, sample.lua and usage.go).
//  5. The meter works out the caps (overflow.go) and the limit (borrow.go). It then decides how many bytes must go,
//     first on each node that is over its cap, and then over all nodes (enforcement.evict in enforce.go). A borrower
//     that must give memory back loses its very big keys before either (eviction.freeBigKeys).
//  6. It evicts those bytes (eviction.free in evict.go). Each call of evict.lua scans one page of one database,
//     and unlinks that page's idlest keys, by OBJECT IDLETIME. At first only keys among the tenant's idlestShare
//     are taken, as judged from the sample. If those run out, any evictable key is taken. Eviction pauses after
//     evictFor, and the next measurement, which then follows at once, goes on from the same cursors.
//  7. The meter works out the room that is left (enforcement.setCredit), and the gateway publishes the measurement
//     in the ledger. Each gateway's next round gets credit from it, and admits the waiting writes
//     (Quota.answerWaiters).
//
// If nothing more can be evicted and the tenant is still over its quota, the measurement is Full, and writes that
// add data get OOM (refusal.go). Only a recent measurement that began after the last delete through this gateway
// counts for that, so deleting keys makes room at once. A write also gets OOM if it is larger than the whole quota or a
// node's cap (Quota.Spend), or if its time runs out while the tenant is near its limit (Quota.timeoutError).
//
// # Measuring
//
// A database's use is its number of keys times the mean size of a random sample. The sample is larger where sizes
// vary more. A sample would miss one huge key among many small ones, so big keys are measured one by one. They are
// found in two ways: gateways name the keys that take the most written bytes (candidates.go), and a slow scan finds
// any others. Every script stops after about 3 ms (step.lua), so that other tenants of the node hardly notice it.
// The big keys, the cursors and the last figures pass from one measurement to the next in the notes (notes.go).
//
// A tenant that is written to is measured about every activeMaxAge, and an idle one less and less often, so expiry
// can take up to longestIdle to show. round.go has the intervals. A busy gateway defers the measurements of tenants
// that have ample room (routine.go).
//
// # Failures
//
//   - While the ledger is away, each gateway measures and evicts by itself, and takes an even share of the room
//     (Quota.meterLocally).
//   - A node that does not answer keeps its last figures, and is skipped until it answers a PING (silent.go). While
//     it holds up a round, writes are admitted on debt (overdraft.go).
//   - When a primary restarts or is replaced, package tenant calls Quota.MeasureSoon for the cluster's tenants.
//   - The credit of a gateway that dies expires in the ledger.
//
// # Scripts and borrowing
//
// A script cannot be priced beforehand, so each run gets an allowance (allowance.go). A write to a node that lends
// memory must also reserve room on that node (reserve.go).
package memory
