package service

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"example.com/leasehold/internal/usage"
)

// hotFraction of a tenant's operations or bytes makes a key worth listing. A
// key can stand out on a quiet gateway and be nothing to the tenant.
const hotFraction = 0.01

// Key is a key's name, which can be any bytes, in a form that JSON can hold.
type Key struct {
	Text     string `json:"key" doc:"The name. Bytes that are not UTF-8 show as U+FFFD."`
	Base64   []byte `json:"key_base64,omitempty" doc:"The exact name, given only where it is not UTF-8."`
	Cut      bool   `json:"key_cut,omitempty" doc:"Set where this is only the start of a long name."`
	Database int    `json:"database,omitempty" doc:"The tenant's database that has it. Absent for 0, and for a limit, which holds in all."`
}

func presentKey(name []byte, cut bool) Key {
	if utf8.Valid(name) {
		return Key{Text: string(name), Cut: cut}
	}
	return Key{Text: strings.ToValidUTF8(string(name), "\ufffd"), Base64: name, Cut: cut}
}

func presentReportedKey(k usage.Key) Key {
	key := presentKey(k.Name, k.Cut)
	key.Database = k.Database
	return key
}

// Name returns the key's exact bytes.
func (k Key) Name() string { return cmp.Or(string(k.Base64), k.Text) }

// Spelled returns the name as it is if it can be read and typed so, and otherwise in
// double quotes, with Go's escapes.
func (k Key) Spelled() string {
	key := k.Name()
	quoted := strings.ReplaceAll(strconv.Quote(key), "\ufffd", `\ufffd`)
	switch {
	case k.Cut:
		return quoted + "..."
	case key == "" || key == "-" || strings.Contains(key, " ") || quoted != `"`+key+`"`:
		return quoted
	}
	return key
}

// HotKey is a key with a large part of a tenant's traffic.
type HotKey struct {
	Key
	OpsPerSecond   float64 `json:"ops_per_second" doc:"What clients offer, throttled or not."`
	BytesPerSecond float64 `json:"bytes_per_second"`
}

// Heat is a measure by which keys are hot.
type Heat string

// ByBytes ranks keys by their traffic. Any other measure ranks them by operations.
const ByBytes Heat = "bytes"

// HotKeys lists the keys that are hot now, over all gateways, hottest first.
func (s *Service) HotKeys(ctx context.Context, name string, by Heat) (Page[HotKey], error) {
	tenant, err := find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return Page[HotKey]{}, err
	}
	now, err := s.traffic(ctx, tenant.ID)
	keys := slices.DeleteFunc(mergeHotKeys(now.hotKeys), func(k HotKey) bool {
		return !standsOut(k.OpsPerSecond, now.rates.OpsPerSecond) &&
			!standsOut(k.BytesPerSecond, now.rates.ReceivedBytesPerSecond+now.rates.SentBytesPerSecond)
	})
	slices.SortFunc(keys, func(a, b HotKey) int {
		first, second := cmp.Compare(b.OpsPerSecond, a.OpsPerSecond), cmp.Compare(b.BytesPerSecond, a.BytesPerSecond)
		if by == ByBytes {
			first, second = second, first
		}
		return cmp.Or(first, second, cmp.Compare(a.Name(), b.Name()))
	})
	return Page[HotKey]{Items: keys}, err
}

func standsOut(part, all float64) bool { return part > 0 && part >= hotFraction*all }

func mergeHotKeys(reported []usage.HotKey) []HotKey {
	type identity struct {
		name     string
		cut      bool
		database int
	}
	merged, places := []HotKey{}, map[identity]int{}
	for _, key := range reported {
		id := identity{string(key.Name), key.Cut, key.Database}
		place, known := places[id]
		if !known {
			place, places[id] = len(merged), len(merged)
			merged = append(merged, HotKey{Key: presentReportedKey(key.Key)})
		}
		merged[place].OpsPerSecond += key.OpsPerSecond
		merged[place].BytesPerSecond += key.BytesPerSecond
	}
	return merged
}

// BigKey is one of a tenant's biggest keys.
type BigKey struct {
	Key
	Bytes      int64     `json:"bytes"`
	MeasuredAt time.Time `json:"measured_at"`
}

// BigKeys lists the biggest keys in a tenant's latest reading, biggest first.
func (s *Service) BigKeys(ctx context.Context, name string) (Page[BigKey], error) {
	tenant, err := find(ctx, "tenant", name, s.Store.Tenant)
	if err != nil {
		return Page[BigKey]{}, err
	}
	totals, err := s.Store.Totals(ctx, tenant.ID)
	return whole(totals.Memory.BigKeys, func(k usage.BigKey) BigKey {
		return BigKey{presentReportedKey(k.Key), k.Bytes, totals.Memory.MeasuredAt.UTC()}
	}), err
}
