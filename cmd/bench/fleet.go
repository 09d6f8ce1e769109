package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/gateway/backend"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/engine"
	"example.com/leasehold/internal/keyhash"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/placement"
)

const (
	fleetClusters, fleetNodes   = 15, 400
	fleetTenants, fleetGateways = 3000, 500
	fleetPools                  = 20
	fleetOps                    = 100_000_000
	fleetNodeMemory             = 16 << 30
	// fleetFullness is the part of all capacity that is reserved.
	fleetFullness = 0.7
	// routedKeys stand for all the operations of one second.
	routedKeys = 20_000_000
	// maxClients is Valkey's default.
	maxClients = 10_000
)

// fleet is a federation that exists only as data. None of its addresses is dialled.
type fleet struct {
	clusters []placement.Cluster
	// views are by cluster's name.
	views   map[string]*backend.Topology
	pools   []placement.Pool
	tenants []fleetTenant
}

type fleetTenant struct {
	name   string
	quota  snapshot.Quota
	shares []placement.Share
	pool   int
}

func (t fleetTenant) placement() (p snapshot.Placement) {
	for _, share := range t.shares {
		p.Databases = append(p.Databases, snapshot.Database{Cluster: share.Cluster, Number: share.Database})
		p.Partitions = append(p.Partitions, snapshot.Run{Cluster: share.Cluster, Count: share.Partitions})
	}
	p.Home = t.shares[0].Cluster
	return p
}

// federation simulates a fleet of the size of the largest published federation. No node or gateway
// process runs at that size. It has three parts:
//
//   - The real code places the tenants on made-up topologies, and routes routedKeys keys. The keys are
//     all different, so none is hot. Connections are counted and not opened, as if every gateway of a
//     pool reached every node of each of its tenants.
//   - The real lease code of many gateways shares one real node, while a tenant sends twice its quota.
//     With hundreds of gateways, renewals time out and the tenant gets more than its quota.
//   - tenantd's feed and registry run on a real Postgres, with a goroutine for each gateway and no HTTP.
//     Every tenant is busy on every gateway of its pool.
func federation(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	fmt.Printf("%d clusters of %d primaries, %d tenants, %d gateways in %d pools, %d operations a second\n\n",
		fleetClusters, fleetNodes, fleetTenants, fleetGateways, fleetPools, fleetOps)
	f, err := newFleet()
	if err != nil {
		return nil, err
	}
	if err := f.route(); err != nil {
		return nil, err
	}
	f.connect("as one pool", func(int) int { return fleetGateways })
	most := f.connect("in pools", func(pool int) int { return f.pools[pool].Gateways })
	if err := leaseAtScale(ctx, host); err != nil {
		return nil, err
	}
	verdicts, err := f.control(ctx, host, s)
	return append(verdicts, verdict{what: "simulated connections to the busiest node", value: most, bound: under, limit: maxClients}), err
}

// newFleet places tenants as they come, in a random order. Their rates follow Zipf 0.7,
// and their memory is in proportion to those, give or take a factor of e.
func newFleet() (*fleet, error) {
	f := &fleet{views: map[string]*backend.Topology{}}
	began := time.Now()
	for i := range fleetClusters {
		name := fmt.Sprint("cluster-", i)
		nodes, err := engine.ParseNodes(clusterNodes(i), "")
		if err != nil {
			return nil, err
		}
		f.views[name] = backend.NewTopology(nodes)
		f.clusters = append(f.clusters, placement.Cluster{
			Name: name, Kind: snapshot.KindCluster, Primaries: fleetNodes, NodeMemory: fleetNodeMemory, Databases: 1024, MaxTenants: placement.DefaultMaxTenants,
		})
	}
	fmt.Printf("%-44s %8.1f ms\n", "reading every topology", millis(time.Since(began)))
	for i := range fleetPools {
		f.pools = append(f.pools, placement.Pool{Name: fmt.Sprint("pool-", i), Gateways: fleetGateways / fleetPools})
	}

	random := rand.New(rand.NewPCG(1, 1))
	rates, sizes := make([]float64, fleetTenants), make([]float64, fleetTenants)
	for i, rank := range random.Perm(fleetTenants) {
		rates[i] = math.Pow(float64(rank+1), -0.7)
		sizes[i] = rates[i] * math.Exp(random.NormFloat64())
	}
	opsEach, bytesEach := fleetOps/sum(rates), fleetFullness*fleetClusters*float64(f.clusters[0].Capacity())/sum(sizes)
	began = time.Now()
	for i := range fleetTenants {
		quota := snapshot.Quota{MemoryBytes: int64(sizes[i] * bytesEach), OpsPerSecond: int64(rates[i] * opsEach), BytesPerSecond: 1 << 30, Connections: 10_000}
		if err := f.place(fmt.Sprint("tenant-", i), quota); err != nil {
			return nil, err
		}
	}
	fmt.Printf("%-44s %8.2f ms\n", "placing a tenant", millis(time.Since(began))/fleetTenants)
	return f, nil
}

