package tenant

import (
	"slices"
	"sync"

	"example.com/leasehold/gateway/budget"
	"example.com/leasehold/gateway/hotkey"
	"example.com/leasehold/internal/snapshot"
)

// hotKeyState is the busiest keys as the tracker last reported them.
type hotKeyState struct {
	// mu is held while the policy is applied to the keys, so that an older list never replaces a newer one.
	mu     sync.Mutex
	keys   []hotkey.Key
	cached *budget.Holder
}

func (t *Tenant) foundKeys(keys []hotkey.Key) {
	t.hotKeys.mu.Lock()
	t.hotKeys.keys = keys
	t.hotKeys.mu.Unlock()
	t.applyHotKeyPolicy()
}

// applyHotKeyPolicy throttles and caches the busiest keys, as the policy says.
func (t *Tenant) applyHotKeyPolicy() {
	t.hotKeys.mu.Lock()
	defer t.hotKeys.mu.Unlock()
	config, cached := t.Config(), t.Cache.Current()
	limit, limits := config.Policy.HotKeyOpsPerSecond, slices.Clone(config.KeyLimits)
	// A key is over its limit when its parts on all gateways add up to that.
	near := float64(limit) / float64(2*t.Shares.Gateways())
	keep := make(map[string]int)
	for _, key := range t.hotKeys.keys {
		if limit > 0 && key.OpsPerSecond >= near {
			limits = append(limits, snapshot.KeyLimit{Key: []byte(key.Name), OpsPerSecond: limit})
		}
		// A cached key that has cooled a little stays cached, since each change costs clients a miss.
		if _, taken := keep[key.Name]; !taken && config.Policy.HotKeyCache && (key.Hot && !t.Account.Tight() || cached.Find([]byte(key.Name)) != nil) {
			keep[key.Name] = key.Database
		}
	}
	t.Shares.LimitKeys(limits)
	t.Cache.Keep(keep)
	t.hotKeys.cached.Set(t.Cache.Held())
}
