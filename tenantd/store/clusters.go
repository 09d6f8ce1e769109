package store

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/placement"
)

// Cluster is a registered deployment.
type Cluster struct {
	ID   int64
	Name string
	Kind snapshot.Kind
	// Addrs are the addresses that it was registered with.
	Addrs          []string
	Username       string
	SealedPassword []byte
	TLS            bool
	MaxTenants     int
	Labels         []Label
	// UserTag makes the name of its gateway user unique.
	UserTag   string
	CreatedAt time.Time
	Observed  Observation
	// Ready is true once the cluster's gateway user exists on its nodes.
	Ready bool
	// AppliedVersion is the registry version whose backend users every reachable node has.
	AppliedVersion int64
	// Sentinel is nil unless Addrs are Sentinels, which choose the primary.
	Sentinel *Sentinel
	// OwnNotifications is the nodes' notify-keyspace-events before tenantd
	// changed it, or nil.
	OwnNotifications *string
	// Stale is true from when a witness shows the registry to be stale until it is recovered. tenantd then changes no node.
	Stale bool
}

// Shape returns KindCluster or KindStandalone, also for an external cluster.
func (c Cluster) Shape() snapshot.Kind {
	if c.Kind == snapshot.KindCluster || c.Observed.ClusterMode {
		return snapshot.KindCluster
	}
	return snapshot.KindStandalone
}

// External reports whether the cluster was adopted with its keys. Such a cluster is never wiped.
func (c Cluster) External() bool { return c.Kind == snapshot.KindExternal }

// Label returns the label of the node at an address. A node without a label has no zone and no rack.
func (c Cluster) Label(addr string) Label {
	for _, label := range c.Labels {
		if label.Addr == addr {
			return label
		}
	}
	return Label{Addr: addr}
}

// Sentinel has the settings with which tenantd reaches a cluster's Sentinels.
type Sentinel struct {
	// Name is the name under which the Sentinels monitor the primary.
	Name           string `json:"name"`
	Username       string `json:"username"`
	SealedPassword []byte `json:"sealed_password"`
}

// Label says where a node runs.
type Label struct {
	Addr string `json:"addr"`
	Zone string `json:"zone"`
	Rack string `json:"rack"`
}

// Observation is what tenantd last saw of a cluster.
type Observation struct {
	Nodes     []Node `json:"nodes"`
	Sentinels []Node `json:"sentinels,omitempty"`
	// ClusterMode is true for an external cluster whose nodes run in cluster mode.
	ClusterMode bool `json:"cluster_mode,omitempty"`
	// Hostnames are the names among the cluster's Addrs when its nodes were found. See engine.Access.
	Hostnames []string `json:"hostnames,omitempty"`
	// NodeMemory is the smallest maxmemory among the nodes, in bytes, and Databases is the smallest number of databases.
	NodeMemory int64 `json:"node_memory"`
	Databases  int   `json:"databases"`
	// Foreign lists the unclaimed databases: those that are in use, but belong to none of this registry's tenants.
	Foreign  []int     `json:"foreign"`
	Warnings []string  `json:"warnings"`
	At       time.Time `json:"at,omitzero"`
}

// Node is a member of a cluster.
type Node struct {
	// ID is the node's id in cluster mode, and otherwise its run id.
	ID   string `json:"id"`
	Addr string `json:"addr"`
	// Primary is set for a node that takes writes for some of the keys.
	Primary bool `json:"primary"`
	// Problem says why tenantd cannot manage the node, if it cannot.
	Problem string `json:"problem"`
	// Down is true if the Problem keeps the node from serving anybody. Since is when the Problem began.
	Down  bool      `json:"down,omitempty"`
	Since time.Time `json:"since,omitzero"`
	// LacksUsers is true if the node has a Problem and answers, but refuses gateways too.
	LacksUsers bool `json:"lacks_users,omitempty"`
	// Follows is the ID of a replica's primary, in cluster mode.
	Follows string `json:"follows,omitempty"`
	// Replaced says that the node was a primary when it went down, and that another has taken over.
	Replaced bool `json:"replaced,omitempty"`
	// These are the node's used_memory, used_memory_rss and maxmemory. They are 0 while it has a Problem.
	UsedBytes     int64 `json:"used_bytes,omitempty"`
	ResidentBytes int64 `json:"resident_bytes,omitempty"`
	MaxBytes      int64 `json:"max_bytes,omitempty"`
}

// Addrs returns the address of every node.
func (o Observation) Addrs() []string {
	addrs := make([]string, len(o.Nodes))
	for i, node := range o.Nodes {
		addrs[i] = node.Addr
	}
	return addrs
}

// WithoutUse returns the observation without its time and memory use, which change at every poll.
func (o Observation) WithoutUse() Observation {
	o.Nodes, o.At = slices.Clone(o.Nodes), time.Time{}
	for i := range o.Nodes {
		o.Nodes[i].UsedBytes, o.Nodes[i].ResidentBytes = 0, 0
	}
	return o
}

// Primaries counts the nodes over which keys are spread.
func (o Observation) Primaries() (count int) {
	for _, node := range o.Nodes {
		if node.Primary {
			count++
		}
	}
	return count
}

