// Package mover keeps one side of a migration equal to the other. It talks only
// to nodes; package migrate decides what to do and records it.
//
// It copies state, never commands. A Syncer subscribes to the leader's keyspace
// notifications and then scans. Both only name keys, for each of which the syncer
// copies what the key holds now, or deletes it. A key has one writer at a time, and
// is in the backlog from each change until a copy that began after it has ended:
//
//	SET k 1    event    claim k, read 1
//	SET k 2    event: k is claimed, so it is marked to go again
//	                    write 1, release k; claim k, read 2, write 2
//
// So an empty backlog after a PING has passed through every subscription means that
// the follower has all that was written before the PING.
//
// Whatever could hide a change or reorder two writes ends the syncer: a lost connection,
// a failover, a moved slot. The next syncer scans both sides again, as a new user. A node
// that has restarted or was flushed ends it with a *loss.Error, before the follower is
// made to match.
//
// A mirrored syncer copies nothing, since gateways write to both sides. It only
// compares them, and deletes what is stale.
package mover
