// Package tracking implements client-side caching: it tells a tenant's clients when keys that they may have cached
// change. A client may get an invalidation that it did not need, but never misses one. No invalidation of a single key
// reveals that another tenant wrote a key of the same name.
//
// A node tracks key names across all databases, so its invalidation is only a hint. The cause may be another tenant's
// key, a flush of any database, or the node's own tracking table being full. The gateway therefore keeps a Table
// (table.go) of which client has read which key, with a digest of the type, value and expiry that the client saw
// (digest.go).
//
// # The steps
//
//  1. Client.Note records the keys before the read is sent.
//  2. The router runs the read in a transaction with the digest script (route/tracked.go), and observation.go stores
//     the digests. The script is admitted and charged as the tenant's node time.
//  3. A node's hint reaches Table.Pushed, which schedules a check of the key (check.go).
//  4. The check takes the digest again, which also makes the node track the key again. Checks have their own
//     connections, with CLIENT NO-TOUCH, so they leave idle times alone. They cost the tenant nothing, since another
//     tenant can cause them, and have a time budget instead. While a key's check waits for that budget, so does the
//     invalidation for the tenant's own write to it.
//  5. Each client whose digest differs gets an invalidation. Every client is compared with what it saw itself, so a
//     value that changes and changes back leaves no cache stale.
//
// A Sink holds an invalidation back until the client's recorded reads have been answered. An invalidation that is meant
// for an older read thus also cancels a newer one, which costs a miss and is never stale.
//
// When a tracking client writes a cached key, digests are taken before and after the write. The clients of that gateway
// then hear of the write along with its reply, and NOLOOP can spare the writer. A node tracks nothing for a connection
// in RESP2, so a check follows each read on one. The hot key cache is one more client of the table.
//
// # Keys that are never cached
//
// A key without a digest is invalidated right after the reply that read it. That happens to a stream, and to a key that
// does not fit in callWeight. It happens to all of a command's keys if they do not pass Fits, if the read blocks, meets
// ASK or fails, if it reads idle times or frequencies, or if a transaction reads between two writes.
//
// While the policy scripts is off, tracked reads run one at a time as the housekeeping user. A transaction that writes
// or watches is then not cached, and NOLOOP spares nothing. session/caching.go decides these cases.
//
// # When everything is invalidated
//
// All keys are invalidated at once, which reveals nothing about any one of them, when a backend connection is lost, the
// slot map or the placement changes, a slot begins to move (backend/moves.go), or checks would wait longer than
// maxCheckDelay.
//
// # Other modes
//
// broadcast.go serves BCAST from keyspace events, and relay.go batches invalidations for REDIRECT.
package tracking
