// Package feed serves snapshots to gateways, and lets a write wait until the gateways of every tenantd have
// applied it. A snapshot is all that a gateway needs: the clusters, and its pool's active tenants with their
// placements, backend users and hashed secrets. Package snapshot has the format.
//
// # Polls
//
//  1. Whenever the registry changes, [Feed.Run] builds the snapshots of all pools at the new version (build.go).
//  2. A gateway long-polls with the version that it has applied, which [Feed.Poll] records in the registry.
//  3. The poll returns as soon as there is another version. The gateway gets only the clusters and tenants
//     that have changed, if this tenantd offered its version within the last keptDeltas (snapshotset.go).
//     Otherwise it gets a whole snapshot.
//  4. The gateway's next poll reports the new version, which is what [Feed.AwaitGateways] waits for.
//
// # A stale registry
//
// A registry that was restored from a backup must not take gateways back in time, which would revive revoked
// credentials. So each snapshot has a signed history: the last version that mattered, and a journal of what
// was last withdrawn or changed. A poll names that version. If the registry never had it, the gateway is a
// witness that writes were lost. It gets [ErrWitnessWanted] and posts its snapshot, which [Feed.Witness]
// records. The registry is then stale, and every poll gets a [WithheldError] until an admin has recovered it
// (witness.go). Package provision does the same with nodes as the witnesses.
package feed
