// Package snapshot defines everything a gateway needs in order to serve, and
// how it fetches that from tenantd. Package usage has what gateways send
// back. A snapshot holds backend passwords, so it is never logged.
package snapshot

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
	"time"
)

// Format is the version of the encoding. A gateway refuses any other.
const Format = 1

// Snapshot is the registry as gateways see it, at one version.
type Snapshot struct {
	Format int `json:"format"`
	// Version changes with every change to the rest.
	Version  int64     `json:"version"`
	Clusters []Cluster `json:"clusters"`
	Tenants  []Tenant  `json:"tenants"`
	Faults   []Fault   `json:"faults,omitempty"`
	// Address is the host and port at which applications reach the gateway's pool, or empty.
	Address string `json:"address,omitempty"`
}

// Kind is the way a cluster is deployed.
type Kind string

// The kinds of cluster.
const (
	KindCluster    Kind = "cluster"
	KindStandalone Kind = "standalone"
	// KindExternal is a Redis or Valkey that one tenant has adopted, in order to leave it.
	KindExternal Kind = "external"
)

// Cluster is a registered Valkey deployment.
type Cluster struct {
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// ClusterMode says that an external cluster's nodes run in cluster mode.
	ClusterMode bool `json:"cluster_mode,omitempty"`
	// Addrs are nodes to ask for the topology.
	Addrs []string `json:"addrs"`
	TLS   bool     `json:"tls"`
	// Hostnames are the names by which it was registered. See engine.Access.
	Hostnames []string `json:"hostnames,omitempty"`
	// Gateway is the user that reads the topology, uses the ledger and
	// subscribes. It cannot reach a tenant's database.
	Gateway User `json:"gateway"`
	// Headroom is a node's usable memory over the tenants' even shares of it. A
	// tenant may keep that many times its own share on one node. It is 0 where
	// nothing is reserved.
	Headroom float64 `json:"headroom,omitempty"`
	// OverflowBytes of each node are for tenants whose keys fall unevenly, and pass that share there.
	OverflowBytes int64 `json:"overflow_bytes,omitempty"`
	// Lends says that one of its tenants may borrow idle memory. Every gateway that serves any
	// tenant here is given those too, so that it can take the memory back.
	Lends bool `json:"lends,omitempty"`
	// Sentinel is nil unless Sentinels choose a standalone cluster's primary.
	Sentinel *Sentinel `json:"sentinel,omitempty"`
	// Nodes are those that have a label.
	Nodes []NodeLabel `json:"nodes,omitempty"`
}

// Slotted reports whether the cluster's nodes run in cluster mode.
func (c *Cluster) Slotted() bool { return c.Kind == KindCluster || c.ClusterMode }

// Sentinel is how to ask which node is the primary. The cluster's Gateway user
// is on each Sentinel too, where it may only ask.
type Sentinel struct {
	Name  string   `json:"name"`
	Addrs []string `json:"addrs"`
}

// NodeLabel says where a node runs.
type NodeLabel struct {
	Addr string `json:"addr"`
	Zone string `json:"zone,omitempty"`
	Rack string `json:"rack,omitempty"`
}

// User is an ACL user on a cluster's nodes.
type User struct {
	Name     string `json:"name"`
	Password string `json:"password"`
}

// Mode is the way a tenant's keys are spread.
type Mode string

// The modes of a tenant.
const (
	ModeSharded Mode = "sharded"
	ModeSingle  Mode = "single"
)

// TenantID identifies a tenant. Unlike a name, it is never reused.
type TenantID int64

// ChannelPrefix starts the engine's name for each of the tenant's channels.
func (id TenantID) ChannelPrefix() string {
	return "t" + strconv.FormatInt(int64(id), 10) + ":"
}

// EventsChannel is where Leasehold tells the gateways that listen on a node how to take its keyspace events.
func (id TenantID) EventsChannel() string { return id.ChannelPrefix() + "e:" }

