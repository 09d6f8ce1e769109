// Package health decides how well tenants and clusters are served, and says why. The API, the CLI, the metrics and the
// console all show its results, and decide nothing themselves.
//
// It does no I/O. Its input is what tenantd has seen of the nodes, the gateways' heartbeats, the fault rules, and each
// tenant's last few seconds of traffic. So an outage shows even for a tenant that has no traffic.
//
// A reason is one cause of bad health, with a status and a remedy. An incident is a problem with a cluster or a pool, which
// becomes a reason for each tenant that it affects. Platform.Tenant (platform.go) collects a tenant's reasons in this order,
// and gives it the status of the worst:
//
//  1. A tenant that is suspended, or is being created or deleted, is down for that reason alone.
//  2. The incidents of its clusters (cluster.go) and of its pools (gateways.go). They make it down only if all its clusters
//     are down, or all its pools. Otherwise it is degraded.
//  3. The fault rules that cover its nodes (faults.go).
//  4. Its recent errors and waits that the reasons so far do not explain, and the quotas that it has used up (traffic.go).
//     Its own quotas only make it limited. Traffic counts for store.RateWindow, plus the time for which a gateway pauses
//     between reports, which grows with the number of gateways.
//
// Summarise (overview.go) then groups many tenants by their reasons.
package health