// Problem says why the cluster cannot take a new tenant now, if it cannot.
func (o Observation) Problem() string {
	for _, node := range o.Nodes {
		if node.Primary && node.Problem != "" {
			return "primary " + node.Addr + ": " + node.Problem
		}
	}
	if len(o.Sentinels) > 0 && !slices.ContainsFunc(o.Sentinels, func(n Node) bool { return n.Problem == "" }) {
		return "no Sentinel answers; " + o.Sentinels[0].Addr + ": " + o.Sentinels[0].Problem
	}
	return ""
}

const selectClusters = `SELECT id, name, kind, addrs, username, sealed_password, tls, max_tenants,
	labels, user_tag, created_at, observed, ready, applied_version, sentinel, own_notifications, stale FROM clusters `

// Cluster returns the cluster with a name.
func (r Reader) Cluster(ctx context.Context, name string) (Cluster, error) {
	return one(ctx, r, "read cluster", pgx.RowToStructByPos[Cluster], selectClusters+`WHERE name = $1`, name)
}

// Clusters returns every cluster, by name.
func (r Reader) Clusters(ctx context.Context) ([]Cluster, error) {
	return many(ctx, r, "list clusters", pgx.RowToStructByPos[Cluster], selectClusters+`ORDER BY name`)
}

// ClusterPage returns one page of the clusters, by name.
func (r Reader) ClusterPage(ctx context.Context, page Page) ([]Cluster, error) {
	return many(ctx, r, "list clusters", pgx.RowToStructByPos[Cluster],
		selectClusters+`WHERE name > $1 ORDER BY name LIMIT $2`, page.After, page.Limit)
}

// Load is what tenants have reserved on a cluster.
type Load struct {
	ClusterID    int64
	MemoryBytes  int64
	OpsPerSecond int64
	// Databases has the engine's number for each tenant's database 0, and Extra has the numbers of their other databases.
	Databases, Extra []int
}

// Loads returns the load of every cluster that has one, by the cluster's id.
func (r Reader) Loads(ctx context.Context) (map[int64]Load, error) {
	loads, err := many(ctx, r, "add up reservations", pgx.RowToStructByPos[Load], `
		SELECT cluster_id,
			sum((memory_bytes * d.partitions + 4095) / 4096)::bigint,
			sum(ops_per_second * d.partitions / 4096)::bigint,
			array_agg(number), (SELECT array_agg(e.number) FROM extra_databases e WHERE e.cluster_id = d.cluster_id)
		FROM databases d JOIN tenants t ON t.id = tenant_id GROUP BY cluster_id`)
	byID := make(map[int64]Load, len(loads))
	for _, load := range loads {
		byID[load.ClusterID] = load
	}
	return byID, err
}

// ForPlanning returns the cluster as package placement sees it, without what tenants use on single nodes. fleet.Read adds
// that.
func (c Cluster) ForPlanning(load Load) placement.Cluster {
	return placement.Cluster{
		Name:          c.Name,
		Kind:          c.Kind,
		Primaries:     c.Observed.Primaries(),
		NodeMemory:    c.Observed.NodeMemory,
		Databases:     c.Observed.Databases,
		MaxTenants:    c.MaxTenants,
		Degraded:      !c.Ready || c.Observed.Problem() != "",
		Stale:         c.Stale,
		Assigned:      load.Databases,
		Extra:         load.Extra,
		Foreign:       c.Observed.Foreign,
		ReservedBytes: load.MemoryBytes,
		ReservedOps:   load.OpsPerSecond,
	}
}

// InsertCluster adds a cluster.
func (tx Tx) InsertCluster(ctx context.Context, c Cluster) error {
	return tx.exec(ctx, "add cluster", `
		INSERT INTO clusters (id, name, kind, addrs, username, sealed_password, tls, max_tenants, labels, user_tag, observed, sentinel)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, coalesce($9::jsonb, '[]'), $10, $11, $12)`,
		tx.Version, c.Name, c.Kind, c.Addrs, c.Username, c.SealedPassword, c.TLS, c.MaxTenants, c.Labels, c.UserTag, c.Observed, c.Sentinel)
}

// UpdateClusterSettings stores a cluster's MaxTenants and Labels.
func (tx Tx) UpdateClusterSettings(ctx context.Context, c Cluster) error {
	return tx.execOne(ctx, "update cluster",
		`UPDATE clusters SET max_tenants = $2, labels = coalesce($3::jsonb, '[]') WHERE id = $1`, c.ID, c.MaxTenants, c.Labels)
}

// UpdateClusterAccess stores a cluster's addresses and passwords, and the observation made with them. It ends the lease,
// so that the next reconciler starts with the new values.
func (tx Tx) UpdateClusterAccess(ctx context.Context, c Cluster) error {
	return tx.execOne(ctx, "update cluster", `
		UPDATE clusters SET addrs = $2, username = $3, sealed_password = $4, tls = $5, observed = $6, sentinel = $7, `+endTerm+`
		WHERE id = $1`, c.ID, c.Addrs, c.Username, c.SealedPassword, c.TLS, c.Observed, c.Sentinel)
}

// DeleteCluster removes a cluster that holds no tenant.
func (tx Tx) DeleteCluster(ctx context.Context, id int64) error {
	return tx.execOne(ctx, "delete cluster", `DELETE FROM clusters WHERE id = $1`, id)
}
