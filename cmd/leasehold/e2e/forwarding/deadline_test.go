package forwarding

import (
	"fmt"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

func TestSilentOrDeadNodeFailsOnlyItsOwnKeys(t *testing.T) {
	t.Parallel()
	// The cluster must not notice the pause, or it would answer for the node.
	stack := alphaOnly(t, devstack.Settings{"cluster-node-timeout": "60000"})
	tenant := devtest.Tenant(t, stack, roomy("alpha"))
	placed, client := probe.Locate(t, stack, tenant.Name), signIn(t, stack, tenant)
	victim, healthy := placed.Holder(t, "lost").Node, ""
	for i := 0; healthy == "" || placed.Holder(t, healthy).Node == victim; i++ {
		healthy = fmt.Sprint("k", i)
	}
	client.Want("+OK", "MSET", "lost", "late", healthy, "fine")
	follow := func(policy api.PolicyPatch) {
		_, err := stack.API.UpdateTenant(t.Context(), tenant.Name, api.TenantPatch{Policy: policy})
		devtest.Check(t, err)
	}

	follow(api.PolicyPatch{TimeoutMS: new(int64(1000))})
	devtest.Check(t, victim.Pause())
	client.Send("GET", "lost")
	client.Send("GET", healthy)
	client.Want("-TIMEOUT...")
	client.Want(`"fine"`)
	devtest.Check(t, victim.Resume())
	follow(api.PolicyPatch{TimeoutMS: new(int64(20_000))})
	client.Want(":4", "STRLEN", "lost") // and not the GET's late reply

	devtest.Check(t, victim.Kill())
	devtest.Eventually(t, func() error {
		if reply := client.Do("SET", "lost", "x"); reply.Text[:2] != "UN" {
			return fmt.Errorf("got %s, want UNAVAILABLE", reply)
		}
		return nil
	})
	client.Want(`*[nil "fine"]`, "MGET", "lost", healthy)
	client.Want("-TIMEOUT mset ran for some of its keys only...", "MSET", "lost", "x", healthy, "fine")
	follow(api.PolicyPatch{PartialReads: new(snapshot.PartialError)})
	client.Want(`*["fine" -UNAVAILABLE...`, "MGET", healthy, "lost")
	follow(api.PolicyPatch{PartialReads: new(snapshot.PartialFail)})
	client.Want("-UNAVAILABLE...", "MGET", healthy, "lost")
}
