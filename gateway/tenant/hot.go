package tenant

import (
	"slices"
	"sync"

	"example.com/leasehold/gateway/budget"
	"example.com/leasehold/gateway/hotkey"
	"example.com/leasehold/internal/snapshot"
)

// busiest is the tracker's latest word.
type busiest struct {
	// mu is held while the keys are acted on, which keeps that in order.
	mu     sync.Mutex
	keys   []hotkey.Key
	cached *budget.Holder
}

func (t *Tenant) foundKeys(keys []hotkey.Key) {
	t.busiest.mu.Lock()
	t.busiest.keys = keys
	t.busiest.mu.Unlock()
	t.treatKeys()
}

// treatKeys throttles and caches the busiest keys, as the policy says.
func (t *Tenant) treatKeys() {
	t.busiest.mu.Lock()
	defer t.busiest.mu.Unlock()
	config, cached := t.Config(), t.Cache.Current()
	limit, limits := config.Policy.HotKeyOpsPerSecond, slices.Clone(config.KeyLimits)
	// A key is over its limit when its parts on all gateways add up to that.
	near := float64(limit) / float64(2*t.Shares.Gateways())
	keep := make(map[string]int)
	for _, key := range t.busiest.keys {
		if limit > 0 && key.OpsPerSecond >= near {
			limits = append(limits, snapshot.KeyLimit{Key: []byte(key.Name), OpsPerSecond: limit})
		}
		// One that has cooled a little stays, since each change costs clients a miss.
		if _, taken := keep[key.Name]; !taken && config.Policy.HotKeyCache && (key.Hot && !t.Account.Tight() || cached.Find([]byte(key.Name)) != nil) {
			keep[key.Name] = key.Database
		}
	}
	t.Shares.LimitKeys(limits)
	t.Cache.Keep(keep)
	t.busiest.cached.Set(t.Cache.Held())
}