// ClientName is the name of the backend connections that carry the tenant's
// commands. A node's command log records it, and not the user.
func (id TenantID) ClientName() string { return "lh-t" + strconv.FormatInt(int64(id), 10) }

const (
	// LedgerDatabase holds the ledgers on every cluster but an external one. It is not
	// 0, because Valkey 9.1.0 can apply a write to database 0 that comes during CLUSTER
	// MIGRATESLOTS to the last database that has keys in the slots, which is a tenant's.
	LedgerDatabase = 1
	// FirstTenantDatabase is the lowest that a tenant is given.
	FirstTenantDatabase = LedgerDatabase + 1
)

// LedgerKeys starts the name of every key that Leasehold keeps in LedgerDatabase.
const LedgerKeys = "lh:"

// LedgerFormat is the version of what those keys hold.
const LedgerFormat = 1

// LedgerPrefix starts the name of each of the tenant's keys in LedgerDatabase of
// its home cluster. It holds LedgerFormat and a hash tag.
func (id TenantID) LedgerPrefix() string {
	return LedgerKeys + strconv.Itoa(LedgerFormat) + ":{t" + strconv.FormatInt(int64(id), 10) + "}:"
}

// Tenant is a keyspace that is ready to be served.
type Tenant struct {
	ID          TenantID     `json:"id"`
	Name        string       `json:"name"`
	Mode        Mode         `json:"mode"`
	Quota       Quota        `json:"quota"`
	Policy      Policy       `json:"policy"`
	Credentials []Credential `json:"credentials"`
	Placement   Placement    `json:"placement"`
	KeyLimits   []KeyLimit   `json:"key_limits,omitempty"`
	// Suspended says that no client may be signed in. The keys stay.
	Suspended bool `json:"suspended,omitempty"`
}

// MaxKeyLimits is the most KeyLimits that a tenant can have.
const MaxKeyLimits = 64

// KeyLimit throttles one key across all gateways, in place of the policy's
// HotKeyOpsPerSecond. A limit of 0 refuses every command on the key.
type KeyLimit struct {
	Key          []byte `json:"key"`
	OpsPerSecond int64  `json:"ops_per_second"`
}

// Quota is what a tenant may use across all gateways.
type Quota struct {
	MemoryBytes    int64 `json:"memory_bytes"`
	OpsPerSecond   int64 `json:"ops_per_second"`
	BytesPerSecond int64 `json:"bytes_per_second"`
	Connections    int64 `json:"connections"`
	// Databases is 0 in a snapshot that was saved without it, so gateways read it through DatabaseCount.
	Databases int64 `json:"databases,omitzero"`
	// BurstMemoryBytes is 0 where it is the memory quota, so it is read through MemoryCeiling.
	BurstMemoryBytes int64 `json:"burst_memory_bytes,omitzero"`
}

// KeyOverhead is what a key counts against the memory quota, beyond its MEMORY USAGE.
const KeyOverhead = 32

// MemoryCeiling is the most that the tenant may hold by borrowing idle memory.
func (q Quota) MemoryCeiling() int64 { return max(q.MemoryBytes, q.BurstMemoryBytes) }

// MayBorrow reports whether the ceiling is above the memory quota.
func (q Quota) MayBorrow() bool { return q.BurstMemoryBytes > q.MemoryBytes }

// DefaultDatabases is as many as Valkey has by default, and MaxDatabases the highest quota.
const DefaultDatabases, MaxDatabases = 16, 256

// DatabaseCount is one more than the highest database that the tenant may select.
func (q Quota) DatabaseCount() int { return int(cmp.Or(q.Databases, DefaultDatabases)) }

// Eviction is what happens to a tenant at its memory quota.
type Eviction string

// The eviction policies.
const (
	EvictLRU         Eviction = "lru"
	EvictVolatileLRU Eviction = "volatile-lru"
	EvictNone        Eviction = "none"
)

// PartialReads is how MGET reports the keys whose node did not answer.
type PartialReads string

