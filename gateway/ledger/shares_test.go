package ledger

import (
	"encoding/json"
	"slices"
	"strconv"
	"testing"

	"example.com/leasehold/cmd/leasehold/devstack/devtest"
)

func TestTheLedgerDividesQuotasBetweenGateways(t *testing.T) {
	node := devtest.PlainValkey(t)
	const lasting, expired = "600000", "-1"
	// ask returns the connections that the gateway gets, and then its rates.
	ask := func(t *testing.T, gateway int, request ShareRequest, rateTTL string) (granted []float64) {
		t.Helper()
		request.Rates = append([]RateRequest{}, request.Rates...)
		text, err := json.Marshal(request)
		devtest.Check(t, err)
		fields, err := node.Do(t.Context(), "EVAL", string(sharesScript), "1", t.Name(), strconv.Itoa(gateway), string(text), rateTTL, lasting).ToArray()
		devtest.Check(t, err)
		seats, err := fields[1].AsInt64()
		devtest.Check(t, err)
		granted = []float64{float64(seats)}
		for _, field := range fields[2:] {
			rate, err := field.AsFloat64()
			devtest.Check(t, err)
			granted = append(granted, rate)
		}
		return granted
	}
	demanding := func(demand float64) ShareRequest {
		return ShareRequest{Rates: []RateRequest{{Name: "ops", Quota: 900, Demand: demand}}}
	}

	for name, c := range map[string]struct{ demands, want []float64 }{
		"one has it all":         {[]float64{10}, []float64{900}},
		"the greedy share":       {[]float64{900, 900, 900}, []float64{300, 300, 300}},
		"the modest come first":  {[]float64{900, 100, 900}, []float64{400, 100, 400}},
		"and those in between":   {[]float64{900, 350, 50}, []float64{500, 350, 50}},
		"what is over is shared": {[]float64{100, 200, 0}, []float64{300, 400, 200}},
	} {
		t.Run(name, func(t *testing.T) {
			shares := make([]float64, len(c.demands))
			for range 3 {
				for gateway, demand := range c.demands {
					shares[gateway] = ask(t, gateway, demanding(demand), lasting)[1]
					sum := 0.0
					for _, share := range shares {
						sum += share
					}
					if sum > 900 {
						t.Fatalf("the shares %v are over the quota", shares)
					}
				}
			}
			if !slices.Equal(shares, c.want) {
				t.Errorf("got %v, want %v", shares, c.want)
			}
		})
	}

	t.Run("a share that has expired is free", func(t *testing.T) {
		ask(t, 0, demanding(900), expired)
		if got := ask(t, 1, demanding(900), lasting)[1]; got != 900 {
			t.Errorf("got %v", got)
		}
	})

	t.Run("connections", func(t *testing.T) {
		for i, step := range []struct {
			gateway int
			request ShareRequest
			want    float64
		}{
			{0, ShareRequest{Quota: 100, Joining: 20, Spare: 16}, 30},
			{1, ShareRequest{Quota: 100, Joining: 90, Spare: 16}, 70},
			{0, ShareRequest{Quota: 100, Held: 20}, 20},
			{1, ShareRequest{Quota: 100, Held: 70, Joining: 20}, 80},
			{1, ShareRequest{Quota: 50, Held: 80, Joining: 1}, 80},
			{1, ShareRequest{}, 0},
			{0, ShareRequest{Quota: 50, Held: 20, Joining: 40}, 50},
		} {
			if got := ask(t, step.gateway, step.request, lasting)[0]; got != step.want {
				t.Fatalf("step %d: got %v, want %v", i, got, step.want)
			}
		}
	})
}
