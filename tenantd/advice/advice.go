// Package advice says which quotas would suit a tenant. It does no I/O.
//
// A larger memory quota is advised from the latest hit-rate curve. A smaller quota is
// advised only from the peaks of the whole period, with a margin, and never where that
// quota refused something in the period. So a quiet night advises nothing.
package advice

import (
	"time"

	"example.com/leasehold/internal/snapshot"
)

const (
	// Period is how far back peaks count. They are kept by the day, so up to a day more does.
	Period = 7 * 24 * time.Hour
	// nearlyFull is the part of a quota from which a peak is too close to it.
	nearlyFull = 0.8
)

// Tenant is what advice rests on.
type Tenant struct {
	Quota    snapshot.Quota
	Eviction snapshot.Eviction
	// Measured is false while its memory is unknown. HeldBytes and BorrowedBytes are from the latest reading.
	Measured                 bool
	HeldBytes, BorrowedBytes int64
	// Skew is how many times its even share it keeps on its fullest node.
	Skew  float64
	Peaks Peaks
}

// Peaks are the highest figures of a period, over all gateways.
type Peaks struct {
	MemoryBytes      int64 `json:"memory_bytes"`
	NeededBytes      int64 `json:"needed_memory_bytes" doc:"By the hit-rate curve, or the memory in use if there has been none, or none for an hour."`
	UnevictableBytes int64 `json:"unevictable_memory_bytes" doc:"In keys that its policy would not evict."`
	OpsPerSecond     int64 `json:"ops_per_second"`
	Connections      int64 `json:"connections"`
	// These say that a quota refused something, so that more was wanted than its peak shows.
	RefusedMemory      bool `json:"-"`
	RefusedOps         bool `json:"-"`
	RefusedConnections bool `json:"-"`
}

// Quota names a field of a tenant's quota.
type Quota string

// The quotas on which there is advice.
const (
	Memory      Quota = "memory_bytes"
	BurstMemory Quota = "burst_memory_bytes"
	Operations  Quota = "ops_per_second"
	Connections Quota = "connections"
)

// Kind is what an Item says of its quota.
type Kind string

// The kinds. Borrowing and CannotBorrow only inform.
const (
	Raise        Kind = "raise"
	Lower        Kind = "lower"
	Keep         Kind = "keep"
	Borrowing    Kind = "borrowing"
	CannotBorrow Kind = "cannot_borrow"
)

// Item is one piece of advice.
type Item struct {
	Quota     Quota `json:"quota" enum:"memory_bytes,burst_memory_bytes,ops_per_second,connections"`
	Kind      Kind  `json:"kind" enum:"raise,lower,keep,borrowing,cannot_borrow"`
	Current   int64 `json:"current" doc:"That quota now."`
	Suggested int64 `json:"suggested,omitempty" doc:"With raise and lower."`
	// Both hit rates are nil unless the item rests on the curve.
	QuotaHitRate *float64 `json:"quota_hit_rate,omitempty" doc:"Predicted with the memory quota alone."`
	HitRate      *float64 `json:"hit_rate,omitempty" doc:"Predicted at the suggested size or, with borrowing, at the size that it holds."`
	Text         string   `json:"text"`
}

// Items returns the advice for a tenant. The curve is empty where none is current.
func (t Tenant) Items(curve Curve) []Item {
	items := []Item{}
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
