package main

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/tenantd/api"
)

const (
	cacheQuota  = 16 << 20
	cachePrefix = "item:"
	cacheItems  = 500_000
	// At this rate an unused key lasts about six seconds, which matters because idle times are whole seconds.
	cacheRate  = 30_000
	cacheBatch = 100

	// The stages of the run, in batches. The tenant is full after the first.
	batchesPerSecond = cacheRate / cacheBatch
	filledAfter      = 8 * batchesPerSecond
	warmAfter        = 15 * batchesPerSecond
	doneAfter        = 30 * batchesPerSecond
	sizeEvery        = batchesPerSecond / 10
)

// sizedCache is one side of the comparison, in which all hold as many keys.
type sizedCache struct {
	*cache
	name string
	// sizes are its numbers of keys, from time to time.
	sizes []float64
}

// hitRate compares the gateway's eviction with Valkey's own. The same Zipf reads go, at the same time,
// to a full tenant and to two dedicated servers, and a SET follows each miss. One server has
// allkeys-lru. The other has allkeys-random, which shows how well the load tells good eviction from bad.
// The servers' maxmemory is steered so that they hold as many keys as the tenant, within 1%. Hits are
// counted in the second half of the run.
func hitRate(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	caches, err := startCaches(ctx, host, s)
	if err != nil {
		return nil, err
	}
	fmt.Printf("%d reads a second of %d keys, Zipf 0.99, with a SET after each miss; a quota of %d MiB\n\n", cacheRate, cacheItems, cacheQuota>>20)
	if err := readAside(ctx, caches); err != nil {
		return nil, err
	}

	tenant, lru := caches[0], caches[1]
	fmt.Printf("%-28s %10s %10s\n", "", "hit rate", "keys")
	for _, c := range caches {
		fmt.Printf("%-28s %9.2f%% %10.0f\n", c.name, c.hitPercent(), median(c.sizes))
		if err := c.replies.refusals(); err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		if math.Abs(median(c.sizes)/median(tenant.sizes)-1) > 0.01 {
			return nil, fmt.Errorf("%s did not hold as many keys as the tenant", c.name)
		}
	}
	return []verdict{{what: "hit rate's distance from a dedicated allkeys-lru", value: math.Abs(lru.hitPercent() - tenant.hitPercent()), limit: 1, unit: " points"}}, nil
}

// startCaches returns the tenant, then the dedicated servers.
func startCaches(ctx context.Context, host *devstack.Host, s settings) ([]*sizedCache, error) {
	p, err := startPlatform(ctx, host, s, devstack.ClusterOptions{})
	if err != nil {
		return nil, err
	}
	tenant, err := p.addTenant(ctx, api.NewTenant{Name: "cache", Quota: api.QuotaPatch{MemoryBytes: new(int64(cacheQuota))}})
	if err != nil {
		return nil, err
	}
	items := newCatalog(0, valueBytes)
	items.prefix = cachePrefix
	ours, err := openCache(ctx, items, tenant)
	if err != nil {
		return nil, err
	}
	caches := []*sizedCache{{cache: ours, name: tenant.side}}
	for _, policy := range []string{"allkeys-lru", "allkeys-random"} {
		bare, err := startBare(ctx, host, 0)
		if err != nil {
			return nil, err
		}
		if err := bare.nodes[0].Do(ctx, "CONFIG", "SET", "maxmemory-policy", policy).Error(); err != nil {
			return nil, fmt.Errorf("choose %s: %w", policy, err)
		}
		theirs, err := openCache(ctx, items, bare)
		if err != nil {
			return nil, err
		}
		caches = append(caches, &sizedCache{cache: theirs, name: "dedicated, " + policy})
	}
	return caches, nil
}

func readAside(ctx context.Context, caches []*sizedCache) error {
	draw, items, began := zipf(cacheItems, 0.99), make([]int, cacheBatch), time.Now()
	for batch := range doneAfter {
		if err := sleep(ctx, time.Until(began.Add(time.Duration(batch)*time.Second/batchesPerSecond))); err != nil {
			return err
		}
		for i := range items {
			items[i] = draw()
		}
		for _, c := range caches {
			if batch == warmAfter {
				c.readCount, c.sizes = readCount{}, nil
			}
			if err := c.read(items); err != nil {
				return err
			}
		}
		if batch >= filledAfter && batch%sizeEvery == 0 {
			if err := matchSizes(ctx, caches[0], caches[1:]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *sizedCache) size() (float64, error) {
	keys, err := c.keys()
	c.sizes = append(c.sizes, float64(keys))
	return float64(keys), err
}

// matchSizes scales each dedicated server's maxmemory towards the tenant's
// number of keys, since Valkey cannot limit keys as such.
func matchSizes(ctx context.Context, tenant *sizedCache, dedicated []*sizedCache) error {
	want, err := tenant.size()
	if err != nil {
		return err
	}
	for _, c := range dedicated {
		have, err := c.size()
		if err != nil {
			return err
		}
		used, err := sumInfo(ctx, c.at.nodes, "memory", usedMemory)
		if err != nil {
			return err
		}
		if _, err := c.clients[0].do("CONFIG", "SET", "maxmemory", strconv.Itoa(used+int(want-have)*valueBytes)); err != nil {
			return err
		}
	}
	return nil
}
