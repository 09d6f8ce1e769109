// Package pubsub gives each tenant its own channels on servers whose channels are global. A tenant hears and counts
// only its own channels, and its limits keep one message or query from stalling a node that others share.
//
// # Names
//
// The engine's name for a channel is the tenant's prefix, a Kind, and the name that the client gave. Clients see only
// the last part.
//
// # The subscribers' node
//
// On each of a tenant's clusters, every gateway picks the same primary for the tenant's subscribers (Hub.node), and
// each subscriber has its own connection to it. The engine's counts of subscribers are therefore right across gateways,
// and a gateway that dies leaves nothing behind. Clients publish on the tenant's home cluster. Scripts publish wherever
// their keys are, so subscribers listen on every cluster, and during a migration on both sides.
//
// # The steps of a SUBSCRIBE
//
//  1. The session raises the tenant's Barrier (barrier.go), so that later commands on this gateway wait for the
//     subscription. A message that is published through another gateway can still overtake it.
//  2. The Subscriber (subscriber.go) checks the tenant's limits (limits.go, patterns.go) and records the names.
//  3. Its subscriptionSet (subscriptionset.go) gives the command to one Subscription for each cluster.
//  4. Each Subscription (subscription.go) sends it to the subscribers' node. After a broken connection or a change of
//     node, it reconnects and subscribes to everything again. Messages that are published meanwhile are lost.
//  5. The client gets its confirmation. From then on Subscriber.OnPush strips the prefix from each message and passes
//     the message to the client.
//
// # Other uses of channels
//
//   - queries.go answers PUBSUB by asking the subscribers' node.
//   - events.go matches keyspace events, which package events supplies, against this gateway's subscriptions.
//   - redirect.go carries the invalidations of CLIENT TRACKING REDIRECT to a client on any gateway.
//   - signal.go lets a tenant's gateways tell each other that something has changed.
package pubsub