// The ways to report a partial read.
const (
	PartialNil   PartialReads = "nil"
	PartialError PartialReads = "error"
	PartialFail  PartialReads = "fail"
)

// ReadFrom is which of a shard's nodes serves reads.
type ReadFrom string

// The places to read from.
const (
	ReadPrimary ReadFrom = "primary"
	ReadReplica ReadFrom = "replica"
	ReadNearest ReadFrom = "nearest"
)

// Policy is how a tenant is served.
type Policy struct {
	Eviction           Eviction     `json:"eviction"`
	TimeoutMS          int64        `json:"timeout_ms"`
	PartialReads       PartialReads `json:"partial_reads"`
	SplitTransactions  bool         `json:"split_transactions"`
	Scripts            bool         `json:"scripts"`
	HotKeyCache        bool         `json:"hot_key_cache"`
	HotKeyOpsPerSecond int64        `json:"hot_key_ops_per_second"`
	ReadFrom           ReadFrom     `json:"read_from"`
	// MaxCommandMS and ScriptMemoryBytes are 0 in a snapshot that was saved without
	// them, so gateways read them through MaxCommand and ScriptMemory.
	MaxCommandMS      int64 `json:"max_command_ms,omitzero"`
	ScriptMemoryBytes int64 `json:"script_memory_bytes,omitzero"`

	// ClusterAPI has the tenant describe itself as a cluster of one node.
	ClusterAPI bool `json:"cluster_api"`
	// NotifyKeyspaceEvents has the letters of Valkey's setting of that name.
	NotifyKeyspaceEvents string `json:"notify_keyspace_events"`
}

// The defaults of the policies that bound one command.
const (
	DefaultMaxCommandMS      = 250
	DefaultScriptMemoryBytes = 64 << 20
)

// MaxCommand is the CPU time after which a script is stopped. A command that is
// predicted to take longer is refused.
func (p Policy) MaxCommand() time.Duration {
	return time.Duration(cmp.Or(p.MaxCommandMS, DefaultMaxCommandMS)) * time.Millisecond
}

// ScriptMemory is the bytes that one run of a script may add to a node's Lua heap.
func (p Policy) ScriptMemory() int64 { return cmp.Or(p.ScriptMemoryBytes, DefaultScriptMemoryBytes) }

// Timeout is the time within which every request is answered.
func (p Policy) Timeout() time.Duration {
	return time.Duration(p.TimeoutMS) * time.Millisecond
}

// Credential lets a client sign in to a tenant.
type Credential struct {
	ID string `json:"id"`
	// SecretHash is HashSecret of the secret.
	SecretHash string `json:"secret_hash"`
	ReadOnly   bool   `json:"read_only"`
	// ExpiresAt, unless zero, is when gateways withdraw it by themselves.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// TransferCredentialID returns the id for the credential of an export or an import. kind is "export" or "import",
// and unique is a random id. Only the id tells such a credential from others.
func TransferCredentialID(kind, unique string) string { return kind + "-" + unique }

// TransferKind returns the kind that TransferCredentialID put in an id. ok is false for any other credential's id.
func TransferKind(credentialID string) (kind string, ok bool) {
	kind, _, found := strings.Cut(credentialID, "-")
	return kind, found && (kind == "export" || kind == "import")
}

// ForTransfer reports whether the credential is that of a running export or import. Those
// read from primaries whatever the policy, since a replica that lags would give them old values.
func (c Credential) ForTransfer() bool {
	_, ok := TransferKind(c.ID)
	return ok
}

// ExpiredBy reports whether the credential is of no use at a time.
func (c Credential) ExpiredBy(now time.Time) bool {
	return !c.ExpiresAt.IsZero() && !now.Before(c.ExpiresAt)
}

// HashSecret returns the form in which a secret is stored. Secrets are long
// and random, so a fast hash without salt is enough, and a secret alone finds
// its credential.
func HashSecret(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}
