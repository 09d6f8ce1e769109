package rest

import (
	"context"
	"net/http"
	"time"

	"example.com/leasehold/internal/snapshot"
)

// Cluster is a request to register a Valkey deployment.
type Cluster struct {
	Name     string        `json:"name"`
	Kind     snapshot.Kind `json:"kind"`
	Addrs    []string      `json:"addrs"`
	Username string        `json:"username"`
	Password string        `json:"password"`
	TLS      bool          `json:"tls,omitzero"`
	Sentinel *Sentinel     `json:"sentinel,omitzero"`
}

// Sentinel says that a cluster's Addrs are Sentinels, and how to ask them.
type Sentinel struct {
	Name     string `json:"name"`
	Username string `json:"username,omitzero"`
	Password string `json:"password,omitzero"`
}

// NodeLabel says where a node runs.
type NodeLabel struct {
	Addr string `json:"addr"`
	Zone string `json:"zone,omitzero"`
	Rack string `json:"rack,omitzero"`
}

// Quota holds the limits to set. A zero field is left out of the request.
type Quota struct {
	MemoryBytes    int64 `json:"memory_bytes,omitzero"`
	OpsPerSecond   int64 `json:"ops_per_second,omitzero"`
	BytesPerSecond int64 `json:"bytes_per_second,omitzero"`
	Connections    int64 `json:"connections,omitzero"`
	Databases      int64 `json:"databases,omitzero"`

	BurstMemoryBytes int64 `json:"burst_memory_bytes,omitzero"`
}

// Policy holds the choices to set. A zero field is left out of the request.
type Policy struct {
	Eviction             snapshot.Eviction     `json:"eviction,omitzero"`
	TimeoutMS            int64                 `json:"timeout_ms,omitzero"`
	PartialReads         snapshot.PartialReads `json:"partial_reads,omitzero"`
	SplitTransactions    *bool                 `json:"split_transactions,omitzero"`
	Scripts              *bool                 `json:"scripts,omitzero"`
	HotKeyCache          *bool                 `json:"hot_key_cache,omitzero"`
	HotKeyOpsPerSecond   *int64                `json:"hot_key_ops_per_second,omitzero"`
	ReadFrom             snapshot.ReadFrom     `json:"read_from,omitzero"`
	MaxCommandMS         int64                 `json:"max_command_ms,omitzero"`
	ScriptMemoryBytes    int64                 `json:"script_memory_bytes,omitzero"`
	ClusterAPI           *bool                 `json:"cluster_api,omitzero"`
	NotifyKeyspaceEvents *string               `json:"notify_keyspace_events,omitzero"`
}

// Tenant is a tenant as it is asked for, and as it is reported.
type Tenant struct {
	Name     string        `json:"name"`
	Team     string        `json:"team"`
	Mode     snapshot.Mode `json:"mode,omitzero"`
	Clusters []string      `json:"clusters,omitzero"`
	// Purpose is only sent, and chooses the settings that are left out.
	Purpose string `json:"purpose,omitzero"`
	// Database is the only one to adopt, of an external cluster.
	Database *int   `json:"database,omitzero"`
	Quota    Quota  `json:"quota,omitzero"`
	Policy   Policy `json:"policy,omitzero"`
	// Credential is set only in the answer to CreateTenant.
	Credential Credential `json:"credential,omitzero"`
	// Notes are likewise, and NextMode is only reported.
	Notes    []string      `json:"notes,omitzero"`
	NextMode snapshot.Mode `json:"next_mode,omitzero"`
}

// TenantChange is the body of a PATCH.
type TenantChange struct {
	Mode   snapshot.Mode `json:"mode,omitzero"`
	Force  bool          `json:"force,omitzero"`
	Quota  Quota         `json:"quota,omitzero"`
	Policy Policy        `json:"policy,omitzero"`
}

// Credential signs a client in to a tenant.
type Credential struct {
	ID       string `json:"id"`
	Username string `json:"username"`
	Secret   string `json:"secret"`
}

