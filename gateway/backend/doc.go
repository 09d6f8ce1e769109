// Package backend keeps the gateway's connections to Valkey nodes and its view of each cluster.
//
// Every job that is sent gets exactly one outcome, by its deadline. A reply that comes later reaches nobody, and this
// package never sends anything twice. A connection carries no job before it is signed in and on the right database, and
// is never kept waiting by a client.
//
// A Conn belongs to one loop, on which its receivers, timers and listener are called. A Cluster is safe for concurrent
// use.
//
// # Connections
//
// A ConnPool (pool.go) is the connections of one backend user, in one database and one protocol version. A connection
// never changes its user, because one whose AUTH or SELECT fails carries on as it was. A goroutine dials it on first
// use (connect.go, dial.go), and it closes after idleAfter without a job (deadlines.go).
//
// On each loop, a tenant's clients share one pipelined connection to each node (conn.go). Further shared connections,
// called lanes, open beside it for large commands and while it is stalled (lanes.go). A router changes lanes only when
// it has no command under way, and no write that timed out and may yet run, which keeps its client's order.
//
// A command that blocks, a watch, a subscription and a huge request each take a dedicated connection (dedicated.go). A
// returned one is kept for the next borrower, but is closed if the tenant's limit leaves no room for one that is needed
// (connlimit.go).
//
// A write that timed out loses its order in two cases. A command on a dedicated connection can overtake it. And a
// connection that stays silent for deadAfter past a deadline is closed, after which a node that was only frozen can
// still run what it had received.
//
// # The circuit breaker
//
// A gateway has one breaker for each node, which all tenants share (health.go, probe.go).
//
//  1. A connection breaks, or is owed a reply and hears nothing for one to two times silence. That puts the node in
//     doubt, and the gateway probes it with PING. An idle or healthy node gets no probes.
//  2. Any reply to anyone ends the doubt, and closes the breaker.
//  3. The breaker opens when a probe gets no answer within probeTimeout. A refused probe opens it at once, except on a
//     primary that has shared connections open. Those connections may still work, so they are probed too. Once the
//     breaker is open, new jobs fail at once, and those already sent wait for their deadlines.
//  4. While the breaker is open, probes go one at a time with backoff, and the topology is read every failoverEvery.
//  5. When the engine promotes a replica, the gateway routes to it, and hangs up on the old primary if that is down.
//     Blocked clients then get TIMEOUT, and subscribers move.
//
// # Topology
//
// A Cluster (cluster.go) reads the Topology from one node at a time (topologyreader.go), or from a Sentinel
// (standalone.go). It rejects a view in which a slot goes back to an older claim, and asks a node that refuses commands
// last. So a primary that was cut off and replaced does not get its keys back.
//
// timing.go measures how long a node takes over a job, runaway.go kills a script that stalls a node, restarts.go
// notices that a primary has restarted, and moves.go watches slots for client-side caching.
package backend
