package keyspace

import (
	"example.com/leasehold/internal/snapshot"
)

// The gateway does some things by other commands than Valkey does, and those have other keyspace
// events. Its script therefore first publishes how the next ones are to be taken. Nothing can
// come between that message and the events, since the script is atomic.
const (
	// RelabelFunction is Lua that publishes "relabel FROM TO COUNT KEY". So many events FROM follow, and stand
	// for TO. KEY is the SHA-1 of the name in the first, because every node of a cluster passes the message on.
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