// clusterNodes is a cluster's answer to CLUSTER NODES.
func clusterNodes(cluster int) string {
	var text strings.Builder
	for i := range fleetNodes {
		fmt.Fprintf(&text, "%040x node-%d.cluster-%d.invalid:6379@16379 master - 0 0 %d connected %d-%d\n",
			cluster<<16|i, i, cluster, i+1, i*keyhash.Slots/fleetNodes, (i+1)*keyhash.Slots/fleetNodes-1)
	}
	return text.String()
}

func (f *fleet) place(name string, quota snapshot.Quota) error {
	shares, err := placement.Choose(f.clusters, snapshot.ModeSharded, quota)
	if err != nil {
		return fmt.Errorf("place %s: %w", name, err)
	}
	for _, share := range shares {
		c := &f.clusters[slices.IndexFunc(f.clusters, func(c placement.Cluster) bool { return c.Name == share.Cluster })]
		c.Assigned = append(c.Assigned, share.Database)
		c.ReservedBytes += placement.Reservation(quota.MemoryBytes, share.Partitions)
		c.ReservedOps += placement.Reservation(quota.OpsPerSecond, share.Partitions)
	}
	chosen := placement.ChoosePool(f.pools, quota.OpsPerSecond)
	pool := slices.IndexFunc(f.pools, func(p placement.Pool) bool { return p.Name == chosen })
	f.pools[pool].ReservedOps += quota.OpsPerSecond
	f.tenants = append(f.tenants, fleetTenant{name, quota, shares, pool})
	return nil
}

// route sends each tenant's part of routedKeys, all different, to their nodes.
func (f *fleet) route() error {
	byNode := map[string]float64{}
	var key []byte
	for _, t := range f.tenants {
		p := t.placement()
		owners, err := p.Owners()
		if err != nil {
			return err
		}
		keys := route.Map{Owners: owners}
		for i := range t.quota.OpsPerSecond * routedKeys / fleetOps {
			key = strconv.AppendInt(append(append(key[:0], t.name...), ':'), i, 10)
			to := keys.Target(keys.Place(key))
			byNode[f.views[p.Databases[to.Cluster].Cluster].Owner(to.Slot)] += fleetOps / routedKeys
		}
	}
	var nodeOps, fullness, gatewayOps []float64
	for _, c := range f.clusters {
		fullness = append(fullness, 100*float64(c.ReservedBytes)/float64(c.Capacity()))
		for _, node := range f.views[c.Name].Primaries {
			nodeOps = append(nodeOps, byNode[node])
		}
	}
	for _, pool := range f.pools {
		gatewayOps = append(gatewayOps, float64(pool.ReservedOps)/float64(pool.Gateways))
	}
	fmt.Printf("\n%-44s %8s %8s %8s\n", "", "least", "mean", "most")
	printSpread("operations a second on a node", nodeOps)
	printSpread("per cent of a cluster reserved", fullness)
	printSpread("operations a second on a gateway", gatewayOps)
	return nil
}

// connect counts connections as if every gateway of a tenant reached all of the tenant's nodes, and
// returns the most that any node has. In addition, the gateway that measures a tenant's memory has a
// connection to each node, and every gateway has one to the node of the tenant's ledger.
func (f *fleet) connect(how string, gateways func(pool int) int) float64 {
	byNode, byPool := map[string]float64{}, make([]float64, len(f.pools))
	for i, t := range f.tenants {
		serving, reached := float64(gateways(t.pool)), 0.0
		for _, share := range t.shares {
			for _, node := range f.views[share.Cluster].Primaries {
				byNode[node], reached = byNode[node]+serving+1, reached+1
			}
		}
		ledger := keyhash.Slot(keyhash.Tag([]byte(snapshot.TenantID(i).LedgerPrefix())))
		byNode[f.views[t.placement().Home].Owner(ledger)] += serving
		for pool := range byPool {
			if pool == t.pool || serving == fleetGateways {
				byPool[pool] += reached + 1 + reached/serving
			}
		}
	}
	var nodes []float64
	for _, n := range byNode {
		nodes = append(nodes, n)
	}
	printSpread("connections to a node, "+how, nodes)
	printSpread("connections from a gateway, "+how, byPool)
	return slices.Max(nodes)
}

func printSpread(what string, values []float64) {
	fmt.Printf("%-44s %8.0f %8.0f %8.0f\n", what, slices.Min(values), sum(values)/float64(len(values)), slices.Max(values))
}
