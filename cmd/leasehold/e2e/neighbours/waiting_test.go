package neighbours

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
)

func TestTheKeysThatATenantsClientsAreBlockedOnOrWatchAreBounded(t *testing.T) {
	stack := devtest.SharedStack(t)
	gateway, node := anotherGateway(t, stack, "--max-blocked-keys=100"), stack.Cluster("solo-1").Primaries()[0]
	tenant, other := devtest.Tenant(t, stack, roomy("solo-1")), devtest.Tenant(t, stack, roomy("solo-1"))
	pop := func(keys int, timeout string) []string {
		return slices.Concat([]string{"BLPOP"}, numbered("queue:%d", 0, keys), []string{timeout})
	}
	worker, late := signIn(t, gateway, tenant), signIn(t, gateway, tenant)
	worker.Send(pop(60, "0")...)
	devtest.Eventually(t, func() error {
		if keys := infoNumber(t, node, "total_blocking_keys"); keys < 60 {
			return fmt.Errorf("clients are blocked on %d keys", keys)
		}
		return nil
	})

	late.Want("-ERR clients that are blocked on or watch over 100 keys together (the gateway's --max-blocked-keys)...", pop(41, "0.01")...)
	late.Want("*nil", pop(40, "0.01")...)
	signIn(t, gateway, other).Want("*nil", pop(100, "0.01")...)
	if counted := refusals(t, gateway, tenant, "gateway_limit"); counted != 1 {
		t.Errorf("%.0f refusals were counted, want 1", counted)
	}

	late.Want(":1", "RPUSH", "queue:7", "job")
	worker.Want(`*["queue:7" "job"]`)
	awaitReply(t, late, "*nil", pop(100, "0.01")...)

	watch := append([]string{"WATCH"}, numbered("key:%d", 0, 60)...)
	for _, end := range []func(){
		func() { worker.Want("+OK", "UNWATCH") },
		func() { worker.Want("+OK", "MULTI"); worker.Want("*[]", "EXEC") },
		func() { devtest.Check(t, worker.Close()) },
	} {
		awaitReply(t, worker, "+OK", watch...)
		late.Want("-ERR clients that are blocked on or watch over 100 keys...", watch...)
		end()
		awaitReply(t, late, "+OK", watch...)
		late.Want("+OK", "UNWATCH")
	}
}

func TestANodeDoesNotKeepLongNamesForATrackingClient(t *testing.T) {
	stack := devtest.SharedStack(t)
	node, tenant := stack.Cluster("solo-2").Primaries()[0], devtest.Tenant(t, stack, roomy("solo-2"))
	client, long := wire.SignIn(t, stack.Gateways[0].Addr, tenant.Credential, 3), strings.Repeat("k", 1025)
	client.Want("+OK", "CLIENT", "TRACKING", "ON")
	before, dropped := infoNumber(t, node, "tracking_total_keys"), `>["invalidate" *["`+long+`"]]`

	client.Want("nil", "GET", long)
	client.Want(dropped)
	client.Want("+OK", "MULTI")
	client.Want("+QUEUED", "GET", long)
	client.Want("*[nil]", "EXEC")
	client.Want(dropped)
	client.Want("nil", "GET", long[1:])
	client.Want("+PONG", "PING")
	if kept := infoNumber(t, node, "tracking_total_keys") - before; kept != 1 {
		t.Errorf("the node keeps %d more names, want only the shorter one", kept)
	}
}
