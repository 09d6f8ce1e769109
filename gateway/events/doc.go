// Package events brings a tenant's keyspace events from its nodes to the clients of one gateway. Clients hear only what
// the tenant itself has done, under the tenant's own database numbers, and in the order in which it happened on each
// node. As for any Valkey subscriber, events are lost while a connection to a node is being replaced.
//
// # The path of an event
//
//  1. While any client wants events, the Listener (listener.go) keeps a stream on every primary. It signs in as a user
//     that the engine confines to the channels of the tenant's own databases.
//  2. A stream (stream.go) subscribes to each __keyevent channel by name (names.go), because a node would match every
//     tenant's events against a pattern. It drops or renames the events that are not the tenant's own doing.
//  3. The deliveryQueue (delivery.go) makes the __keyspace form of each event, and gives both forms to
//     pubsub.Hub.Notify, which matches clients' patterns. It also invalidates the key for clients that track in BCAST
//     mode.
//
// # Relabelled events
//
// The gateway carries out eviction, FLUSHDB and COPY with other commands than Valkey does, and those raise other
// events. So each of its scripts first publishes a notice on the tenant's events channel: the next so many events of
// one name are to be renamed or dropped. A script is atomic, so no other event can come between. The other nodes of a
// cluster repeat the notice, so it also identifies the first key, which they do not have.
//
// # Migration
//
// During a migration the Listener has streams on both sides, and passes on only the events of the cluster that serves
// the key. That leaves out the mover's copying. While the tenant is fenced, the mover publishes a notice of the switch
// on every node, so each stream changes sides at exactly the right event. expiries.go handles keys that expire first on
// the side that does not serve them.
package events
