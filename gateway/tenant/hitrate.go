package tenant

import (
	"example.com/leasehold/gateway/hitrate"
	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/route"
)

func (t *Tenant) newHitRate(d *Directory, tenantLedger *ledger.Ledger) *hitrate.Sampler {
	return hitrate.New(hitrate.Options{
		Gateway: d.Gateway, Ledger: tenantLedger, Pace: &d.sampling, Operations: t.Metrics.Operations.Load,
		Reads: func() (hits, misses int64) { return t.Metrics.Hits.Load(), t.Metrics.Misses.Load() },
		Router: func() *route.Router {
			router := t.Housekeeping()
			router.Timer = nil // The tenant has not asked for this work, which is small and bounded.
			return router
		},
		Memory: func() hitrate.Memory {
			quota, reading := t.Config().Quota.MemoryBytes, t.Memory.Latest()
			return hitrate.Memory{Quota: quota, Limit: max(quota, reading.Limit), Held: reading.Bytes, Evicting: reading.NearLimit && !reading.CannotEvict}
		},
	})
}
