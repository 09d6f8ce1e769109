package main

import (
	"context"
	"math"
	"slices"
	"testing"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

func TestTheTimeKeptWaitingCoversOnlyTheTurn(t *testing.T) {
	quick, slow := slices.Repeat([]time.Duration{time.Millisecond}, 150), slices.Repeat([]time.Duration{40 * time.Millisecond}, 50)
	seen := waits{latencies: slices.Concat(slow, quick, quick, []time.Duration{time.Second})}
	if percent, longest := seen.percentWaiting(time.Second), seen.longestMillis(); percent != 25 || longest != 1000 {
		t.Errorf("kept waiting %v%% of the time, and for %v ms at most; want 25 and 1000", percent, longest)
	}
	if none := (waits{}); !math.IsNaN(none.percentWaiting(time.Second)) || !math.IsNaN(none.longestMillis()) {
		t.Error("a neighbour that sent nothing meets a target")
	}
}

func TestABystanderSeesAStall(t *testing.T) {
	bare := bareValkey(t, 0)
	seen, err := standBy(t.Context(), bare, func(ctx context.Context) error {
		return bare.nodes[0].Do(ctx, "EVAL", "local t = os.clock() while os.clock() - t < 1 do end return 1", "0").Error()
	})
	devtest.Check(t, err)
	if percent, longest := seen.percentWaiting(time.Second), seen.longestMillis(); percent < 50 || longest < 500 {
		t.Errorf("beside a script of 1 s it was kept waiting %.0f%% of the time, and for %.0f ms at most", percent, longest)
	}
}

func TestEverySlowCommandRunsOnItsData(t *testing.T) {
	ctx, at := t.Context(), bareValkey(t, 0)
	for _, load := range slowLoads() {
		at = at.nextDoor()
		for _, data := range load.data {
			data.size = 10
			devtest.Check(t, fillWith(ctx, at, data))
		}
		c, err := dial(ctx, at)
		devtest.Check(t, err)
		if _, err := c.do(load.command...); err != nil {
			t.Errorf("%s: %v", load.name, err)
		}
	}
}

func TestNoiseIsTwoStandardErrors(t *testing.T) {
	if got := noise([]float64{0.9, 1.1, 0.9, 1.1}); math.Abs(got-0.1155) > 1e-4 {
		t.Errorf("got %v, want 0.1155", got)
	}
}
