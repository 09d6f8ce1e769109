package keyspace

import (
	"example.com/leasehold/internal/snapshot"
)

// The gateway evicts, flushes and copies keys by other commands than Valkey does, so the node sends the wrong
// keyspace events. Each such script therefore first publishes a notice that says how to relabel the events that
// follow. Nothing can come between the notice and the events, since a script is atomic.
const (
	// RelabelFunction is Lua that publishes "relabel FROM TO COUNT KEY", which says that the next COUNT events of
	// the kind FROM stand for TO. KEY is the SHA-1 of the key in the first event. It is hashed because every node
	// of a cluster passes the notice on.
	RelabelFunction = `local function relabel(channel, from, to, count, key)
  if channel ~= '' and count > 0 then redis.call('publish', channel, table.concat({'relabel', from, to, count, redis.sha1hex(key)}, ' ')) end
end
`
	// RelabelNotice starts such a message.
	RelabelNotice = "relabel "
	// Flushed is the TO of a key that FLUSHDB has removed, for which Valkey has no event.
	Flushed = "flushed"
	// MarkerName is in the name of each key that the gateway writes for itself. Such a key has no events, and is never seen.
	MarkerName = "}leasehold-marker-"
)

// RelabelChannel returns the first argument for RelabelFunction, which is empty unless the tenant has asked for events.
func RelabelChannel(config *snapshot.Tenant) string {
	if config.Policy.NotifyKeyspaceEvents == "" {
		return ""
	}
	return config.ID.EventsChannel()
}
