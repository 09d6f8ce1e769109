package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// The two sides of a comparison, as the tables name them.
const (
	ourSide  = "gateway"
	bareSide = "bare Valkey"
)

// endpoint is where one application keeps its keys: a tenant at a gateway, or a
// database of a bare Valkey.
type endpoint struct {
	side string
	addr string
	// A tenant has a secret, and an application on a bare Valkey a database.
	secret   string
	database int
	nodes    []*devstack.Node
	// caFile, unless empty, has valkey-benchmark use TLS and trust this authority.
	caFile string
	// gateway is nil for a bare Valkey.
	gateway *devstack.Gateway
}

// platform is Leasehold with one gateway and one cluster.
type platform struct{ *devstack.Stack }

func startPlatform(ctx context.Context, host *devstack.Host, s settings, cluster devstack.ClusterOptions, launcher ...string) (platform, error) {
	stack, err := host.StartStack(ctx, devstack.StackOptions{
		Binary: s.Binary, GatewayLauncher: launcher, GatewayFlags: s.GatewayFlag,
		Clusters: []devstack.ClusterOptions{cluster},
	})
	return platform{stack}, err
}

// addTenant creates a tenant. Rate and connection quotas that the caller leaves out are set too high to
// reach. By default the tenant is a sharded cache, from which any key may be evicted.
func (p platform) addTenant(ctx context.Context, tenant api.NewTenant) (endpoint, error) {
	tenant.Team = devstack.Demo
	tenant.Quota.OpsPerSecond = cmp.Or(tenant.Quota.OpsPerSecond, new(int64(100_000_000)))
	tenant.Quota.BytesPerSecond = cmp.Or(tenant.Quota.BytesPerSecond, new(int64(100<<30)))
	tenant.Quota.Connections = cmp.Or(tenant.Quota.Connections, new(int64(10_000)))
	tenant.Policy.Eviction = cmp.Or(tenant.Policy.Eviction, new(snapshot.EvictLRU))
	if len(tenant.Clusters) == 0 {
		tenant.Mode = cmp.Or(tenant.Mode, snapshot.ModeSharded)
	}
	created, err := p.API.CreateTenant(ctx, tenant)
	if err != nil {
		return endpoint{}, fmt.Errorf("create tenant %s: %w", tenant.Name, err)
	}
	gateway := p.Gateways[0]
	return endpoint{side: ourSide, addr: gateway.Addr, secret: created.Credential.Secret, nodes: p.Clusters[0].Nodes(), gateway: gateway}, nil
}

// addTenants creates n tenants with the settings of like. It first sets the first cluster's max_tenants
// to n+1.
func (p platform) addTenants(ctx context.Context, n int, like api.NewTenant) ([]endpoint, error) {
	if _, err := p.API.UpdateCluster(ctx, p.Clusters[0].Name, api.ClusterPatch{MaxTenants: new(n + 1)}); err != nil {
		return nil, err
	}
	tenants := make([]endpoint, n)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i := range tenants {
		group.Go(func() (err error) {
			tenant := like
			tenant.Name = numberedTenant(i)
			tenants[i], err = p.addTenant(ctx, tenant)
			return err
		})
	}
	return tenants, group.Wait()
}

// numberedTenant is the name that addTenants gives.
func numberedTenant(i int) string { return fmt.Sprint("tenant-", i) }

// startBare starts a Valkey with no gateway. With maxMemory 0 it has no limit,
// and otherwise evicts by allkeys-lru.
func startBare(ctx context.Context, host *devstack.Host, maxMemory int) (endpoint, error) {
	node, err := host.StartPlainValkey(ctx)
	if err != nil {
		return endpoint{}, err
	}
	if err := node.Do(ctx, "CONFIG", "SET", "maxmemory", strconv.Itoa(maxMemory), "maxmemory-policy", "allkeys-lru").Error(); err != nil {
		return endpoint{}, fmt.Errorf("limit the memory of %s: %w", node.Name(), err)
	}
	return endpoint{side: bareSide, addr: node.Addr, nodes: []*devstack.Node{node}}, nil
}

// nextDoor returns another application's place on the same bare Valkey.
func (e endpoint) nextDoor() endpoint {
	e.database++
	return e
}

// neighbours are two applications that share servers.
type neighbours [2]endpoint

// startNeighbours returns two tenants of one gateway, then two applications on
// one bare Valkey, all holding the keys that randomGet reads.
func startNeighbours(ctx context.Context, host *devstack.Host, s settings, tenants [2]api.NewTenant) ([]neighbours, error) {
	p, err := startPlatform(ctx, host, s, devstack.ClusterOptions{})
	if err != nil {
		return nil, err
	}
	var ours neighbours
	for i, tenant := range tenants {
		if ours[i], err = p.addTenant(ctx, tenant); err != nil {
			return nil, err
		}
	}
	bare, err := startBare(ctx, host, 0)
	if err != nil {
		return nil, err
	}
	theirs := neighbours{bare, bare.nextDoor()}
	for _, e := range append(ours[:], theirs[:]...) {
		if err := store(ctx, e, workingPrefix, workingKeys); err != nil {
			return nil, err
		}
	}
	return []neighbours{ours, theirs}, nil
}
