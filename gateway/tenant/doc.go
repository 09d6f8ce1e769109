// Package tenant holds what a gateway knows of each tenant while it serves it, and keeps that in step with the
// snapshot.
//
// Directory.Apply (directory.go) takes each snapshot, and creates, updates or closes each Tenant (tenant.go). A
// tenant's connections belong to one epoch of its placement (placement.go). A new epoch gets new pools. Each client
// moves to them between two commands, and the old pools stay open for the calls that are still on them.
//
// # A tenant is a database
//
// On each of its clusters, a tenant has one numbered database of the engine for each database that it has used. Its
// backend users are confined to those databases and to a list of commands. Keys are stored as the tenant names them. A
// key prefix would break scripts that build key names, and would make SCAN and DBSIZE cost as much as all tenants'
// data.
//
// A backend connection belongs to one database of one tenant, so a client's SELECT only changes which connections it
// uses. A SELECT inside a transaction does go to the node, and so does a last one that goes back; a node that refuses
// either runs none of the transaction. The gateway puts the engine's numbers into SELECT, MOVE and COPY, and gives a
// script a table of them. For the first use of a database it asks tenantd, and waits for the snapshot that has it
// (changes.go).
//
// # What the engine shares between databases
//
// The gateway scopes each of these to the tenant:
//
//   - Channels get a prefix (package pubsub), and keyspace events are heard only for the tenant's own databases
//     (package events).
//   - The script cache is replaced by the tenant's own, which is in its ledger (package script).
//   - An invalidation is passed on only if the tenant's own key has changed (package tracking).
//   - INFO, SLOWLOG and CLIENT LIST are kept for each tenant, and the gateways' parts meet in the ledger (stats.go,
//     package slowlog, clients.go).
//   - WAIT knows only its own connection's writes. So the gateway sets and deletes a marker key on a dedicated
//     connection, and waits there (handler/wait.go).
//   - FLUSHDB would invalidate the keys of every tracking client and abort slot migrations, so keys are deleted by SCAN
//     and UNLINK (package keyspace).
//   - In Valkey 9.1.0, COPY's option DB passes the user's database rule. So backend users are denied COPY, and the
//     gateway copies by DUMP and RESTORE.
//   - In Valkey 9.1.0, MOVE checks only the destination. That is safe, because a backend connection is never in another
//     tenant's database.
package tenant
