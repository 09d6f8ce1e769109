package lending

import (
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/snapshot"
)

// overflowScript replaces a tenant's claim. The claim lasts for an hour, in which even an idle tenant is measured
// several times.
const overflowScript = `#!lua flags=allow-oom
redis.call('hdel', KEYS[1], ARGV[1])
local free = tonumber(ARGV[3])
for _, claimed in ipairs(redis.call('hvals', KEYS[1])) do free = free - claimed end
local granted = math.max(math.min(tonumber(ARGV[2]), free), 0)
if granted > 0 then redis.call('hsetex', KEYS[1], 'ex', 3600, 'fields', 1, ARGV[1], granted) end
return granted`

// ClaimOverflow returns the call that replaces a tenant's claim on a node's snapshot.Cluster.OverflowBytes. The
// reply is the bytes granted, which are fewer if other tenants have claimed the rest. The call must be sent as the
// gateway user.
func ClaimOverflow(keys *route.Map, cluster int, addr string, tenant snapshot.TenantID, bytes int64) route.Call {
	key, to := nodeKey(keys.Clusters[cluster], addr, "overflow")
	to.Cluster = cluster
	return route.Eval(to, overflowScript, []string{key}, decimal(int64(tenant)), decimal(bytes), decimal(keys.Clusters[cluster].Config().OverflowBytes))
}
