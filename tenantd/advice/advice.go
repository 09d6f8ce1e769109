// Package advice says which quotas would suit a tenant. It does no I/O.
//
// A larger memory quota is advised from the latest hit-rate curve. A smaller quota is
// advised only from the peaks of the whole period, with a margin, and never where that
// quota refused something in the period. So a quiet night advises nothing.
package advice

import (
	"time"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/api"
)

const (
	// Period is how far back peaks count. They are stored by the day, so up to one more day can count.
	Period = 7 * 24 * time.Hour
	// nearlyFull is the fraction of a quota at which a peak leads to the advice to raise it.
	nearlyFull = 0.8
)

// Tenant is the input for advice on one tenant.
type Tenant struct {
	Quota    snapshot.Quota
	Eviction snapshot.Eviction
	// Measured is false while the tenant's memory is unknown. HeldBytes and BorrowedBytes come from the latest measurement.
	Measured                 bool
	HeldBytes, BorrowedBytes int64
	// Skew is the tenant's memory on its fullest node, divided by an even share.
	Skew  float64
	Peaks api.Peaks
}

// Items returns the advice for a tenant. Pass an empty curve if there is no current one.
func (t Tenant) Items(curve Curve) []api.Item {
	items := []api.Item{}
	if t.Measured {
		items = append(items, t.memory(curve))
	}
	if burst, ok := t.burst(curve); ok {
		items = append(items, burst)
	}
	return append(items,
		operations.advise(t.Quota.OpsPerSecond, t.Peaks.OpsPerSecond, t.Peaks.RefusedOps),
		connections.advise(t.Quota.Connections, t.Peaks.Connections, t.Peaks.RefusedConnections))
}
