package failures

import (
	"strconv"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestAScanOfASingleTenantMissesNoKeyAcrossAFailover(t *testing.T) {
	t.Parallel()
	stack := devtest.Stack(t, devstack.StackOptions{Clusters: []devstack.ClusterOptions{{Kind: snapshot.KindStandalone, Replicas: 1}}})
	tenant := devtest.Tenant(t, stack, api.NewTenant{Mode: snapshot.ModeSingle, Policy: api.PolicyPatch{TimeoutMS: new(int64(20_000))}})
	c, primary := wire.SignIn(t, stack.Gateways[0].Addr, tenant.Credential, 2), stack.Clusters[0].Primaries()[0]
	const keys = 1000
	fill := []string{"MSET"}
	for i := range keys {
		fill = append(fill, strconv.Itoa(i), "v")
	}
	c.Want("+OK", fill...)
	found, cursor := map[string]bool{}, "0"
	step := func() {
		page := c.Do("SCAN", cursor, "COUNT", "400").Items
		for _, key := range page[1].Items {
			found[key.Text] = true
		}
		cursor = page[0].Text
	}
	step()

	awaitUsers(t, primary, stack.Clusters[0].Replicas(primary)[0])
	devtest.Check(t, primary.Do(t.Context(), "FAILOVER").Error())
	awaitInfo(t, primary, "replication", "role:slave")
	// A write that succeeds shows that the gateway has turned to the new primary.
	awaitReply(t, c, "+OK", "SET", "0", "v")
	for cursor != "0" {
		step()
	}
	if len(found) != keys {
		t.Errorf("the scan found %d of %d keys", len(found), keys)
	}
}
