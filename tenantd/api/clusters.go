package api

import (
	"context"
	"net/http"
	"slices"
	"time"
)

// Cluster is a registered deployment. It never includes the password.
type Cluster struct {
	Name          string      `json:"name"`
	Kind          ClusterKind `json:"kind" enum:"cluster,standalone,external"`
	Addrs         []string    `json:"addrs" nullable:"false" doc:"The addresses that it was registered with."`
	Username      string      `json:"username"`
	TLS           bool        `json:"tls"`
	Sentinel      *Sentinel   `json:"sentinel,omitempty"`
	Nodes         []Node      `json:"nodes" nullable:"false" doc:"Every node known."`
	SeenAt        time.Time   `json:"seen_at,omitzero" doc:"When tenantd last recorded what it saw of the nodes."`
	Health        Health      `json:"health" doc:"Down while any keys have no node, and degraded while a node is missing but all keys are served."`
	Tenants       int         `json:"tenants"`
	MaxTenants    int         `json:"max_tenants"`
	CapacityBytes int64       `json:"capacity_bytes" doc:"The memory quota that it can hold in all."`
	ReservedBytes int64       `json:"reserved_bytes"`
	UsedBytes     int64       `json:"used_bytes" doc:"By the primaries that answer."`
	DataBytes     int64       `json:"data_bytes" doc:"Tenants' keys, as last measured. A sharded tenant's are divided by its partitions."`
	LentBytes     int64       `json:"lent_bytes" doc:"The part of data_bytes that tenants have borrowed."`
	StaleRegistry bool        `json:"stale_registry" doc:"Its nodes have seen a later registry than this one, so tenantd changes nothing there until it is recovered."`
	Unclaimed     []int       `json:"unclaimed_databases,omitempty" doc:"Those that are in use, but by no tenant of this registry. They are neither handed out nor wiped."`
	Warnings      []string    `json:"warnings,omitempty" doc:"What needs an admin, such as settings that should be changed."`
	CreatedAt     time.Time   `json:"created_at"`
	Revised
}

// Measured reports whether every primary answers, so that UsedBytes covers the whole cluster.
func (c Cluster) Measured() bool {
	return !slices.ContainsFunc(c.Nodes, func(n Node) bool { return n.Primary && n.Problem != "" })
}

// NodesUp counts the nodes that have no problem.
func (c Cluster) NodesUp() (up int) {
	for _, node := range c.Nodes {
		if node.Problem == "" {
			up++
		}
	}
	return up
}

// NodeLabel says where a node runs.
type NodeLabel struct {
	Addr string `json:"addr"`
	Zone string `json:"zone,omitempty"`
	Rack string `json:"rack,omitempty"`
}

// Node is a member of a cluster.
type Node struct {
	NodeLabel
	Primary       bool    `json:"primary" doc:"Whether it takes writes for a share of the keys."`
	Problem       string  `json:"problem,omitempty" doc:"Why tenantd cannot manage it."`
	Trouble       Trouble `json:"trouble,omitempty" enum:"shard_lost,failing_over,failed_over,replica_down,node_unmanaged" doc:"What that problem means for the cluster."`
	UsedBytes     int64   `json:"used_bytes" doc:"Its used_memory, a few seconds ago. 0 while it has a problem."`
	ResidentBytes int64   `json:"resident_bytes" doc:"Its used_memory_rss, from the same time."`
	MaxBytes      int64   `json:"max_bytes" doc:"Its maxmemory, from the same time."`
}

// TopTenantsRequest selects whose node time to rank. Each field is optional.
type TopTenantsRequest struct {
	Node    string `query:"node" doc:"List only this node's, by its address."`
	Minutes int    `query:"minutes" doc:"How far back to look, from 1 to 15. 5 by default."`
}

// TopTenants are those that have taken most of the time of a cluster's nodes.
type TopTenants struct {
	From  time.Time   `json:"from" doc:"Rounded down to a whole minute."`
	To    time.Time   `json:"to"`
	Items []TopTenant `json:"items" nullable:"false" doc:"By node, and then the most node time first. A node has up to 10."`
}

// TopTenant is one tenant's node time on one node.
type TopTenant struct {
	Node       string  `json:"node"`
	Tenant     string  `json:"tenant"`
	Team       string  `json:"team"`
	NodeTimeMS float64 `json:"node_time_ms"`
	Share      float64 `json:"share" doc:"The part of the time between from and to, where 1 is all of it."`
}

// NewCluster asks to register a deployment.
type NewCluster struct {
	Name       string       `json:"name"`
	Kind       ClusterKind  `json:"kind" enum:"cluster,standalone,external" doc:"cluster is a deployment in cluster mode, standalone is one primary with its replicas, and external is a server that one tenant adopts in order to leave it. It cannot change."`
	Addrs      []string     `json:"addrs" nullable:"false" doc:"HOST:PORT of one or more nodes. The rest are discovered. With sentinel, of every Sentinel."`
	Username   string       `json:"username,omitempty" doc:"A user that has +@all on every node. Without one, default."`
	Password   string       `json:"password,omitempty" writeOnly:"true"`
	TLS        bool         `json:"tls,omitempty" doc:"Reach the nodes over TLS."`
	Sentinel   *NewSentinel `json:"sentinel,omitempty"`
	Nodes      []NodeLabel  `json:"nodes,omitempty" doc:"Labels, one entry for a node. policy.read_from uses the zone, and fault rules use the zone and the rack."`
	MaxTenants *int         `json:"max_tenants,omitempty" doc:"256 by default. 0 keeps new tenants off."`
}

