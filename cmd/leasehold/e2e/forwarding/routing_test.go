package forwarding

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
	"example.com/leasehold/tenantd/api"
)

func TestPipelineAcrossNodesAnswersInOrder(t *testing.T) {
	inBothModes(t, func(t *testing.T, stack *devstack.Stack, tenant api.CreatedTenant) {
		const rounds = 2000
		client := signIn(t, stack, tenant)
		var pipeline strings.Builder
		for i := range rounds {
			key, value := fmt.Sprint("k", i%97), strconv.Itoa(i)
			pipeline.WriteString(wire.Encode("SET", key, value) + wire.Encode("ECHO", value) + wire.Encode("MGET", "none", key))
		}
		client.SendRaw(pipeline.String())
		for i := range rounds {
			client.Want("+OK")
			client.Want(fmt.Sprintf(`"%d"`, i))
			client.Want(fmt.Sprintf(`*[nil "%d"]`, i))
		}
	})
}

func TestCommandsOnManyKeysAreSplitAndMerged(t *testing.T) {
	inBothModes(t, func(t *testing.T, stack *devstack.Stack, tenant api.CreatedTenant) {
		client := wire.SignIn(t, stack.Gateways[0].Addr, tenant.Credential, 3)
		for _, width := range []int{2, 50, 5000} {
			var keys, pairs []string
			for i := range width {
				keys, pairs = append(keys, fmt.Sprint("k", i)), append(pairs, fmt.Sprint("k", i), fmt.Sprint("v", i))
			}
			with := func(name string, more ...string) []string { return slices.Concat([]string{name}, keys, more) }
			client.Want("+OK", append([]string{"MSET"}, append(pairs, "k0", "last")...)...)
			values := client.Do(with("MGET", "missing", "k1")...).Items
			if len(values) != width+2 || values[0].Text != "last" || !values[width].Null || values[width+1].Text != "v1" {
				t.Fatalf("MGET of %d keys gave %d values, from %v", width+2, len(values), values[:3])
			}
			for i := 1; i < width; i++ {
				if values[i].Text != fmt.Sprint("v", i) {
					t.Fatalf("value %d is %s", i, values[i])
				}
			}
			client.Want(fmt.Sprint(":", width+1), with("EXISTS", "k0", "missing")...)
			client.Want(fmt.Sprint(":", width), with("TOUCH", "missing")...)
			client.Want(":2", "UNLINK", "k0", "k1", "k0")
			client.Want(fmt.Sprint(":", width-2), with("DEL")...)
		}
	})
}

func TestAtomicCommandNeedsOneHashTagWhenSharded(t *testing.T) {
	stack := devtest.SharedStack(t)
	sharded := signIn(t, stack, devtest.Tenant(t, stack, roomy("alpha", "beta")))
	sharded.Want("-CROSSSLOT Keys in request don't share a hash tag...", "MSETNX", "a", "1", "b", "2")
	sharded.Want(":0", "EXISTS", "a", "b")
	sharded.Want(":1", "MSETNX", "{u}a", "1", "{u}b", "2")
	signIn(t, stack, devtest.Tenant(t, stack, roomy("solo-1"))).Want(":1", "MSETNX", "a", "1", "b", "2")
}

func TestLargestArgumentMakesTheRoundTrip(t *testing.T) {
	stack := devtest.SharedStack(t)
	client := signIn(t, stack, devtest.Tenant(t, stack, roomy("solo-1")))
	value := strings.Repeat("0123456789abcde\n", 2<<20)
	client.Want("+OK", "SET", "big", value)
	if got := client.Do("GET", "big"); got.Text != value {
		t.Errorf("got %d other bytes back: %.100s", len(got.Text), got.Text)
	}
}

func TestMetricsCountATenantsTraffic(t *testing.T) {
	stack := devtest.SharedStack(t)
	tenant := devtest.Tenant(t, stack, roomy("alpha"))
	client := signIn(t, stack, tenant)
	client.Want("+OK", "SET", "k", "v")
	client.Want("-WRONGTYPE...", "LPOP", "k")
	metric := func(name string, labels ...string) float64 {
		return probe.Metric(t, stack.Gateways[0], "leasehold_gateway_"+name, append(labels, probe.Label("tenant", tenant.Name))...)
	}
	devtest.Eventually(t, func() error {
		got := [...]float64{metric("commands_total"), metric("errors_total", `code="WRONGTYPE"`), metric("connections")}
		if want := [...]float64{3, 1, 1}; got != want {
			return fmt.Errorf("commands, errors and connections are %v, want %v", got, want)
		}
		return nil
	})
	_, err := stack.API.DeleteTenant(t.Context(), tenant.Name)
	devtest.Check(t, err)
	if left := metric("commands_total"); left != 0 {
		t.Errorf("a deleted tenant still has %v commands", left)
	}
}
