// Package store holds all of the registry's SQL.
//
// # Writes and versions
//
// Store.Write runs one write at a time across all tenantds, so whatever a write has checked still holds when it commits.
// That is why concurrent creates cannot overbook a cluster or share a database. Each write gives the registry a new
// version, which rises with the clock. Store.Read sees one version, and Store.Await waits for a condition (store.go, watch.go).
//
// What only describes the system is stored without that lock or a version: usage, gateways' polls and heartbeats, what was
// seen of nodes, and migrations' progress.
//
// # Usage
//
// A gateway's report is stored by one statement, and its serial number makes a repeat count once (reports.go). No quota
// depends on reports. Single reports are kept briefly, in an unlogged table. History is kept by the minute, and is later
// rolled up into hours and days. retention.go has how long everything is kept.
//
// # Detecting a stale registry
//
// A registry is stale if it has lost writes, because it was restored from a backup or Postgres failed over to a lagging
// replica. Acting on it could revive a revoked credential, or wipe a database that has gone to another tenant. Comparing
// version numbers cannot reveal the loss, since the first new write overtakes the lost ones. So the registry keeps a list
// of the versions that it has had, and gives gateways and nodes something to hold against it:
//
//   - A mark is a version that gateways or nodes keep. The registry's mark is the version of its last write that would
//     matter if it were lost. A cluster's mark is the last version at which its databases changed owner or users (marks.go).
//   - The journal lists the last JournalLength subjects that were removed or changed, such as a credential or a tenant's
//     settings, each with its version. It comes with the registry's mark (journal.go). Package feed signs both, so that the
//     gateway token is not enough to invent them.
//   - A witness is a gateway or a node that has a mark which the registry never had (witnesses.go).
//
// tenantd cannot tell a restore from a restart or a failover of Postgres, so it checks after each (state.go):
//
//	Current    --Postgres is a new instance--------------------------------> Checking
//	Checking   --gateways had WitnessWait, and the nodes were polled-------> Current
//	Checking   --after checkTimeout: no gateway, half of the nodes silent--> Unverified
//	Unverified --a gateway follows the registry, or most nodes answer------> Current
//	any state  --a witness is recorded-------------------------------------> Stale
//	Stale, Unverified --an admin recovers the registry---------------------> Current
//
// A write that reached no surviving gateway or node leaves no evidence. If most nodes answer and none saw the lost writes,
// the registry counts as Current until a witness returns. Package service/recovery plans a recovery, and recovery.go has
// its writes.
package store
