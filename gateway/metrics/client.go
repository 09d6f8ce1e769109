package metrics

import (
	"time"

	"example.com/leasehold/internal/usage"
)

// A tenant chooses what its clients report. Without a bound over time it could
// overflow a total, and so spoil the usage reports that it shares with other tenants.
const (
	believedPerSecond = 10_000_000
	believedAtOnce    = len(usage.ClientCounts{}) * usage.MaxClientCount
)

// ClientReported adds what an application counted, none of it over
// usage.MaxClientCount. It adds nothing, and returns false, where the tenant has
// reported too much of late.
func (t *Tenant) ClientReported(now time.Time, counts usage.ClientCounts) bool {
	var sum int64
	for _, n := range counts {
		sum += n
	}
	if !t.believed.AllowN(now, int(sum)) {
		return false
	}
	for i, n := range counts {
		t.client[i].Add(n)
	}
	return true
}
