package lending

import (
	"fmt"

	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
)

// nodeKey returns the name and place of a key that describes one primary. The key is on that primary, in the
// ledgers' database. Its name changes with a failover, or if the node's first slot moves. The old key then
// expires, and the tenants' meters fill the new one.
func nodeKey(cluster *backend.Cluster, addr, name string) (key string, to route.Target) {
	to.Slot = cluster.Topology().FirstSlot(addr)
	return fmt.Sprintf("%s%d:{%d}:%s:%s", snapshot.LedgerKeys, snapshot.LedgerFormat, keyhash.NumberInSlot(to.Slot), name, addr), to
}
