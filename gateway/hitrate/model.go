package hitrate

import (
	"math"
	"math/bits"
	"slices"
	"time"

	"example.com/leasehold/internal/usage"
)

const (
	// Counts halve with every halfLifeReads sampled reads, but no sooner than minHalfLife and no later than
	// maxHalfLife.
	halfLifeReads            = 3000
	minHalfLife, maxHalfLife = 5 * time.Second, time.Hour
	rateHalfLife             = 10 * time.Second
	// minReads is the number of sampled reads that a curve needs.
	minReads = 300
	// negligible is the fraction of uses that may be guessed at, or may lose their keys, and still count as none.
	negligible = 0.005
	// sweepEvery is the time between sweeps for expired keys, in milliseconds.
	sweepEvery = 200
	// The threshold is reviewed after every reviewReads sampled reads, or every calmFor while there are too few
	// for a curve. It is not raised if a gateway has had to lower it within calmFor.
	reviewReads = 2000
	calmFor     = 30 * time.Second
)

// model estimates one tenant's curve from its references, which it must get in order of time.
//
// It does not scale up the sample's own hit rate, which one hot key in the sample or outside it would distort. It starts
// from the tenant's true counts, and the sample gives only the difference that another size would have made.
type model struct {
	caches
	quota int64
	sizes [sizes]int64
	// held is the bytes that the tenant really holds, and limit the bytes that it may hold.
	held, limit int64
	threshold   Hash
	// now is the time of the latest reference, swept that of the last sweep, and counted that of the last true counts.
	now, swept, counted int64
	// missed are the latest keys that were really missed. The write that follows a miss only puts the key back.
	missed     [64]Hash
	nextMissed int

	// The following counts fade with time. reads and misses are the tenant's true counts. moreMisses is how many
	// more misses each size would have had.
	reads, misses, sampledReads float64
	moreMisses                  [sizes]float64
	// otherUses counts the uses of existing keys that are neither hits nor misses. otherMisses counts those for
	// which each size would have lacked the key.
	otherUses   float64
	otherMisses [sizes]float64
	// guessed and otherGuessed count the reads and the other uses for which countMisses had to guess.
	guessed, otherGuessed      float64
	recentReads, recentSeconds float64

	// Since the last review of the threshold, reviewed counts the sampled reads, and touched has a bit for the
	// hash of each key that was used.
	reviewed   float64
	reviewedAt int64
	touched    [1024 / 64]uint64
	// overflowed is when a gateway last lowered the threshold.
	overflowed int64
}

func newModel(quota int64, threshold Hash, now int64) *model {
	m := &model{caches: newCaches(), quota: quota, sizes: usage.CurveSizes(quota), limit: quota, now: now, counted: now, reviewedAt: now}
	m.setThreshold(threshold)
	return m
}

func (m *model) setThreshold(threshold Hash) {
	m.threshold = threshold
	m.removeIf(func(p entryIndex) bool { return m.entries[p].hash > threshold })
	for i, size := range m.sizes {
		m.capacity[i] = int64(float64(size) * threshold.rate())
	}
	m.evict()
}

func (m *model) apply(r reference) {
	m.now = max(m.now, r.at)
	if m.now-m.swept >= sweepEvery {
		m.swept = m.now
		m.removeIf(func(p entryIndex) bool {
			m.age(p, m.now)
			return !m.anyHolds(p)
		})
	}
	switch {
	case r.use == counted:
		m.count(float64(r.size), float64(r.ttl))
	case r.use == flushed:
		m.removeIf(func(p entryIndex) bool { return m.entries[p].hash.database() == r.hash.database() })
	case r.use == lowered:
		m.overflowed = m.now
		m.setThreshold(min(m.threshold, r.hash))
	case r.use <= Delete:
		for m.full() {
			m.setThreshold(m.threshold - m.threshold/32)
		}
		if r.hash <= m.threshold {
			m.use(r)
		}
	}
}

func (m *model) use(r reference) {
	bit := r.hash >> 8 % 1024
	m.touched[bit/64] |= 1 << (bit % 64)
	p := m.find(r.hash)
	known := p != 0
	if known {
		m.age(p, m.now)
		m.touch(p)
	} else if r.size > 0 && r.use != Miss && r.use != PartMiss {
		p = m.add(r.hash, m.now)
	}
	if r.use == Miss || r.use == PartMiss {
		m.missed[m.nextMissed], m.nextMissed = r.hash, (m.nextMissed+1)%len(m.missed)
	}
	if p == 0 { // No size would have made a difference.
		return
	}
	if r.size > 0 {
		// A huge key would stand for many like it, and empty the small caches whenever it is used.
		most := max(float64(r.size), float64(m.quota)/32) * m.threshold.rate()
		m.resize(p, uint32(max(1, min(float64(r.size), most))))
	}
	switch {
	case r.use == Hit:
		m.guessed += m.countMisses(p, known, &m.moreMisses)
		m.refill(p, r, known)
	case r.use == Miss || r.use == PartMiss:
		m.miss(p, r)
	case r.size > 0 && (r.use == Touch || r.use == Change || r.use == Update && known):
		m.otherUses += 1 / m.threshold.rate()
		m.otherGuessed += m.countMisses(p, known, &m.otherMisses)
	}
	if r.use == Touch && r.size > 0 {
		m.refill(p, r, known)
	} else if r.use >= Store {
		m.write(p, r)
	}
	if !m.anyHolds(p) {
		m.remove(p)
	}
	m.evict()
}

