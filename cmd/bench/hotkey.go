package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"example.com/leasehold/cmd/leasehold/devstack"
	"example.com/leasehold/tenantd/api"
)

const (
	hotTenant = "hot"
	hotPrefix = "hot:"
	hotRate   = 20_000
	hotShare  = 0.05
	// listPatience is how long a key is waited for, and uniform traffic watched.
	listPatience = 10 * time.Second
)

var getCalls = regexp.MustCompile(`(?m)^cmdstat_get:calls=(\d+)`)

// hotKey measures how soon a hot key is found, and how much the hot-key cache spares its node. A tenant
// first reads its keys uniformly, and no key may be listed. In each round a new key then gets hotShare
// of the reads, until the API lists it. Finally the policy hot_key_cache is turned on, and the nodes'
// own counts of GETs show how many reads of the last hot key reached them.
func hotKey(ctx context.Context, host *devstack.Host, s settings) ([]verdict, error) {
	p, err := startPlatform(ctx, host, s, devstack.ClusterOptions{})
	if err != nil {
		return nil, err
	}
	tenant, err := p.addTenant(ctx, api.NewTenant{Name: hotTenant})
	if err != nil {
		return nil, err
	}
	bare, err := startBare(ctx, host, 0)
	if err != nil {
		return nil, err
	}
	for _, e := range []endpoint{tenant, bare} {
		if err := errors.Join(store(ctx, e, workingPrefix, workingKeys), store(ctx, e, hotPrefix, s.Rounds)); err != nil {
			return nil, err
		}
	}
	fmt.Printf("%d GETs a second of %d keys, then with %g%% of them for one key\n\n", hotRate, workingKeys, 100*hotShare)

	listed := map[string]bool{}
	if _, err := watchList(ctx, p.API, tenant, randomGet(), func(key string) bool { listed[key] = true; return false }); err != nil {
		return nil, err
	}
	fmt.Printf("keys listed during %v of uniform traffic: %d\n", listPatience, len(listed))
	var seconds []float64
	for round := range s.Rounds {
		took, err := watchList(ctx, p.API, tenant, skewed(round, new(atomic.Int64)), func(key string) bool { return key == hotPrefix+strconv.Itoa(round) })
		if err != nil {
			return nil, err
		}
		fmt.Printf("round %d listed after %.2f s\n", round+1, took)
		seconds = append(seconds, took)
	}

	if _, err := p.API.UpdateTenant(ctx, hotTenant, api.TenantPatch{Policy: api.PolicyPatch{HotKeyCache: new(true)}}); err != nil {
		return nil, err
	}
	percent, err := nodesPercent(ctx, tenant, s.Rounds-1)
	if err != nil {
		return nil, err
	}
	if _, err := nodesPercent(ctx, bare, s.Rounds-1); err != nil {
		return nil, err
	}
	return []verdict{
		{what: "longest time until a hot key is listed", value: slices.Max(seconds), limit: 5, unit: " s"},
		{what: "keys listed under uniform traffic", value: float64(len(listed))},
		{what: "reads of a cached hot key that reach its node", value: percent, bound: under, limit: 5, unit: "%"},
	}, nil
}

// skewed reads the numbered hot key among the working set, and counts those reads.
func skewed(number int, hotReads *atomic.Int64) command {
	hot, cold := fixed("GET", hotPrefix+strconv.Itoa(number)), randomGet()
	return func(dst []byte) []byte {
		if rand.Float64() >= hotShare {
			return cold(dst)
		}
		hotReads.Add(1)
		return hot(dst)
	}
}

// watchList runs a load until the API lists a wanted key, and returns the
// seconds that took: infinitely many, after listPatience.
func watchList(ctx context.Context, admin api.Client, to endpoint, next command, wanted func(key string) bool) (seconds float64, err error) {
	seconds = math.Inf(1)
	load := stream{to: to, perSecond: hotRate, command: next}
	err = load.during(ctx, func(ctx context.Context) error {
		for began := time.Now(); time.Since(began) < listPatience; {
			keys, err := admin.ListHotKeys(ctx, hotTenant, api.HotKeysRequest{})
			if err != nil {
				return err
			}
			if slices.ContainsFunc(keys.Items, func(k api.HotKey) bool { return wanted(k.Text) }) {
				seconds = time.Since(began).Seconds()
				return nil
			}
			if err := sleep(ctx, 50*time.Millisecond); err != nil {
				return err
			}
		}
		return nil
	})
	return seconds, errors.Join(err, load.refusals())
}

// nodesPercent prints and returns the part of the numbered hot key's reads that
// the nodes ran, which is all their GETs less those of the other keys.
func nodesPercent(ctx context.Context, to endpoint, number int) (float64, error) {
	before, err := sumInfo(ctx, to.nodes, "commandstats", getCalls)
	if err != nil {
		return 0, err
	}
	var hot atomic.Int64
	load := stream{to: to, perSecond: hotRate, command: skewed(number, &hot)}
	if err := errors.Join(load.during(ctx, lasting(5*time.Second)), load.refusals()); err != nil {
		return 0, err
	}
	after, err := sumInfo(ctx, to.nodes, "commandstats", getCalls)
	if err != nil {
		return 0, err
	}
	reached := int64(after-before) - (load.served.Load() - hot.Load())
	if reached < 0 {
		return 0, fmt.Errorf("%d reads of keys that are not hot never reached a node", -reached)
	}
	percent := 100 * float64(reached) / float64(hot.Load())
	fmt.Printf("%s: the node ran %d of the hot key's %d reads, %.2f%%\n", to.side, reached, hot.Load(), percent)
	return percent, nil
}
