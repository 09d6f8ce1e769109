package counts

import (
	"fmt"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

// alone returns a tenant on a platform of its own, with one node.
func alone(t *testing.T, wanted api.NewTenant) tenant {
	t.Helper()
	t.Parallel()
	wanted.Mode = snapshot.ModeSingle
	return newTenant(t, devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{{Name: "solo", Kind: snapshot.KindStandalone}}}), wanted)
}

func TestAReplyThatDoesNotComeCountsAsATimeout(t *testing.T) {
	n := alone(t, api.NewTenant{Policy: api.PolicyPatch{TimeoutMS: new(int64(2000))}})
	c, node := n.signIn(), n.stack.Cluster("solo").Nodes()[0]
	c.Want(":0", "EXISTS", "k")
	devtest.Check(t, node.Pause())
	c.Want("-TIMEOUT...", "EXISTS", "k")
	devtest.Check(t, node.Resume())
	n.awaitErrors(byReason{"timeout": 1})
}

func TestAnErrorForWantOfTenantdIsReportedOnceItIsBack(t *testing.T) {
	n := alone(t, api.NewTenant{Policy: api.PolicyPatch{TimeoutMS: new(int64(2000))}})
	c := n.signIn()
	devtest.Check(t, n.stack.Tenantd.Kill())
	c.Want("-UNAVAILABLE...", "SELECT", "3")
	devtest.Check(t, n.stack.Tenantd.Restart(t.Context()))
	n.awaitErrors(byReason{"control_plane": 1})
}

func TestWritesThatOutrunEvictionWaitForTheMemoryQuota(t *testing.T) {
	n := shared(t, api.NewTenant{Quota: api.QuotaPatch{MemoryBytes: new(int64(1 << 20))}, Policy: api.PolicyPatch{Eviction: new(snapshot.EvictLRU)}})
	c, value := n.signIn(), strings.Repeat("v", 10_000)
	const rounds, writes = 4, 200
	for round := range rounds {
		var pipeline strings.Builder
		for i := range writes {
			pipeline.WriteString(wire.Encode("SET", fmt.Sprint(round, ":", i), value))
		}
		c.SendRaw(pipeline.String())
		for range writes {
			c.Next()
		}
	}
	u := n.awaitUsage(func(u api.Usage) bool {
		return u.Totals.Commands > rounds*writes && u.Totals.Waits["memory_quota"] > 0
	})
	if waits := withoutZeros(u.Totals.Waits); len(waits) != 1 || waits["memory_quota"] > rounds*writes || len(withoutZeros(u.Totals.Errors)) > 0 {
		t.Errorf("the totals are %+v", u.Totals)
	}
}

func TestAWriteThatMeetsASwitchWaitsForTheMigration(t *testing.T) {
	n := shared(t, api.NewTenant{Clusters: []string{"solo-1"}})
	c, client := n.signIn(), n.stack.API
	m, err := client.CreateMigration(t.Context(), api.NewMigration{Tenant: n.Name, To: []string{"solo-2"}})
	devtest.Check(t, err)
	devtest.Eventually(t, func() error {
		if m, err = client.GetMigration(t.Context(), m.ID); err == nil && m.Phase != "ready" {
			return fmt.Errorf("the phase is %s", m.Phase)
		}
		return err
	})
	switched := make(chan error, 1)
	go func() {
		_, err := client.SwitchMigration(t.Context(), m.ID, api.Step{})
		switched <- err
	}()
	for len(switched) == 0 {
		c.Want("+OK", "SET", "k", "v")
	}
	devtest.Check(t, <-switched)
	u := n.awaitUsage(func(u api.Usage) bool { return u.Totals.Waits["migration"] > 0 })
	if len(withoutZeros(u.Totals.Errors)) > 0 {
		t.Errorf("the errors are %v", u.Totals.Errors)
	}
}
