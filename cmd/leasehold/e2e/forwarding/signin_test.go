package forwarding

import (
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

func TestEveryFormOfSignIn(t *testing.T) {
	stack := devtest.SharedStack(t)
	tenant, other := devtest.Tenant(t, stack, roomy("alpha")), devtest.Tenant(t, stack, roomy("alpha"))
	signIn(t, stack, tenant).Want("+OK", "SET", "whose", "mine")
	secret := tenant.Credential.Secret
	for _, form := range [][]string{
		{"AUTH", tenant.Name, secret}, {"AUTH", secret}, {"auth", "default", secret},
		{"HELLO", "2", "AUTH", tenant.Name, secret}, {"hello", "3", "auth", "default", secret, "setname", "x"},
	} {
		client := wire.Dial(t, stack.Gateways[0].Addr)
		client.Want("-NOAUTH...", "GET", "whose")
		client.SendRaw(wire.Encode(form...) + wire.Encode("GET", "whose"))
		if reply := client.Next(); reply.Kind == '-' {
			t.Fatalf("%s: %s", form[0], reply)
		}
		client.Want(`"mine"`)
	}
	client := wire.Dial(t, stack.Gateways[0].Addr)
	client.Want("-WRONGPASS...", "AUTH", other.Name, secret)
	client.Want("-NOAUTH...", "GET", "whose")
	client.Want("+OK", "AUTH", secret)
	client.Want("+OK", "AUTH", other.Credential.Secret)
	client.Want("nil", "GET", "whose")
}

func TestRevokedCredentialLosesItsConnections(t *testing.T) {
	stack := devtest.SharedStack(t)
	tenant := devtest.Tenant(t, stack, roomy("alpha"))
	second, err := stack.API.CreateCredential(t.Context(), tenant.Name, api.NewCredential{})
	devtest.Check(t, err)
	kept := signIn(t, stack, tenant)
	idle, blocked := wire.SignIn(t, stack.Gateways[0].Addr, second, 2), wire.SignIn(t, stack.Gateways[0].Addr, second, 3)
	blocked.Send("BLPOP", "queue", "0")

	devtest.Check(t, stack.API.RevokeCredential(t.Context(), tenant.Name, second.ID))
	idle.WantClosed()
	blocked.WantClosed()
	kept.Want("+OK", "SET", "k", "v")
	wire.Dial(t, stack.Gateways[0].Addr).Want("-WRONGPASS...", "AUTH", second.Secret)
}

func TestFailedSignInsAreSlowedWithoutLockingOthersOut(t *testing.T) {
	stack := devtest.SharedStack(t)
	tenant := devtest.Tenant(t, stack, roomy("alpha"))
	gateway, err := stack.StartGateway(t.Context())
	devtest.Check(t, err)
	defer func() { devtest.Check(t, gateway.Stop()) }()

	// Three are free, and the next five wait 50, 100, 200, 400 and 800 ms.
	const guesses, least = 8, 1550 * time.Millisecond
	began := time.Now()
	for range guesses {
		wire.Dial(t, gateway.Addr).Want("-WRONGPASS...", "AUTH", "guess")
	}
	if took := time.Since(began); took < least {
		t.Errorf("%d guesses took %s, want at least %s", guesses, took, least)
	}
	wire.Dial(t, gateway.Addr).SendRaw(strings.Repeat(wire.Encode("AUTH", "guess"), 100))
	wire.SignIn(t, gateway.Addr, tenant.Credential, 2).Want("+OK", "SET", "k", "v")
	if failed := probe.Metric(t, gateway, "leasehold_gateway_failed_sign_ins_total"); failed < guesses || failed >= guesses+100 {
		t.Errorf("%v failures were counted by the time that the right secret had been served", failed)
	}
	if log := gateway.LogTail(100); strings.Contains(log, "guess") || strings.Contains(log, tenant.Credential.Secret) {
		t.Errorf("a secret is in the log:\n%s", log)
	}
}
