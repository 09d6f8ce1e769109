package hotkey

import (
	"cmp"
	"hash/maphash"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/leasehold/gateway/periodic"
	"example.com/leasehold/internal/usage"
)

const (
	// MaxKeyBytes is the longest name that is looked at.
	MaxKeyBytes = 1 << 10
	// HeavyBytes is the size of a command and its reply from which every one is
	// observed. Sampling would miss a few of them that make most of the bytes.
	HeavyBytes = 16 << 10

	// samplesPerSecond is what sampling aims at, however busy the tenant is.
	samplesPerSecond = 2000

	// Each tick, what has been counted fades, so about the last 2 s matter.
	tick = 250 * time.Millisecond
	fade = 0.87
	// A key, or the whole tenant, is forgotten after quietTicks without a sample.
	quietTicks = 8
	// Keys are ranked once there are enoughSamples, after from one to mostTicks ticks.
	enoughSamples, mostTicks = 200, 4

	// A key is hot if it has hotShare of the operations or the bytes. If there are minKeysToCompare keys or more,
	// it must also have minRatio times as much as the median key, and be minDeviations standard deviations above
	// it. A key with fewer than minSamples is not listed, since those could be chance.
	hotShare         = 0.02
	minRatio         = 1.5
	minDeviations    = 6
	minKeysToCompare = 8
	minSamples       = 12
)

// Key is a key and its traffic on this gateway.
type Key struct {
	Name                         string
	Database                     int
	OpsPerSecond, BytesPerSecond float64
	// Hot is true if the key stands out from the tenant's other keys.
	Hot bool
}

// Tracker watches one tenant. It is safe for concurrent use.
type Tracker struct {
	seed    maphash.Seed
	found   func([]Key)
	ranking *periodic.Job
	every   atomic.Int64 // mean number of commands from one sample to the next

	mu sync.Mutex
	// counted is nil while the tenant is idle.
	counted *counts
}

type counts struct {
	byOps, byBytes sketch
	total          weight
	seconds        float64 // over which total was counted, faded likewise
	ticked         time.Time
	// commands estimates the number of commands since the last tick, and samples counts the samples.
	commands, samples int
	quiet             int
}

// NewTracker returns a tracker that calls found with the busiest keys, most
// operations first, for as long as there is traffic, and then with none.
func NewTracker(found func([]Key)) *Tracker {
	t := &Tracker{seed: maphash.MakeSeed(), found: found}
	t.every.Store(1)
	t.ranking = periodic.New(t.rank)
	return t
}

// Gap returns how many commands the next sample stands for, itself included.
func (t *Tracker) Gap() int { return 1 + rand.IntN(2*int(t.every.Load())-1) }

// Sample is a command on keys, of which one was chosen at random.
type Sample struct {
	// Key is not kept.
	Key      []byte
	Database int
	// Keys and Bytes are the whole command's, and it stands for Commands like it.
	Keys, Bytes, Commands int
}

// Observe counts a sample.
func (t *Tracker) Observe(s Sample) {
	hash := maphash.Bytes(t.seed, s.Key) + uint64(s.Database)
	w := weight{ops: float64(s.Commands * s.Keys), bytes: float64(s.Commands * s.Bytes), samples: 1}
	w.squares = w.ops * w.ops
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counted == nil {
		t.counted = &counts{ticked: time.Now()}
		t.ranking.Within(mostTicks * tick)
	}
	c := t.counted
	c.byOps.vote(hash, &s, w.ops, w)
	c.byBytes.vote(hash, &s, w.bytes, w)
	c.total.add(w)
	c.commands, c.samples = c.commands+s.Commands, c.samples+1
	if c.samples == enoughSamples {
		t.ranking.Within(max(tick-time.Since(c.ticked), 0))
	}
}

// Close stops ranking.
func (t *Tracker) Close() { t.ranking.Close() }

func (t *Tracker) rank() time.Duration {
	t.mu.Lock()
	c, now := t.counted, time.Now()
	elapsed := now.Sub(c.ticked).Seconds()
	ticks, rate := max(1, int(math.Round(elapsed/tick.Seconds()))), float64(c.commands)/elapsed
	t.every.Store(int64(max(1, rate/samplesPerSecond)))
	c.quiet += ticks
	if c.commands > 0 {
		c.quiet = 0
	}
	c.seconds, c.ticked, c.commands, c.samples = c.seconds+elapsed, now, 0, 0
	keys, wait, faded := c.busiest(), mostTicks*tick, math.Pow(fade, elapsed/tick.Seconds())
	if len(keys) > 0 { // A listed key must leave the list soon after its traffic ends.
		wait = tick
	}
	c.byOps.age(ticks, faded)
	c.byBytes.age(ticks, faded)
	c.total.scale(faded)
	c.seconds *= faded
	if c.quiet >= quietTicks {
		t.counted, wait = nil, periodic.Never
	}
	t.mu.Unlock()

	t.found(keys)
	return wait
}

func (c *counts) busiest() []Key {
	var keys []Key
	collect := func(s *sketch, measure func(*weight) float64) {
		if !s.hasEnoughSamples() { // That is so for most tenants, and spares the sort.
			return
		}
		slots := s.live()
		slices.SortFunc(slots, func(a, b *slot) int { return cmp.Compare(measure(&b.weight), measure(&a.weight)) })
		bar := hotShare * measure(&c.total)
		if len(slots) >= minKeysToCompare {
			middle := &slots[len(slots)/2].weight
			bar = max(bar, measure(middle)*max(minRatio, 1+minDeviations/math.Sqrt(middle.effectiveSamples())))
		}
		for _, slot := range slots[:min(len(slots), usage.MaxKeys/2)] {
			if slot.samples < minSamples {
				continue
			}
			i := slices.IndexFunc(keys, func(k Key) bool { return k.Name == string(slot.key) && k.Database == slot.database })
			if i < 0 {
				i, keys = len(keys), append(keys, Key{Name: string(slot.key), Database: slot.database})
			}
			k := &keys[i]
			k.OpsPerSecond = max(k.OpsPerSecond, slot.ops/c.seconds)
			k.BytesPerSecond = max(k.BytesPerSecond, slot.bytes/c.seconds)
			k.Hot = k.Hot || measure(&slot.weight) >= bar
		}
	}
	collect(&c.byOps, func(w *weight) float64 { return w.ops })
	collect(&c.byBytes, func(w *weight) float64 { return w.bytes })
	slices.SortFunc(keys, func(a, b Key) int { return cmp.Compare(b.OpsPerSecond, a.OpsPerSecond) })
	return keys
}
