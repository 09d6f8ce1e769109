package forwarding

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/cmd/leasehold/devstack/devtest"
	"example.com/leasehold/cmd/leasehold/e2e/probe"
	"example.com/leasehold/cmd/leasehold/e2e/wire"
)

func TestGetAndSetAllocateNothing(t *testing.T) {
	t.Parallel()
	// Under the race detector sync.Pool drops items on purpose.
	binary := devtest.BinaryWithoutRace(t)
	stack, err := devtest.Host(t).StartStack(t.Context(), devstack.StackOptions{Binary: binary, Clusters: []devstack.ClusterOptions{{Name: "alpha"}}})
	devtest.Check(t, err)
	client := signIn(t, stack, devtest.Tenant(t, stack, roomy("alpha")))

	const rounds = 40_000
	value := strings.Repeat("v", 256)
	round := func(i int) {
		key := fmt.Sprint("key", i%3) // each is also ranked and reported as a hot key, by the second
		client.SendRaw(wire.Encode("SET", key, value) + wire.Encode("GET", key))
		client.Want("+OK")
		client.Want(`"vvv...`)
	}
	mallocs := func() float64 { return probe.Metric(t, stack.Gateways[0], "go_memstats_mallocs_total") }
	for i := range rounds / 10 {
		round(i)
	}
	warm, began := mallocs(), time.Now()
	for i := range rounds {
		round(i)
	}
	took, busy := time.Since(began), mallocs()

	// The count is the whole process's, and metering, leases and reports add to it by
	// the second. A trickle keeps those going for as long again, to show their part.
	few := 0
	for end := time.Now().Add(took); time.Now().Before(end); few++ {
		round(few)
		time.Sleep(20 * took / rounds)
	}
	background := mallocs() - busy
	each := (busy - warm - background) / float64(rounds-few)
	if t.Logf("%.2f allocations for each SET and GET, beside %.0f a second", each, background/took.Seconds()); each > 0.25 {
		t.Error("want none")
	}
}