// countMisses counts a miss for each cache that lacks a key which the tenant really has. It returns the use's
// weight if it had to guess, and otherwise 0.
func (m *model) countMisses(p entryIndex, known bool, misses *[sizes]float64) (guessed float64) {
	weight := 1 / m.threshold.rate()
	for size, bytes := range m.sizes {
		// A key that is not known was last used before sampling began. A smaller cache has lost it if it has filled
		// since. If it has not, the key could be anywhere among those that the tenant holds and has not used since.
		switch {
		case m.holds(p, size):
		case known, m.filled[size] && bytes < m.limit:
			misses[size] += weight
		case bytes < m.held:
			seen := min(float64(m.used[size])*weight, float64(bytes-1))
			misses[size] += weight * float64(m.held-bytes) / (float64(m.held) - seen)
			guessed = weight
		}
	}
	return guessed
}

// refill stores a key in each cache that lacked it, as the application is assumed to do after a miss.
func (m *model) refill(p entryIndex, r reference, known bool) {
	if e := &m.entries[p]; !known || e.ttl > 0 && r.ttl > e.ttl {
		m.setTTL(p, r.ttl)
	}
	for size := range sizes {
		if !m.holds(p, size) {
			m.store(p, size)
		}
	}
}

// miss handles a read that really missed. It takes that miss away from each cache that holds the key.
func (m *model) miss(p entryIndex, r reference) {
	if r.use == PartMiss {
		for size := 0; size < sizes && m.sizes[size] <= m.limit/4*3; size++ {
			if m.holds(p, size) { // The tenant has room for the key, so it is the field that is missing.
				return
			}
		}
	}
	for size := range sizes {
		if m.holds(p, size) {
			m.moreMisses[size] -= 1 / m.threshold.rate()
		}
	}
}

func (m *model) write(p entryIndex, r reference) {
	at := slices.Index(m.missed[:], r.hash)
	refill := at >= 0 && (r.ttl > 0) == (m.entries[p].ttl > 0)
	if at >= 0 {
		m.missed[at] = 0
	}
	m.setTTL(p, r.ttl)
	for size := range sizes {
		if r.size == 0 {
			m.drop(p, size)
		} else if !refill || !m.holds(p, size) {
			m.store(p, size)
		}
	}
}

// count adds the tenant's true hits and misses, and fades all earlier counts.
func (m *model) count(hits, misses float64) {
	reads, seconds := hits+misses, float64(m.now-m.counted)/1000
	sampled := reads * m.threshold.rate()
	halvings := max(min(sampled/halfLifeReads, seconds/minHalfLife.Seconds()), seconds/maxHalfLife.Seconds())
	kept, recent := math.Exp2(-halvings), math.Exp2(-seconds/rateHalfLife.Seconds())
	m.reads, m.misses, m.sampledReads = (m.reads+reads)*kept, (m.misses+misses)*kept, (m.sampledReads+sampled)*kept
	m.otherUses, m.guessed, m.otherGuessed = m.otherUses*kept, m.guessed*kept, m.otherGuessed*kept
	for size := range sizes {
		m.moreMisses[size] *= kept
		m.otherMisses[size] *= kept
	}
	m.recentReads, m.recentSeconds, m.counted = m.recentReads*recent+reads, m.recentSeconds*recent+seconds, m.now
	starved := m.sampledReads < minReads && m.now-m.reviewedAt > calmFor.Milliseconds()
	m.reviewed += sampled
	if m.reviewed >= reviewReads || starved {
		m.review()
	}
}

// review widens a sample that leaves half of its memory unused, or that the present workload hardly touches.
func (m *model) review() {
	const fewKeys = 200
	var keys int
	for _, word := range m.touched {
		keys += bits.OnesCount64(word)
	}
	m.reviewed, m.reviewedAt, m.touched = 0, m.now, [len(m.touched)]uint64{}
	if (len(m.byHash) < maxKeys/2 || keys < fewKeys) && m.threshold < everyKey && m.now-m.overflowed > calmFor.Milliseconds() {
		m.setThreshold(m.threshold + min(m.threshold/2, everyKey-m.threshold))
		m.filled = [sizes]bool{} // The keys that are new to the sample have no history.
	}
}

func (m *model) curve(now time.Time) *usage.Curve {
	curve := &usage.Curve{MeasuredAt: now, ReadsPerSecond: m.recentReads / max(m.recentSeconds, 1)}
	if m.sampledReads < minReads {
		return curve
	}
	curve.Provisional = m.guessed > negligible*m.reads || m.otherGuessed > negligible*m.otherUses
	enough := func(misses float64) bool { return misses-m.otherMisses[usage.QuotaPoint] <= negligible*m.otherUses }
	curve.OtherUsesBytes = m.sizes[slices.IndexFunc(m.otherMisses[:], enough)]
	var rates [sizes]float64
	for size, more := range m.moreMisses {
		rates[size] = min(max(1-(m.misses+more)/m.reads, 0), 1)
	}
	for size, bytes := range m.sizes { // Chance can make a larger cache look worse, so each point is evened with its neighbours.
		rate := (slices.Max(rates[:size+1]) + slices.Min(rates[size:])) / 2
		curve.Points = append(curve.Points, usage.CurvePoint{MemoryBytes: bytes, HitRate: math.Round(rate*1e6) / 1e6})
	}
	return curve
}
