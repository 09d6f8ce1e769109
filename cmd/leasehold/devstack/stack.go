package devstack

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// Demo names the team of every stack, and the tenant of `leasehold dev`.
const Demo = "demo"

// StackOptions describe a whole platform. Only Binary must be set.
type StackOptions struct {
	// Binary is the path of the leasehold executable.
	Binary string
	// Gateways defaults to 1.
	Gateways int
	// SpareTenantd starts a second tenantd, to which the gateways turn after the first.
	SpareTenantd bool
	// TenantdBinary, unless empty, runs as tenantd in place of Binary.
	TenantdBinary string
	// Clusters are started and registered. Nil means DefaultClusters(Replicas).
	Clusters []ClusterOptions
	Replicas int
	// GatewayFlags and TenantdFlags are added to those servers' command lines,
	// Env to the environment of both, and TenantdEnv to that of tenantd alone.
	GatewayFlags, TenantdFlags, Env, TenantdEnv []string
	// GatewayLauncher, such as `taskset -c 0`, goes before each gateway's
	// command line. It must become the gateway, not fork it.
	GatewayLauncher []string
	// GatewayTLS, unless nil, makes the gateways speak only TLS to clients.
	GatewayTLS *Certificates
	// ClusterTLS, unless nil, is the TLS of every cluster.
	ClusterTLS *Certificates

	// Unless a caller in this package fixes them, ports are free ones and
	// secrets are new.
	layout  layout
	secrets secrets
}

// DefaultClusters returns alpha and beta, with three primaries and the given
// number of replicas for each, and the standalone solo-1 and solo-2.
func DefaultClusters(replicas int) []ClusterOptions {
	return []ClusterOptions{
		{Name: "alpha", Replicas: replicas},
		{Name: "beta", Replicas: replicas},
		{Name: "solo-1", Kind: snapshot.KindStandalone},
		{Name: "solo-2", Kind: snapshot.KindStandalone},
	}
}

type secrets struct {
	AdminToken       string `json:"admin_token"`
	GatewayToken     string `json:"gateway_token"`
	EncryptionKey    string `json:"encryption_key"`
	PostgresPassword string `json:"postgres_password"`
	ValkeyPassword   string `json:"valkey_password"`
}

func newSecrets() secrets {
	return secrets{randomHex(), randomHex(), randomHex(), randomHex(), randomHex()}
}

func randomHex() string {
	var raw [32]byte
	rand.Read(raw[:])
	return hex.EncodeToString(raw[:])
}

// Stack is a running platform, with its clusters registered and the team Demo.
type Stack struct {
	// API calls tenantd as the admin.
	API          api.Client
	GatewayToken string
	Postgres     *Postgres
	Tenantd      *Process
	// TenantdHTTP reaches its /metrics, /healthz and /readyz.
	TenantdHTTP api.Client
	// Spare and SpareAPI are zero without StackOptions.SpareTenantd.
	Spare    *Process
	SpareAPI api.Client
	Gateways []*Gateway
	// Clusters are in the order of StackOptions.Clusters.
	Clusters []*Cluster

	host       *Host
	options    StackOptions
	gatewayURL string
}

// StartStack starts a platform and waits until all of it is ready.
func (h *Host) StartStack(ctx context.Context, options StackOptions) (*Stack, error) {
	options.secrets = cmp.Or(options.secrets, newSecrets())
	if options.Clusters == nil {
		options.Clusters = DefaultClusters(options.Replicas)
	}
	s := &Stack{
		GatewayToken: options.secrets.GatewayToken,
		Gateways:     make([]*Gateway, cmp.Or(options.Gateways, 1)),
		Clusters:     make([]*Cluster, len(options.Clusters)),
		host:         h, options: options,
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.startServers(groupCtx) })
	for i, cluster := range options.Clusters {
		cluster.TLS = cmp.Or(cluster.TLS, options.ClusterTLS)
		cluster.firstPorts, cluster.password = options.layout.cluster(i), options.secrets.ValkeyPassword
		group.Go(func() (err error) {
			s.Clusters[i], err = h.StartCluster(groupCtx, cluster)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for _, cluster := range s.Clusters {
		if err := ensureCluster(ctx, s.API, cluster.Registration()); err != nil {
			return nil, fmt.Errorf("register cluster %s: %w", cluster.Name, err)
		}
	}
	if err := EnsureTeam(ctx, s.API, Demo); err != nil {
		return nil, fmt.Errorf("create team %s: %w", Demo, err)
	}
	return s, nil
}

// Cluster returns the cluster with the given name, or nil.
func (s *Stack) Cluster(name string) *Cluster {
	if i := slices.IndexFunc(s.Clusters, func(c *Cluster) bool { return c.Name == name }); i >= 0 {
		return s.Clusters[i]
	}
	return nil
}

// Registration returns the request that registers the cluster with tenantd.
func (c *Cluster) Registration() api.NewCluster {
	request := api.NewCluster{
		Name: c.Name, Kind: c.Kind, Addrs: c.Addrs(),
		Username: c.Admin.Name, Password: c.Admin.Password, TLS: c.options.TLS != nil,
	}
	if c.options.Sentinel {
		request.Sentinel = &api.NewSentinel{Name: c.Name, Username: c.SentinelAdmin.Name, Password: c.SentinelAdmin.Password}
		request.Addrs = nil
		for _, sentinel := range c.Sentinels {
			request.Addrs = append(request.Addrs, sentinel.Addr)
		}
	}
	return request
}
