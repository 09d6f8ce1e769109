package service

import (
	"cmp"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/tenantd/placement"
	"example.com/leasehold/tenantd/store"
)

// Purpose is what a new tenant is for. It only chooses defaults, and is not stored.
type Purpose string

// The purposes.
const (
	// ForCache is for keys that the application can make again.
	ForCache Purpose = "cache"
	// ForQueues is for queues, sessions and locks, which must not be evicted even if they expire.
	ForQueues Purpose = "queues"
)

// cacheBurstFactor is how many times its memory quota a cache may hold by borrowing.
const cacheBurstFactor = 2

// withPurpose returns the request with the choices of its purpose, wherever it makes none itself.
func (n NewTenant) withPurpose() NewTenant {
	switch n.Purpose {
	case ForCache:
		n.Policy.Eviction = cmp.Or(n.Policy.Eviction, new(snapshot.EvictLRU))
		memory := *cmp.Or(n.Quota.MemoryBytes, new(defaultQuota().MemoryBytes))
		if *n.Policy.Eviction != snapshot.EvictNone && 0 < memory && memory <= placement.MaxMemoryBytes/cacheBurstFactor {
			n.Quota.BurstMemoryBytes = cmp.Or(n.Quota.BurstMemoryBytes, new(cacheBurstFactor*memory))
		}
	case ForQueues:
		n.Policy.Eviction = cmp.Or(n.Policy.Eviction, new(snapshot.EvictNone))
		if len(n.Clusters) == 0 { // Otherwise their kind decides.
			n.Mode = cmp.Or(n.Mode, snapshot.ModeSingle)
		}
	}
	return n
}

// notes says where the request's own choices have made a tenant unfit for its purpose.
func (p Purpose) notes(tenant store.Tenant) (notes []string) {
	if p == ForQueues && tenant.Mode == snapshot.ModeSharded {
		notes = append(notes, "its mode is sharded, so a queue's transactions and scripts get CROSSSLOT unless their keys share a hash tag")
	}
	if p == ForQueues && tenant.Policy.Eviction != snapshot.EvictNone {
		notes = append(notes, "its eviction is "+string(tenant.Policy.Eviction)+", so it can lose jobs and sessions when its memory is full")
	}
	return notes
}
