package stats

import (
	"cmp"
	"context"
	"slices"

	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/api"
	"example.com/leasehold/tenantd/service/access"
	"example.com/leasehold/tenantd/service/present"
)

// hotFraction is the least fraction of a tenant's operations or bytes that makes a key hot. A key can be the hottest on a
// quiet gateway and still be insignificant for the tenant.
const hotFraction = 0.01

// HotKeys returns the keys that are hot now, over all gateways, hottest first.
func (s *Service) HotKeys(ctx context.Context, name string, by api.Heat) (api.Page[api.HotKey], error) {
	tenant, err := access.Find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return api.Page[api.HotKey]{}, err
	}
	now, err := s.traffic(ctx, tenant.ID)
	keys := slices.DeleteFunc(mergeHotKeys(now.hotKeys), func(k api.HotKey) bool {
		return !standsOut(k.OpsPerSecond, now.rates.OpsPerSecond) &&
			!standsOut(k.BytesPerSecond, now.rates.ReceivedBytesPerSecond+now.rates.SentBytesPerSecond)
	})
	slices.SortFunc(keys, func(a, b api.HotKey) int {
		first, second := cmp.Compare(b.OpsPerSecond, a.OpsPerSecond), cmp.Compare(b.BytesPerSecond, a.BytesPerSecond)
		if by == api.ByBytes {
			first, second = second, first
		}
		return cmp.Or(first, second, cmp.Compare(a.Name(), b.Name()))
	})
	return api.Page[api.HotKey]{Items: keys}, err
}

// mergeHotKeys adds up the rates that several gateways report for the same key.
func mergeHotKeys(reported []usage.HotKey) []api.HotKey {
	type identity struct {
		name     string
		cut      bool
		database int
	}
	merged, places := []api.HotKey{}, map[identity]int{}
	for _, key := range reported {
		id := identity{name: string(key.Name), cut: key.Cut, database: key.Database}
		place, known := places[id]
		if !known {
			place, places[id] = len(merged), len(merged)
			merged = append(merged, api.HotKey{Key: present.ReportedKey(key.Key)})
		}
		merged[place].OpsPerSecond += key.OpsPerSecond
		merged[place].BytesPerSecond += key.BytesPerSecond
	}
	return merged
}

func standsOut(part, all float64) bool { return part > 0 && part >= hotFraction*all }

// BigKeys returns the biggest keys in the latest measurement of a tenant's memory, biggest first.
func (s *Service) BigKeys(ctx context.Context, name string) (api.Page[api.BigKey], error) {
	tenant, err := access.Find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return api.Page[api.BigKey]{}, err
	}
	totals, err := s.Store.Totals(ctx, tenant.ID)
	return present.Whole(totals.Memory.BigKeys, func(k usage.BigKey) api.BigKey {
		return api.BigKey{Key: present.ReportedKey(k.Key), Bytes: k.Bytes, MeasuredAt: totals.Memory.MeasuredAt.UTC()}
	}), err
}
