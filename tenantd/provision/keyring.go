package provision

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"fmt"
	"strings"

	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/auth"
	"example.com/leasehold/tenantd/store"
)

// userPrefix starts the name of every backend user, of any registry.
const userPrefix = "lh-"

// Keyring knows the name and password of every user on the clusters. A
// backend user's password is derived from its name and the registry's seed.
type Keyring struct {
	key        auth.Key
	seed       []byte
	prefix     string
	clusterTLS func() *tls.Config
}

// OpenKeyring decrypts the registry's seed, which it creates on first use.
func OpenKeyring(ctx context.Context, registry *store.Store, key auth.Key, clusterTLS func() *tls.Config) (*Keyring, error) {
	const owner = "registry"
	identity, err := registry.Identify(ctx, store.Identity{ID: auth.NewID(), SealedSeed: key.Seal(auth.NewSecret(), owner)})
	if err != nil {
		return nil, err
	}
	seed, err := key.Open(identity.SealedSeed, owner)
	if err != nil {
		return nil, fmt.Errorf("decrypt the registry: %w; --encryption-key must be the one of its first start", err)
	}
	return &Keyring{key: key, seed: []byte(seed), prefix: userPrefix + identity.ID + "-", clusterTLS: clusterTLS}, nil
}

// SealPassword encrypts the password of a cluster's admin.
func (k *Keyring) SealPassword(cluster, password string) []byte {
	return k.key.Seal(password, "cluster "+cluster)
}

// SealSentinelPassword encrypts the password of the admin of a cluster's Sentinels.
func (k *Keyring) SealSentinelPassword(cluster, password string) []byte {
	return k.key.Seal(password, "the Sentinels of cluster "+cluster)
}

// Admin returns the way to sign in to a cluster as its admin.
func (k *Keyring) Admin(c store.Cluster) (engine.Access, error) {
	return k.open(c, "cluster "+c.Name, c.Username, c.SealedPassword)
}

// SentinelAdmin returns the way to sign in to a cluster's Sentinels, which it must have.
func (k *Keyring) SentinelAdmin(c store.Cluster) (engine.Access, error) {
	return k.open(c, "the Sentinels of cluster "+c.Name, c.Sentinel.Username, c.Sentinel.SealedPassword)
}

func (k *Keyring) open(c store.Cluster, owner, username string, sealed []byte) (engine.Access, error) {
	password, err := k.key.Open(sealed, owner)
	if err != nil {
		return engine.Access{}, fmt.Errorf("decrypt the password of %s: %w", owner, err)
	}
	return k.access(c, snapshot.User{Name: username, Password: password}, 0), nil
}

func (k *Keyring) access(c store.Cluster, user snapshot.User, database int) engine.Access {
	access := engine.Access{User: user, Database: database, Hostnames: c.Observed.Hostnames}
	if c.TLS {
		access.TLS = k.clusterTLS
	}
	return access
}

// Gateway returns the user that gateways have on a cluster.
func (k *Keyring) Gateway(c store.Cluster) snapshot.User {
	return k.user(k.prefix + "gateway-" + c.UserTag)
}

// Database returns a tenant's database with its users.
func (k *Keyring) Database(tenant snapshot.TenantID, db store.Database) snapshot.Database {
	stem := k.tenantPrefix(tenant) + db.UserTag + "-"
	return snapshot.Database{
		Cluster:      db.Cluster,
		Number:       db.Number,
		ReadWrite:    k.user(stem + "rw"),
		ReadOnly:     k.user(stem + "ro"),
		Housekeeping: k.user(stem + "hk"),
	}
}

// Listener returns the user with which gateways subscribe to a tenant's keyspace events on a cluster. Unlike
// the tenant's other users it outlasts an epoch, so that no event is missed during a switch.
func (k *Keyring) Listener(tenant snapshot.TenantID, cluster string) snapshot.User {
	return k.user(k.tenantPrefix(tenant) + "events-" + cluster + "-ev")
}

func (k *Keyring) tenantPrefix(tenant snapshot.TenantID) string {
	return fmt.Sprintf("%s%d-", k.tenantsPrefix(), tenant)
}

func (k *Keyring) tenantsPrefix() string { return k.prefix + "t" }

// Reader returns the way to sign in to one of a tenant's databases, by the engine's number, as its read-only user.
func (k *Keyring) Reader(c store.Cluster, tenant snapshot.TenantID, db store.Database, number int) engine.Access {
	return k.access(c, k.Database(tenant, db).ReadOnly, number)
}

// Mover returns the user that copies a migrating tenant's keys on a cluster. A new tag gives a new user.
func (k *Keyring) Mover(tenant snapshot.TenantID, clusterID int64, tag string) snapshot.User {
	return k.user(fmt.Sprintf("%smover-t%d-%d-%s", k.prefix, tenant, clusterID, tag))
}

// newWorker returns a worker for a lease's term, with a name that has never been used.
func (k *Keyring) newWorker(lease store.Lease) snapshot.User {
	return k.user(k.termPrefix(lease) + auth.NewID())
}

func (k *Keyring) termPrefix(lease store.Lease) string {
	return fmt.Sprintf("%s%d-%d-", k.workerPrefix(), lease.ClusterID, lease.Term)
}

func (k *Keyring) workerPrefix() string { return k.prefix + "worker-" }

// Owns reports whether a user belongs to this registry.
func (k *Keyring) Owns(name string) bool { return strings.HasPrefix(name, k.prefix) }

// Sign returns the Signature of a history. Gateways get it with the history, so the gateway token alone is
// not enough to invent one and make the registry stale. The signed text contains spaces, so a signature is
// never any user's password.
func (k *Keyring) Sign(h snapshot.History) string {
	return k.derive(fmt.Sprintf("history %q %d %q", h.Registry, h.Mark, h.Journal))
}

func (k *Keyring) user(name string) snapshot.User {
	return snapshot.User{Name: name, Password: k.derive(name)}
}

func (k *Keyring) derive(text string) string {
	mac := hmac.New(sha256.New, k.seed)
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}
