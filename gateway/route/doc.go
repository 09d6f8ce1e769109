// Package route takes one client's commands to the nodes that hold their keys, and brings back one reply for each.
//
// It follows redirects without changing the order of a client's commands on a key, and sends a command again only if it
// is a read or is known not to have run. Its replies never name a node or a backend user. The gateway's own work, such
// as the ledger's, uses routers too, and so gets the same redirects and deadlines.
//
// # Finding a key's node
//
// A key's hash tag, or else the whole key, is hashed twice (keymap.go):
//
//  1. xxhash picks a partition, and the tenant's table maps the partition to a cluster.
//  2. CRC16 picks the slot, and that cluster's topology gives the slot's node.
//
// With one hash for both, each cluster would get keys for only some of its slots. The clusters know nothing of each
// other, so a tenant can grow past the size at which one cluster's gossip becomes a burden.
//
// A partition and a slot together are a Place. Keys can be used together atomically only if they have the same Place,
// which one hash tag ensures. Being on the same node today is not enough, so resharding never changes which commands
// work. split.go cuts a command such as MGET into one part for each place and merges the replies, and transaction.go
// does the same for a transaction.
//
// # The life of a Call
//
//  1. Router.Send (router.go) waits until the call cannot overtake an earlier one on its keys, and gives it to a
//     backend.Conn.
//  2. Call.Received (call.go) passes an ordinary reply to the call's Waiter.
//  3. If the node rejects the call without running it, as with MOVED, ASK or TRYAGAIN, the call is parked. The router's
//     recovery task (recovery.go) sends the parked calls again in their original order, and new calls wait meanwhile.
//     It follows a redirect only to an address that the cluster's own topology lists.
//
// # Retries
//
// Any call is retried if there was no connection, or if the node said that it is not serving (notServing). Only a read
// is retried if the connection broke after it was sent. Nothing is retried after its deadline or while the node's
// breaker is open, except that a read that was meant for a replica goes to the primary. Nor is a call retried if it
// blocks or watches, or if a later call of its client may have overtaken it. retry.go bounds the retries of each call
// and of each tenant. Redirects do not count as retries.
//
// # A migration's switch
//
// Each epoch of a tenant's placement has its own backend users. tenantd ends an epoch by fencing them: it takes their
// permissions away on every node. It then commits the next epoch, which reaches the gateway in a snapshot.
//
//  1. A node answers a call of the old epoch with NOPERM, or unblocks it. The call did not run, so Call.Received parks
//     it.
//  2. Router.handOver (handover.go) holds the parked calls until the gateway has the next placement. A call whose
//     deadline comes first gets UNAVAILABLE.
//  3. Router.adopt sends them, in order, through a router on the new placement. It finds their keys again first, since
//     a change of mode can separate keys that were together.
//  4. Before its next command, the client's session takes a router on the new placement for good.
package route
