package forwarding

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/leasehold/internal/devstack"
	"example.com/leasehold/internal/devstack/devtest"
	"example.com/leasehold/internal/e2e/probe"
	"example.com/leasehold/internal/e2e/wire"
)

func TestGetAndSetAllocateNothing(t *testing.T) {
	// Under the race detector sync.Pool drops items on purpose.
	binary := filepath.Join(t.TempDir(), "leasehold")
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", binary, "example.com/leasehold/cmd/leasehold")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	stack, err := devtest.Host(t).StartStack(t.Context(), devstack.StackOptions{Binary: binary, Clusters: []devstack.ClusterOptions{{Name: "alpha"}}})
	devtest.Check(t, err)
	client := signIn(t, stack, devtest.Tenant(t, stack, roomy("alpha")))

	const rounds = 40_000
	value := strings.Repeat("v", 256)
	run := func(rounds int) float64 {
		for i := range rounds {
			key := fmt.Sprint("key", i%100)
			client.SendRaw(wire.Encode("SET", key, value) + wire.Encode("GET", key))
			client.Want("+OK")
			client.Want(`"vvv...`)
		}
		return probe.Metric(t, stack.Gateways[0], "go_memstats_mallocs_total")
	}
	warm := run(rounds / 10)
	each := (run(rounds) - warm) / rounds
	// The count is the whole process's, so the scrape and timers add a little.
	if t.Logf("%.2f allocations for each SET and GET", each); each > 0.5 {
		t.Error("want none")
	}
}
