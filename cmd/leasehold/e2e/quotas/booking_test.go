package quotas

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// shape is a kind of key, with what each counts against the quota.
type shape struct {
	name     string
	value    string
	bytes    int64
	expiring bool
}

var (
	tinyKeys    = shape{"20-byte keys", "1", 80, true}
	smallValues = shape{"1 KB values", filler(1000), 1104, true}
	largeValues = shape{"1 MiB values", filler(mib), 5*mib/4 + 72, false}
)

// upTo returns the writes of as many keys as fit in some bytes. Their names have 20 bytes, and start with prefix.
func (s shape) upTo(bytes int64, prefix string) (_ load, keys int) {
	keys = int(bytes / s.bytes)
	return load{steps: keys, depth: max(1, 64*kib/int(s.bytes)), step: func(i int) [][]string {
		words := []string{"SET", fmt.Sprintf("%s%0*d", prefix, 20-len(prefix), i), s.value}
		if s.expiring {
			words = append(words, "EX", "3600")
		}
		return [][]string{words}
	}}, keys
}

// wantBelowMaxmemory fails if a node has ever reached its limit.
func wantBelowMaxmemory(t *testing.T, nodes ...*devstack.Node) {
	t.Helper()
	for _, node := range nodes {
		info, err := node.Do(t.Context(), "INFO", "memory", "errorstats").ToString()
		devtest.Check(t, err)
		peak, most := probe.InfoNumber(t, info, "used_memory_peak"), probe.InfoNumber(t, info, "maxmemory")
		if t.Logf("%s peaked at %.3f of maxmemory", node.Addr, float64(peak)/float64(most)); peak >= most || strings.Contains(info, "errorstat_OOM") {
			t.Errorf("%s reached maxmemory", node.Addr)
		}
	}
}

// book returns tenants whose equal quotas take all of a cluster.
func book(t *testing.T, stack *devstack.Stack, cluster string, count int, policy api.PolicyPatch) (tenants []*tenant) {
	t.Helper()
	for range count {
		tenants = append(tenants, newTenant(t, stack, cluster, api.QuotaPatch{MemoryBytes: new(int64(mib))}, policy))
	}
	booked := devtest.Must(stack.API.GetCluster(t.Context(), cluster))(t)
	for _, n := range tenants {
		n.change(t, api.TenantPatch{Quota: api.QuotaPatch{MemoryBytes: new(booked.CapacityBytes / int64(count))}})
	}
	return tenants
}

func TestEveryTenantOfAFullyBookedClusterCanFillItsQuotaAtOnce(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		cluster devstack.ClusterOptions
		shape   shape
		tenants int
		// least is the part of maxmemory that must be booked. A cluster's databases take much of a small node.
		least float64
	}{
		{devstack.ClusterOptions{Name: "solo", Kind: snapshot.KindStandalone, MaxMemory: 32 * mib}, tinyKeys, 4, 0.70},
		{devstack.ClusterOptions{Name: "solo", Kind: snapshot.KindStandalone, MaxMemory: 256 * mib}, largeValues, 6, 0.70},
		{devstack.ClusterOptions{Name: "alpha", Primaries: 2, MaxMemory: 32 * mib}, tinyKeys, 2, 0.55},
		{devstack.ClusterOptions{Name: "alpha", MaxMemory: 256 * mib}, largeValues, 6, 0.62},
	} {
		t.Run(c.cluster.Name+"/"+c.shape.name, func(t *testing.T) {
			c.cluster.Settings = patient
			stack := devtest.Stack(t, devstack.StackOptions{Gateways: 2, Clusters: []devstack.ClusterOptions{c.cluster}})
			tenants, nodes := book(t, stack, c.cluster.Name, c.tenants, noEviction), stack.Clusters[0].Primaries()
			quota := tenants[0].Quota.MemoryBytes
			if part := float64(quota) * float64(c.tenants) / float64(c.cluster.MaxMemory) / float64(len(nodes)); part < c.least {
				t.Errorf("the quotas book only %.3f of maxmemory", part)
			}
			var all errgroup.Group
			for i, n := range tenants {
				fill, _ := c.shape.upTo(quota, fmt.Sprint(i, ":"))
				clients := []*wire.Conn{n.signIn(t, 0), n.signIn(t, 1)}
				all.Go(func() error {
					_, err := fill.send(clients...)
					return err
				})
			}
			devtest.Check(t, all.Wait())
			for _, n := range tenants {
				if use := n.use(t); use > quota || use < quota-2*c.shape.bytes {
					t.Errorf("a tenant holds %d bytes, with a quota of %d", use, quota)
				}
			}
			wantBelowMaxmemory(t, nodes...)
		})
	}
}
