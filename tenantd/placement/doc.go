// Package placement decides which clusters hold a tenant, and how its partitions are shared among them. It
// does no I/O. A plan never reserves more than a cluster can hold, and never uses a database that is taken.
// Its caller plans within a write to the registry, and those run one at a time, so two plans cannot overbook.
//
// # Terms
//
//   - A tenant reserves, on each of its clusters, the part of its memory quota that its partitions there
//     make up ([Reservation]).
//   - A cluster's capacity is how much can be reserved on it. The constants in cluster.go give the margins.
//   - A tenant's cap is the most that gateways let it keep on one node: its even share of the node times the
//     cluster's headroom, and at most its quota.
//   - Headroom is usable memory divided by reserved memory, so each new tenant or raised quota lowers it, and
//     with it the other tenants' caps. Whatever they would then hold above their caps counts as reserved too
//     (caps.go).
//
// plan.go places a new tenant and checks a change of quota. reshape.go gives a tenant other clusters, for a
// migration. rebalance.go plans many migrations at once. pool.go chooses a tenant's pool of gateways.
package placement
