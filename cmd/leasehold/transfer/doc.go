// Package transfer exports a tenant's keys to an RDB file, and imports them from such a file or from a running server.
//
// It is an ordinary client of a gateway, so the tenant's quotas, isolation and routing apply to it. It never leaves a key
// out without saying so, never leaves a key half written, and never writes to a source. Its memory is several times the
// largest value, and does not grow with the number of keys.
//
// # Export
//
//  1. A scanner reads each database with SCAN, DUMP and PEXPIRETIME (scan.go). A set of the keys seen so far, kept in a
//     temporary file, drops duplicates (seen.go). After anything that may have been a failover, the database is scanned again.
//  2. The keys go to a hidden file, which is renamed once it is complete (export.go). If the process is killed, that file stays.
//
// Each key is as it was when it was read, so the file is not a snapshot of one instant. Gateways send a transfer's reads to
// primaries, whatever the tenant's read_from.
//
// # Import
//
//  1. A file is first read to its end, and is refused if it is damaged or sure not to fit (file.go). A server, or each
//     primary of its cluster, is read with the same scanner as for an export (source.go).
//  2. Entries are collected into batches (import.go).
//  3. The memoryGuard stops the import before a batch would make the tenant evict (memory.go).
//  4. Each key is written with RESTORE. A large collection is built in parts under a temporary name, and then renamed (parts.go).
//
// Unless Job.Replace is set, existing keys are kept, so an interrupted import can simply be run again.
//
// Both directions keep to Job.RatePercent of the tenant's rates (rate.go), and retry a step through a failover (retry.go).
package transfer
