// Package mover copies a migrating tenant's keys between nodes, and fences the tenant's users for a
// switch. It talks only to nodes. Package migrate decides what to do and records it in the registry;
// its package comment has the steps of a switch.
//
// # Terms
//
//   - The leader is the side of a migration that serves the tenant. The follower is the other side.
//   - A [Mover] holds the connections to both sides' primaries.
//   - A [Syncer] keeps the follower equal to the leader. After a switch, a new one runs the other way.
//   - The backlog is the set of keys that the follower may lack in their present state.
//   - Parity is a comparison of every key on both sides.
//   - A follower is mirrored under the strategy ttl: gateways send each write to both sides. The
//     syncer then copies nothing. It only compares the sides, and deletes the follower's stale keys.
//   - To fence a user is to take away its access to keys and channels.
//
// # Why state is copied
//
// Replaying the tenant's commands on the follower cannot be exact: SPOP, XADD *, scripts, INCR on a key
// that has not arrived yet, and two racing gateways would all make the sides differ. So keyspace
// notifications and scans only name keys. For each name, the syncer copies what the key holds now, or
// deletes it from the follower if it is gone.
//
// One goroutine at a time copies a key. The key is in the backlog from each change until a copy that
// began after that change has ended:
//
//	SET k 1    notification: k is queued          a worker takes k, and reads 1
//	SET k 2    notification: k is being copied,
//	           so it is marked changedAgain       the worker writes 1, and k is queued again
//	                                              a worker takes k, reads 2, and writes 2
//
// A node answers a PING on a subscription after the notifications that were due before it. So if the
// backlog is empty after a PING has passed through every subscription, the follower has everything that
// was written before the PING.
//
// # The life of a syncer
//
//  1. [Mover.Subscribe] subscribes to the notifications of the leader's primaries (subscribe.go). From
//     then on every change enters the backlog (backlog.go).
//  2. [Syncer.Start] scans both sides once, and copies every key (scan.go). Workers copy the backlog
//     meanwhile: small keys in batches of dumps (batch.go), large ones in chunks (chunks.go, streams.go).
//  3. It checks parity again and again, and repairs the keys that differ (parity.go, compare.go).
//     [Syncer.Status] reports InSync once a comparison has passed (status.go).
//  4. For a switch, [Syncer.CheckReady] says whether the backlog is small enough, [Fence.Raise] stops the
//     tenant's writes (fence.go), and [Syncer.Drain] copies what is left (drain.go).
//
// Copying is paced by the migration's limits (pace.go), the nodes' time (nodetime.go) and the follower's
// free memory (room.go).
//
// # Failures
//
// Anything that could hide a change or reorder two writes stops the syncer: a lost connection, a
// failover or a moved slot (monitor.go). Package migrate then starts a new one, which signs in as a new
// user and scans both sides again. If a node has restarted or was flushed, the syncer stops with a
// *loss.Error before it deletes anything from the follower, which may now hold the only copy (primaries.go).
package mover
