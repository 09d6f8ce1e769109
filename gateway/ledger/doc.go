// Package ledger is the state that gateways share about a tenant. It is stored in Valkey, on the tenant's home
// cluster, so that quotas hold across gateways without tenantd or Postgres.
//
// # Where it is
//
// The ledger is in snapshot.LedgerDatabase, which is 1, out of the tenant's reach. Tenants have the databases from 2
// on, and database 0 stays empty. The reason is that during CLUSTER MIGRATESLOTS, Valkey 9.1.0 can apply a write to
// database 0 to the last database that has keys in the slots. A ledger in database 0 could so give one tenant
// another's scripts and key names. tenantd stops such moves while database 0 holds keys.
//
// # Keys
//
// This is a stored format: the names of keys and fields must not change. Each key starts with "lh:1:{tID}:", where 1
// is snapshot.LedgerFormat and ID is the tenant's ID. A star marks a hash whose fields expire.
//
//	Key        Type        File          Holds
//	scripts    hash        scripts.go    each script's source by its SHA-1, and under "bytes" their total size
//	evictable  sorted set  scripts.go    the SHA-1s of the scripts that only EVAL added, by age
//	banned     hash*       scripts.go    the SHA-1s of the scripts that are refused for a while
//	stalling   hash*       timeslice.go  the IDs of the commands that are refused for a while
//	turns      hash*       timeslice.go  for each node, when the tenant's next time slice for slow work may start
//	clients    hash*       clients.go    each gateway's list of connections
//	leases     hash*       shares.go     each gateway's demand for, and share of, the rates and connections, as JSON
//	holders    hash*       credit.go     each gateway's write credit, in bytes
//	credit     hash        credit.go     the last measurement of memory and the credit left; see below
//	suspects   set         credit.go     the candidates for big keys, which the next measurement measures one by one
//	stats      hash        stats.go      INFO's counts, over all gateways
//	gauges     hash*       stats.go      each gateway's part of INFO's other figures, and the serial of its last counts
//	slowlog    hash        slowlog.go    the latest slow commands by ID, and how many each writer has sent (these expire)
//	samples    hash*       samples.go    uses of sampled keys that have yet to be merged, by their time
//	curve      hash*       samples.go    the gateway that merges them, and the latest hit-rate curve
//	format     hash        format.go     nothing yet; a later format sets "version"
//
// The fields of "credit" are:
//
//	pool, issued   the credit that is left to grant, and what there was just after the last measurement
//	reading        the last measurement, as JSON
//	began, author  when that measurement began, in milliseconds, and the gateway that took it
//	notes, big     its notes for the next, as JSON, and the hashes of the big keys (bigkeys.go)
//	meter, term    the gateway that is elected to take the next measurement, and when it was elected
//	unread         the candidates that were given to that gateway
//	out            the credit that was held at the election or granted since, whose writes the measurement may miss
//
// A primary also has "lh:1:{N}:bids:ADDRESS" and "lh:1:{N}:overflow:ADDRESS" in the same database, where N puts
// them in its first slot. They belong to package lending, and are hashes by tenant or gateway, whose fields expire.
//
// A tenant's channels on the nodes start with "tID:". That is followed by "c:" for plain channels, "s:" for sharded
// ones, "p:" for the markers by which patterns are counted, "g:" for signals between gateways, "i:" for redirected
// invalidations, or "e:" for notices about keyspace events.
//
// Gateways of two formats cannot damage each other's keys, but each would hand out the whole quota. So the first
// gateway to use a later format writes the key "format", and an older gateway that finds it does without the ledger.
//
// # When the ledger is away
//
// A quota cannot wait long for the ledger. If a call for one gets an error, or no answer within quotaTimeout, that
// is logged, and the ledger counts as away for a second, or until its node is back (Ledger.Away). Such calls then
// fail at once. Meanwhile each gateway keeps its last share of the rates (package quota), measures and evicts by
// itself (package memory), and keeps to an even part of the time slices (package nodetime).
//
// If the ledger comes back empty, gateways fill it again as they renew their entries. Until then, idle connections
// are missing from CLIENT LIST and from the quota's count.
//
// A method with a result named failed returns an error reply that is fit to send to the tenant's client.
package ledger