// User returns the credential in the form that engine.Access takes.
func (c Credential) User() snapshot.User { return snapshot.User{Name: c.Username, Password: c.Secret} }

// EnsureCluster registers a cluster, unless one has its name already.
func (c Client) EnsureCluster(ctx context.Context, cluster Cluster) error {
	err := c.Do(ctx, http.MethodGet, "/v1/clusters/"+cluster.Name, nil, nil)
	if Status(err) != http.StatusNotFound {
		return err
	}
	return c.Do(ctx, http.MethodPost, "/v1/clusters", cluster, nil)
}

// ClusterHealth is what is reported of a cluster's need for an admin.
type ClusterHealth struct {
	StaleRegistry      bool     `json:"stale_registry"`
	UnclaimedDatabases []int    `json:"unclaimed_databases"`
	Warnings           []string `json:"warnings"`
}

// ClusterHealth returns that of the cluster with the given name.
func (c Client) ClusterHealth(ctx context.Context, name string) (health ClusterHealth, err error) {
	err = c.Do(ctx, http.MethodGet, "/v1/clusters/"+name, nil, &health)
	return health, err
}

// LabelNodes replaces all of a cluster's labels.
func (c Client) LabelNodes(ctx context.Context, cluster string, labels ...NodeLabel) error {
	return c.Do(ctx, http.MethodPatch, "/v1/clusters/"+cluster, struct {
		Nodes []NodeLabel `json:"nodes"`
	}{append([]NodeLabel{}, labels...)}, nil)
}

// EnsureTeam creates a team with no budget, unless it exists.
func (c Client) EnsureTeam(ctx context.Context, name string) error {
	err := c.Do(ctx, http.MethodPost, "/v1/teams", struct {
		Name string `json:"name"`
	}{name}, nil)
	if Status(err) == http.StatusConflict {
		return nil
	}
	return err
}

// CreateTenant creates a tenant and its first credential.
func (c Client) CreateTenant(ctx context.Context, tenant Tenant) (created Tenant, err error) {
	err = c.Do(ctx, http.MethodPost, "/v1/tenants", tenant, &created)
	return created, err
}

// Tenant returns the tenant with the given name.
func (c Client) Tenant(ctx context.Context, name string) (tenant Tenant, err error) {
	err = c.Do(ctx, http.MethodGet, "/v1/tenants/"+name, nil, &tenant)
	return tenant, err
}

// PatchTenant changes the fields that are set.
func (c Client) PatchTenant(ctx context.Context, name string, change TenantChange) (tenant Tenant, err error) {
	err = c.Do(ctx, http.MethodPatch, "/v1/tenants/"+name, change, &tenant)
	return tenant, err
}

// DeleteTenant deletes a tenant and its keys.
func (c Client) DeleteTenant(ctx context.Context, name string) error {
	return c.Do(ctx, http.MethodDelete, "/v1/tenants/"+name, nil, nil)
}

// SignInLink returns a URL that signs one browser in to the console, with the client's token.
func (c Client) SignInLink(ctx context.Context, lifetime time.Duration) (string, error) {
	var link struct {
		Path string `json:"path"`
	}
	err := c.Do(ctx, http.MethodPost, "/v1/me/sign-in-link", struct {
		Seconds int64 `json:"expires_in_seconds"`
	}{int64(lifetime.Seconds())}, &link)
	return c.URL + link.Path, err
}

// AddCredential gives a tenant another credential.
func (c Client) AddCredential(ctx context.Context, tenant string, readOnly bool) (credential Credential, err error) {
	err = c.Do(ctx, http.MethodPost, "/v1/tenants/"+tenant+"/credentials", struct {
		ReadOnly bool `json:"read_only,omitzero"`
	}{readOnly}, &credential)
	return credential, err
}

// RevokeCredential deletes one of a tenant's credentials.
func (c Client) RevokeCredential(ctx context.Context, tenant, id string) error {
	return c.Do(ctx, http.MethodDelete, "/v1/tenants/"+tenant+"/credentials/"+id, nil, nil)
}
