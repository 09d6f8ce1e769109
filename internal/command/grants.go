package command

import "strings"

// Role is what a backend user is for.
type Role uint8

// The roles of the backend users that gateways sign in as.
const (
	// ReadWrite runs a tenant's commands and scripts.
	ReadWrite Role = iota
	// ReadOnly does so for a read-only credential.
	ReadOnly
	// Housekeeping runs Leasehold's own scripts in a tenant's database.
	Housekeeping
	// Gateway reads the topology, uses the ledger and subscribes.
	Gateway
)

const (
	// connecting lists the commands that the gateway sends around a tenant's own. Scripts cannot call the CLIENT
	// commands, and the user's db rule confines SELECT.
	connecting = "select asking readonly client|tracking client|caching"
	// gatewayCommands can show every tenant's channels and counts of keys, so no tenant's script
	// ever runs as a user that has them.
	gatewayCommands = "ping role info cluster|nodes cluster|slots cluster|shards select asking " +
		"subscribe unsubscribe psubscribe punsubscribe publish pubsub|channels pubsub|numsub " +
		"eval evalsha time del hget hmget hset hsetex hdel hgetall hexists hlen hstrlen hincrby zadd zrem zpopmin " +
		"hkeys hvals hpttl sadd scard smembers script|kill"
)

// Grants returns the ACL rules that allow a role its commands, to follow
// "-@all". They name each command, never a category, so a command that a newer
// engine adds stays denied. Whether the tenant may run scripts matters to
// ReadWrite and ReadOnly alone.
func Grants(role Role, scripts bool) []string {
	names := strings.Fields(gatewayCommands)
	if role != Gateway {
		names = strings.Fields(connecting)
		if role == Housekeeping { // This user checks tracked keys, which must not count as using them.
			names = append(names, "client|no-touch")
		}
		for _, spec := range Commands().All() {
			if spec.grantedTo(role, scripts) {
				names = append(names, spec.Name)
			}
		}
	}
	for i, name := range names {
		names[i] = "+" + name
	}
	return names
}

func (s *Spec) grantedTo(role Role, scripts bool) bool {
	switch {
	case role == ReadOnly && s.NeedsWriteAccess():
		return false
	case role != Housekeeping && !scripts && s.Scripting():
		return false
	}
	return s.granted || s.Handling == Forwarded || s.Handling == Split || s.Handling == Blocking
}
