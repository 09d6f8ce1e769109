package neighbours

import (
	"fmt"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

func awaitMetric(t *testing.T, gateway *devstack.Gateway, tenant api.CreatedTenant, name string, least, most float64) {
	t.Helper()
	devtest.Eventually(t, func() error {
		if got := metric(t, gateway, tenant, name); got < least || got > most {
			return fmt.Errorf("%s is %.0f, want %.0f to %.0f", name, got, least, most)
		}
		return nil
	})
}

func TestHeldMemoryIsBoundedAtTheCostOfTheTenantThatHoldsIt(t *testing.T) {
	const bound = 8 << 20
	stack, megabyte := devtest.SharedStack(t), strings.Repeat("v", 1<<20)
	hoards := map[string]struct {
		clients int
		input   string
	}{
		// Together these must stay below the node's own maxmemory-clients.
		"unread replies":     {2, strings.Repeat(wire.Encode("GET", "large"), 16)},
		"half-sent requests": {12, wire.Encode("SET", "k", megabyte+megabyte)[:3<<19]},
		"open transactions":  {12, wire.Encode("MULTI") + strings.Repeat(wire.Encode("SET", "k", megabyte[:16<<10]), 80)},
	}
	for _, flag := range []string{"--max-held-bytes", "--max-total-held-bytes"} {
		gateway := anotherGateway(t, stack, flag+"=8MiB")
		for name, hoard := range hoards {
			t.Run(flag+"/"+name, func(t *testing.T) {
				tenant, other := devtest.Tenant(t, stack, roomy("solo-1")), devtest.Tenant(t, stack, roomy("solo-1"))
				signIn(t, stack.Gateways[0], tenant).Want("+OK", "SET", "large", megabyte)
				neighbour := signIn(t, gateway, other)
				neighbour.Want("+OK", "MULTI")
				neighbour.Want("+QUEUED", "SET", "k", megabyte[:100<<10])

				var hoarders []*wire.Conn
				for range hoard.clients {
					hoarders = append(hoarders, signIn(t, gateway, tenant))
					_ = hoarders[len(hoarders)-1].TryWrite(hoard.input) // it may be closed part of the way
				}
				devtest.Eventually(t, func() error {
					if held := metric(t, gateway, tenant, "held_bytes"); held > bound || refusals(t, gateway, tenant, "gateway_limit") == 0 {
						return fmt.Errorf("%.0f bytes are held, or no connection was closed", held)
					}
					return nil
				})
				neighbour.Want("*[+OK]", "EXEC")
				if got := repeat(neighbour, 100, ":102400", "STRLEN", "k"); got != 100 {
					t.Errorf("the neighbour got %d of 100 answers", got)
				}
				for _, hoarder := range hoarders {
					devtest.Check(t, hoarder.Close())
				}
				awaitMetric(t, gateway, tenant, "held_bytes", 0, 0)
				signIn(t, gateway, tenant).Want(":1048576", "STRLEN", "large")
			})
		}
	}
}

func TestUnreadRepliesStillCountAfterReset(t *testing.T) {
	stack := devtest.SharedStack(t)
	gateway, tenant := stack.Gateways[0], devtest.Tenant(t, stack, roomy("solo-1"))
	client := signIn(t, gateway, tenant)
	client.Want("+OK", "SET", "large", strings.Repeat("v", 1<<20))
	client.SendRaw(strings.Repeat(wire.Encode("GET", "large"), 24) + wire.Encode("RESET"))
	awaitMetric(t, gateway, tenant, "connections", 0, 0)
	awaitMetric(t, gateway, tenant, "held_bytes", 1<<20, 25<<20)
	devtest.Check(t, client.Close())
	awaitMetric(t, gateway, tenant, "held_bytes", 0, 0)
}

func TestTransactionIsHeldUntilItsNodeAnswersAndNotOnceItIsDoomed(t *testing.T) {
	stack := devtest.SharedStack(t)
	gateway, tenant := stack.Gateways[0], devtest.Tenant(t, stack, roomy("solo-2"))
	client, node := signIn(t, gateway, tenant), stack.Cluster("solo-2").Primaries()[0]
	queue := func() {
		t.Helper()
		if queued := repeat(client, 256, "+QUEUED", "EXISTS", strings.Repeat("k", 8<<10)); queued != 256 {
			t.Fatalf("%d of 256 were queued", queued)
		}
	}
	client.Want("+OK", "MULTI")
	client.Want("-ERR unknown command...", "NOPE")
	queue()
	awaitMetric(t, gateway, tenant, "held_bytes", 0, 128<<10)
	client.Want("+OK", "DISCARD")

	client.Want("+OK", "MULTI")
	queue()
	commands := metric(t, gateway, tenant, "commands_total")
	devtest.Check(t, node.Pause())
	defer func() { devtest.Check(t, node.Resume()) }()
	client.Send("EXEC")
	awaitMetric(t, gateway, tenant, "commands_total", commands+1, commands+300)
	awaitMetric(t, gateway, tenant, "held_bytes", 2<<20, 3<<20)
	devtest.Check(t, node.Resume())
	client.Want("*[:0 :0...")
	awaitMetric(t, gateway, tenant, "held_bytes", 0, 128<<10)
}

func TestSubscriptionsAndTrackedKeysCountAsHeld(t *testing.T) {
	stack, name := devtest.SharedStack(t), strings.Repeat("n", 1000)
	gateway, tenant := stack.Gateways[0], devtest.Tenant(t, stack, roomy("solo-1"))
	for _, verb := range []string{"SUBSCRIBE", "GET"} {
		client := wire.SignIn(t, gateway.Addr, tenant.Credential, 3)
		client.Want("+OK", "CLIENT", "TRACKING", "ON")
		for i := range 300 {
			client.Do(verb, fmt.Sprint(name, i))
		}
		awaitMetric(t, gateway, tenant, "held_bytes", 256<<10, 512<<10)
		devtest.Check(t, client.Close())
		awaitMetric(t, gateway, tenant, "held_bytes", 0, 0)
	}
}

func TestOneTenantCannotTakeAllOfTheGatewaysDedicatedConnections(t *testing.T) {
	stack := devtest.SharedStack(t)
	gateway := anotherGateway(t, stack, "--max-total-dedicated-connections=24")
	greedy, other := devtest.Tenant(t, stack, roomy("solo-1")), devtest.Tenant(t, stack, roomy("solo-1"))
	var watchers []*wire.Conn
	for i := range 18 {
		watchers = append(watchers, signIn(t, gateway, greedy))
		watchers[i].Want("+OK", "WATCH", "k")
	}
	late := signIn(t, gateway, greedy)
	for _, command := range []string{"WATCH k", "BLPOP queue 0", "SUBSCRIBE news"} {
		late.Want("-UNAVAILABLE the tenant has too many...", strings.Fields(command)...)
	}
	late.Want("+OK", "SET", "k", "v")
	signIn(t, gateway, other).Want("+OK", "WATCH", "k")
	signIn(t, gateway, other).Want(`*["subscribe" "news" :1]`, "SUBSCRIBE", "news")

	devtest.Check(t, watchers[0].Close())
	devtest.Check(t, watchers[1].Close())
	devtest.Check(t, watchers[2].Close())
	awaitReply(t, late, "+OK", "WATCH", "k")
}
