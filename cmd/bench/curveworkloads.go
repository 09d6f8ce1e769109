package main

import (
	"math"
	"math/rand/v2"
	"time"
)

// curveQuota is small, so that a server with four times as much is soon warm. It
// holds about 22,000 items of 256 bytes, still many more than a curve could follow one by one.
const curveQuota = 8 << 20

// curveWorkload is traffic whose hit-rate curve is compared with real servers.
type curveWorkload struct {
	name     string
	items    int
	exponent float64
	// readsPerSecond is about the most at which an unused key lasts three or four seconds in
	// the smallest server. Valkey's idle times are whole seconds, so faster traffic would blur its LRU.
	readsPerSecond int
	// These add to plain Zipf reads of items of one size.
	mixedSizes, expires, scans bool
}

func (w curveWorkload) String() string { return w.name }

// curveWorkloads have items for at least ten times the quota, so that no server
// holds them all and the curve is still rising at the largest. Where the exponent
// is not the subject it is 0.9, between the other two.
func curveWorkloads() []curveWorkload {
	return []curveWorkload{
		// The curve is steep, so an error in the sizes shows most here.
		{name: "zipf-0.7", items: 250_000, exponent: 0.7, readsPerSecond: 4000},
		// One key takes a fifth of the reads, so it matters which keys are sampled.
		// New keys come seldom, and it takes more of them to fill the largest server in time.
		{name: "zipf-1.2", items: 1_000_000, exponent: 1.2, readsPerSecond: 30_000},
		// An estimate that counts keys instead of bytes, or misses the few big ones, fails here.
		{name: "mixed-sizes", items: 175_000, exponent: 0.9, readsPerSecond: 4000, mixedSizes: true},
		// An estimate that ignores expiry promises hits that no amount of memory gives.
		{name: "short-ttls", items: 250_000, exponent: 0.9, readsPerSecond: 6000, expires: true},
		// Keys that are never read again take room at every size, and they make up most of the sample.
		{name: "scan", items: 250_000, exponent: 0.9, readsPerSecond: 5000, scans: true},
	}
}

func (w curveWorkload) catalog() catalog {
	const keyBytes = 20
	items := newCatalog(keyBytes, valueBytes)
	if w.mixedSizes {
		longest := []byte(filler(mostMixedBytes))
		items.value = func(item int) []byte { return longest[:mixedBytes(item)] }
	}
	if w.expires {
		items.lifetime = shortLifetime
	}
	return items
}

func (w curveWorkload) reads() numbers {
	usual := zipf(w.items, w.exponent)
	if w.scans {
		// With a quarter of the reads, the scan passes over twice what the largest server holds.
		return withScan(usual, 4, w.items)
	}
	return usual
}

// mostMixedBytes keeps any one value under 1% of the smallest server.
const mostMixedBytes = 32 << 10

// mixedBytes is lognormal, and has nothing to do with popularity. As in real caches
// most values are small, with a median of 200 bytes, and the biggest tenth hold half of the bytes.
func mixedBytes(item int) int {
	return min(int(math.Ceil(200*math.Exp(1.2*diceOf(item).NormFloat64()))), mostMixedBytes)
}

// shortLifetime is from 3 to 18 s. An unused key lasts about seven in a server of the quota's size,
// so there expiry costs about as many hits as eviction. With shorter ones the curve would be flat from the quota on.
func shortLifetime(item int) time.Duration {
	return 3*time.Second + time.Duration(diceOf(item).Int64N(int64(15*time.Second)))
}

// diceOf returns random numbers that are the same for an item every time.
func diceOf(item int) *rand.Rand { return rand.New(rand.NewPCG(uint64(item), uint64(item))) }
