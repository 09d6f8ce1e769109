// Package migrate takes migrations through their phases:
//
//	dual_write <--> ready --switch--> switched --decommission--> done
//	    |             |  <--rollback--
//	    +-------------+--cancel--> cancelled
//
// With the strategy copy, a switch or a rollback loses no acknowledged write, and revives no deleted key.
//
// # Terms
//
//   - A migration has two sides: the tenant's old clusters and its new ones. The leader is the side that
//     serves the tenant, and the follower is the other. A switch makes the new side the leader, and a
//     rollback the old one. The code is the same for both.
//   - The strategy says how the follower gets its keys. With copy, the mover copies them all. With ttl, which is for
//     a cache whose keys all expire, gateways send each write to both sides until the older keys have expired.
//   - The ledger is the state that a tenant's gateways share. It is kept on one cluster, the tenant's home cluster.
//   - The pause limit is the longest that a switch may hold the tenant's commands. Each migration has its own.
//   - An epoch is one version of a tenant's placement. Each epoch has its own backend users, which
//     gateways sign in as. Package provision puts the next epoch's users on the nodes ahead of time.
//   - To fence an epoch is to take all access to keys away from its users. A fence is never lifted.
//   - The mover user is the backend user that copies keys. Its name contains the migration's mover tag.
//   - Stray keys are copies that a cluster holds for the follower, while it is also part of the leader.
//     Gateways hide them from the tenant.
//
// # The driver
//
// The API only writes to the registry: it stores a request for a switch or a rollback, or ends the
// migration. The tenantd that holds the migration's lease runs a driver, which does all work on nodes,
// through package mover (runner.go). The driver makes attempts until the migration has ended (driver.go).
// An attempt checks both sides, starts a mover.Syncer, and then supervises it: it records progress, and
// acts on requests (supervise.go). A migration is ready for as long as its syncer is in sync. After a cancel
// or a decommission, the driver deletes the stray keys, and package provision wipes the rest.
//
// # A switch
//
// The function switchSides, in switch.go, takes these steps. The tenant's commands wait from step 4 until
// its gateways hear of step 6. With the strategy ttl, gateways hold writes as soon as they hear of step 2, so that no
// write reaches only one side.
//
//  1. Prepare. Check that the follower is in sync and that the backlog can be copied within the pause
//     limit, and connect to every node. A refusal here costs the tenant nothing.
//  2. Record in the registry that the migration is fencing, and wait until package provision has seen
//     that. From then on it does not rewrite the epoch's users, which would undo the fence.
//  3. Subscribe to the follower's changes, so that the reverse syncer misses no write after the commit.
//  4. Fence the epoch on every node, replicas included, and end its users' blocked commands.
//  5. Copy the ledger if the tenant's home cluster changes, and drain the syncer. The sides are now equal.
//  6. Commit the next epoch, with the follower as leader. This one write to the registry is the switch.
//  7. Start the reverse syncer, which keeps the former leader in sync for a rollback.
//
// A node answers a fenced user's command with NOPERM, so a gateway knows that the command did not run.
// The gateway holds it until a snapshot brings the next epoch, and then sends it there, in order (see
// package gateway/route). A gateway that misses that snapshot has only fenced users, so it cannot write to
// the old side.
//
// If one of steps 2 to 5 fails, or steps 4 and 5 outlast the pause limit, abortSwitch commits the next
// epoch with the leader unchanged. The held commands then run where they would have run anyway. There are two
// exceptions. If the record of step 2 cannot be written, nothing has been fenced, and the attempt just ends. If the
// registry turns out to be stale, the attempt ends too, since an abort would hand out users that may be in use elsewhere.
//
// # Crashes
//
// The lease's holder may die at any step, or be paused and wake up after another tenantd has taken over.
// Three rules make that safe:
//
//   - Keys are written only as the mover user. Each attempt replaces that user and waits until the nodes
//     have dropped the previous one, so no write of an earlier attempt can land later.
//   - A driver that finds the record of step 2 aborts that switch. Users that may have been fenced are
//     thus never needed again, and an old holder that fences them late harms nobody.
//   - The commit checks the lease. Before the commit the old side has every write, and after it the new
//     side has.
//
// # A lost side
//
// The follower may hold the last good copy of the tenant's keys. So before anything is copied or wiped,
// the leader's primaries are compared with their stored readings (sides.go, and package loss). Once the
// leader may have lost keys, the follower is left as it is, until an admin accepts the loss and either has
// the follower take over (takeover.go) or gives it up.
//
// # A stale registry
//
// A registry that was restored from a backup may show a migration that has since gone further. Package
// provision applies no version of such a registry. So before the driver copies, sweeps, fences or aborts,
// it writes a new version and waits until the nodes have it (awaitUsers).
package migrate
