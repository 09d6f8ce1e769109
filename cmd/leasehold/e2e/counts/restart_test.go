package counts

import (
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestAnIdleTenantIsMeasuredAgainAfterItsNodeRestarts(t *testing.T) {
	for kind, mode := range map[snapshot.Kind]snapshot.Mode{snapshot.KindCluster: snapshot.ModeSharded, snapshot.KindStandalone: snapshot.ModeSingle} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			stack := devtest.Stack(t, devstack.StackOptions{Gateways: 2, Clusters: []devstack.ClusterOptions{{Name: "alpha", Kind: kind}}})
			n := newTenant(t, stack, api.NewTenant{Mode: mode})
			c := n.signIn()
			c.Want("+OK", "SET", "k", "v")
			devtest.Check(t, c.Close())
			// A reading that has stood for so long is one after which none is due for minutes.
			n.awaitUsage(func(u api.Usage) bool {
				return u.Keys == 1 && u.MeasuredAt != nil && time.Since(*u.MeasuredAt) > 10*time.Second
			})

			restarted := time.Now()
			devtest.Check(t, probe.Locate(t, stack, n.Name).Holder(t, "k").Node.RestartEmpty(t.Context()))
			n.awaitUsage(func(u api.Usage) bool {
				return u.Keys == 0 && u.MemoryBytes == 0 && u.MeasuredAt != nil && u.MeasuredAt.After(restarted)
			})
			t.Log("measured again after", time.Since(restarted))
		})
	}
}

func TestFiguresKeepTheirAgeWhileANodeDoesNotAnswer(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{{Name: "solo", Kind: snapshot.KindStandalone}}})
	n := newTenant(t, stack, api.NewTenant{Mode: snapshot.ModeSingle})
	c := n.signIn()
	c.Want("+OK", "SET", "k", "v")
	n.awaitUsage(func(u api.Usage) bool { return u.Keys == 1 })
	devtest.Check(t, stack.Clusters[0].Primaries()[0].Kill())
	killed := time.Now()
	n.awaitUsage(func(u api.Usage) bool {
		c.Do("INFO", "memory") // Asking brings a reading about.
		if u.MeasuredAt != nil && u.MeasuredAt.After(killed) {
			t.Fatalf("the dead node's keys were measured at %v", u.MeasuredAt)
		}
		return time.Since(killed) > 4*time.Second
	})
}