// ClusterPatch changes the fields that it gives.
type ClusterPatch struct {
	Addrs      []string       `json:"addrs,omitzero"`
	Username   *string        `json:"username,omitempty"`
	Password   *string        `json:"password,omitempty" writeOnly:"true"`
	TLS        *bool          `json:"tls,omitempty"`
	Sentinel   *SentinelPatch `json:"sentinel,omitempty"`
	Nodes      []NodeLabel    `json:"nodes,omitzero" doc:"Replaces every label."`
	MaxTenants *int           `json:"max_tenants,omitempty"`
}

// NewSentinel says that Sentinels choose a standalone cluster's primary.
type NewSentinel struct {
	Name     string `json:"name" doc:"The name under which they monitor the primary."`
	Username string `json:"username,omitempty" doc:"A user that has +@all on every Sentinel, if not default."`
	Password string `json:"password,omitempty" writeOnly:"true"`
}

// SentinelPatch changes the fields that it gives.
type SentinelPatch struct {
	Name     *string `json:"name,omitempty" doc:"An empty name ends the use of Sentinel. addrs must then be nodes."`
	Username *string `json:"username,omitempty"`
	Password *string `json:"password,omitempty" writeOnly:"true"`
}

// Sentinel is how a cluster's Sentinels are asked. It never includes the password.
type Sentinel struct {
	Name     string         `json:"name"`
	Username string         `json:"username"`
	Nodes    []SentinelNode `json:"nodes" nullable:"false"`
}

// SentinelNode is one Sentinel.
type SentinelNode struct {
	Addr    string `json:"addr"`
	Problem string `json:"problem,omitempty" doc:"Why tenantd cannot manage it."`
}

// These operations have a method of the same name on Client.
var (
	RegisterCluster = Operation{
		Route: "POST /v1/clusters", Summary: "Register cluster", Status: http.StatusCreated, Role: RoleAdmin,
		Action:      "cluster.create",
		Description: "Its nodes are checked first, and a cluster that is unfit to share is refused with the settings to change.",
	}
	ListClusters = Operation{
		Route: "GET /v1/clusters", Summary: "List clusters", Status: http.StatusOK, Role: RoleAdmin,
	}
	GetCluster = Operation{
		Route: "GET /v1/clusters/{name}", Summary: "Get cluster", Status: http.StatusOK, Role: RoleAdmin,
	}
	UpdateCluster = Operation{
		Route: "PATCH /v1/clusters/{name}", Summary: "Update cluster", Status: http.StatusOK, Role: RoleAdmin,
		Action: "cluster.update", Guarded: true,
	}
	DeleteCluster = Operation{
		Route: "DELETE /v1/clusters/{name}", Summary: "Delete cluster", Status: http.StatusNoContent, Role: RoleAdmin,
		Action: "cluster.delete", Guarded: true,
		Description: "The cluster must hold no tenant.",
	}
	ListTopTenants = Operation{
		Route: "GET /v1/clusters/{name}/top-tenants", Summary: "List top tenants", Status: http.StatusOK, Role: RoleAdmin,
		Description: "It lists, for each node, the tenants that have taken most of its time in the last minutes. Plain commands such as GET and SET are not timed.",
	}
)

// RegisterCluster checks a Valkey deployment, and adds it to the registry.
func (c Client) RegisterCluster(ctx context.Context, request NewCluster) (Cluster, error) {
	return call[Cluster](ctx, c, RegisterCluster.at(), request)
}

// ListClusters lists clusters by name.
func (c Client) ListClusters(ctx context.Context, page PageRequest) (Page[Cluster], error) {
	return call[Page[Cluster]](ctx, c, ListClusters.at().with(page), nil)
}

// GetCluster returns a cluster.
func (c Client) GetCluster(ctx context.Context, name string) (Cluster, error) {
	return call[Cluster](ctx, c, GetCluster.at(name), nil)
}

// UpdateCluster changes how a cluster is reached, labelled or filled.
func (c Client) UpdateCluster(ctx context.Context, name string, patch ClusterPatch) (Cluster, error) {
	return call[Cluster](ctx, c, UpdateCluster.at(name), patch)
}

// DeleteCluster forgets a cluster that holds no tenant.
func (c Client) DeleteCluster(ctx context.Context, name string) error {
	return c.send(ctx, DeleteCluster.at(name), nil, nil)
}

// ListTopTenants ranks the tenants of each of a cluster's nodes by their recent node time.
func (c Client) ListTopTenants(ctx context.Context, cluster string, request TopTenantsRequest) (TopTenants, error) {
	return call[TopTenants](ctx, c, ListTopTenants.at(cluster).with(request), nil)
}
