package advice_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/usage"
	"example.com/leasehold/tenantd/advice"
	"example.com/leasehold/tenantd/api"
)

const mib = 1 << 20

// curve is for a quota of 256 MiB. The last of the rates goes on to the end.
func curve(rates ...float64) (c advice.Curve) {
	for i, size := range usage.CurveSizes(256 * mib) {
		c = append(c, usage.CurvePoint{MemoryBytes: size, HitRate: rates[min(i, len(rates)-1)]})
	}
	return c
}

var (
	flatFrom128 = curve(.5, .6, .7, .896, .9)
	gainsTo512  = curve(.5, .6, .7, .75, .8, .85, .88, .89, .91, .94)
)

func TestNeedIsWhereTheCurveStopsGaining(t *testing.T) {
	for want, c := range map[int64]advice.Curve{
		64: curve(0), 128: flatFrom128, 256: curve(.1, .2, .3, .4, .5, .89, .9, .91), 512: gainsTo512,
		// A loop over more keys than fit hits nothing until it hits everything.
		1024: curve(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1),
	} {
		if got := c.Needed(); got != want*mib {
			t.Errorf("%v: got %d bytes, want %d MiB", c, got, want)
		}
	}
}

func TestItems(t *testing.T) {
	type tenant = advice.Tenant
	for name, c := range map[string]struct {
		change func(*tenant)
		curve  advice.Curve
		want   string
	}{
		"more would hit more":           {func(*tenant) {}, gainsTo512, "memory_bytes raise 536870912 At 512 MiB you would hit 94% instead of 88%."},
		"the curve is for an old quota": {func(t *tenant) { t.Quota.MemoryBytes = 128 * mib }, gainsTo512, "At 256 MiB you would hit 88% instead of 75%."},
		"the quota is off the curve":    {func(t *tenant) { t.Quota.MemoryBytes = 32 * mib }, gainsTo512, "memory_bytes keep"},
		"less would do":                 {func(*tenant) {}, flatFrom128, "memory_bytes lower 134217728 128 MiB would do instead of 256 MiB"},
		"a quiet night":                 {func(t *tenant) { t.Peaks.NeededBytes = 200 * mib }, curve(.99), "memory_bytes keep"},
		"no curve":                      {func(t *tenant) { t.Peaks.NeededBytes = 256 * mib }, nil, "there is no curve"},
		"unevictable keys come on top":  {func(t *tenant) { t.Peaks.UnevictableBytes = 40 * mib }, nil, "192 MiB would do"},
		"but not over the peak":         {func(t *tenant) { t.Peaks.UnevictableBytes, t.Peaks.MemoryBytes = 100*mib, 100*mib }, nil, "128 MiB would do"},
		"unevictable keys fill it":      {func(t *tenant) { t.Peaks.UnevictableBytes = 210 * mib }, flatFrom128, "memory_bytes raise 402653184 Keys that cannot"},
		"nothing is evictable":          {func(t *tenant) { t.Eviction, t.Peaks.MemoryBytes = snapshot.EvictNone, 180*mib }, gainsTo512, "memory_bytes keep"},
		"its keys crowd one node":       {func(t *tenant) { t.Skew = 3 }, nil, "memory_bytes keep"},
		"writes were refused":           {func(t *tenant) { t.Peaks.RefusedMemory = true }, nil, "Some writes were refused"},
		"it is empty":                   {func(t *tenant) { t.Peaks = api.Peaks{} }, nil, "1 MiB would do"},
		"it was never measured":         {func(t *tenant) { t.Measured = false }, nil, "^ops_per_second"},
		"it borrows": {
			func(t *tenant) { t.HeldBytes, t.BorrowedBytes = 512*mib, 256*mib }, gainsTo512,
			"You hit 94% with the 512 MiB that it holds, and would hit 88% with the quota alone.",
		},
		"it cannot borrow":          {func(t *tenant) { t.Eviction, t.Quota.BurstMemoryBytes = snapshot.EvictNone, 512*mib }, nil, "burst_memory_bytes cannot_borrow"},
		"operations near the quota": {func(t *tenant) { t.Peaks.OpsPerSecond = 40_000 }, nil, "ops_per_second raise 100000"},
		"operations suit it":        {func(t *tenant) { t.Peaks.OpsPerSecond = 10_001 }, nil, "ops_per_second keep"},
		"operations far below it":   {func(t *tenant) { t.Peaks.OpsPerSecond = 10_000 }, nil, "ops_per_second lower 20000"},
		"operations were refused":   {func(t *tenant) { t.Peaks.RefusedOps = true }, nil, "ops_per_second keep"},
		"few connections":           {func(t *tenant) { t.Peaks.Connections = 3 }, nil, "connections lower 100 "},
		"connections were refused":  {func(t *tenant) { t.Peaks.RefusedConnections = true }, nil, "connections keep"},
	} {
		subject := tenant{
			Quota: snapshot.Quota{MemoryBytes: 256 * mib, OpsPerSecond: 50_000, Connections: 1000}, Eviction: snapshot.EvictLRU,
			Measured: true, HeldBytes: 256 * mib, Peaks: api.Peaks{MemoryBytes: 256 * mib, NeededBytes: 100 * mib},
		}
		c.change(&subject)
		got := "^"
		for _, item := range subject.Items(c.curve) {
			got += fmt.Sprintln(item.Quota, item.Kind, item.Suggested, item.Text)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: %q is not in\n%s", name, c.want, got)
		}
	}
}
