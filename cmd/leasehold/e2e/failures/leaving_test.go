package failures

import (
	"strconv"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

func TestConnectionThatEndsWhileItWaitsIsNoErrorAndNoNodesFailure(t *testing.T) {
	p := start(t, standalone())
	node := p.cluster.Primaries()[0]
	tenant := p.tenantLike(api.NewTenant{Quota: api.QuotaPatch{OpsPerSecond: new(int64(100))}, Policy: api.PolicyPatch{TimeoutMS: new(int64(endless))}})
	awaitBlocked := func(clients int) { awaitInfo(t, node, "clients", "blocked_clients:"+strconv.Itoa(clients)) }
	commands := [][]string{{"BRPOP", "list", "0"}, {"BZPOPMIN", "set", "100"}, {"XREAD", "BLOCK", "0", "STREAMS", "stream", "$"}}
	for _, command := range commands {
		client := p.signIn(tenant)
		client.Send(command...)
		awaitBlocked(1)
		devtest.Check(t, client.Close())
		awaitBlocked(0)
	}

	// The gateway closes these: one that is blocked, and one that waits for its quota.
	credential, err := p.API.CreateCredential(t.Context(), tenant.Name, api.NewCredential{})
	devtest.Check(t, err)
	blocked, paced := wire.SignIn(t, p.gateway.Addr, credential, 2), wire.SignIn(t, p.gateway.Addr, credential, 2)
	blocked.Send(commands[0]...)
	awaitBlocked(1)
	wide := []string{"EXISTS"}
	for i := range 10_000 {
		wide = append(wide, strconv.Itoa(i))
	}
	paced.Want(":0", wide...)
	paced.Send("GET", "k")
	devtest.Check(t, p.API.RevokeCredential(t.Context(), tenant.Name, credential.ID))
	blocked.WantClosed()
	paced.WantClosed()
	p.awaitMetric("connections", 0)

	for _, name := range []string{"errors_total", "refusals_total", "node_failures_total"} {
		if n := p.metric(name); n != 0 {
			t.Errorf("%s is %v", name, n)
		}
	}
}
