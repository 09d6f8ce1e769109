package metrics

import (
	"time"

	"example.com/leasehold/internal/usage"
)

// A tenant chooses what its clients report. Without a bound over time it could
// overflow a total, and so spoil the usage reports that it shares with other tenants.
const (
	maxReportedPerSecond = 10_000_000
	maxReportedAtOnce    = len(usage.ClientCounts{}) * usage.MaxClientCount
)

// ClientReported adds an application's own counts, each of which must be at most usage.MaxClientCount. It adds nothing,
// and returns false, if the tenant has reported too much lately.
func (t *Tenant) ClientReported(now time.Time, counts usage.ClientCounts) bool {
	var sum int64
	for _, n := range counts {
		sum += n
	}
	if !t.reportLimit.AllowN(now, int(sum)) {
		return false
	}
	for i, n := range counts {
		t.client[i].Add(n)
	}
	return true
}
