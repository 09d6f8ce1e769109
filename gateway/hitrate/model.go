package hitrate

import (
	"math"
	"math/bits"
	"slices"
	"time"

	"example.com/leasehold/internal/usage"
)

const (
	// Counts halve with every halfLifeReads sampled reads, but not sooner than leastHalfLife or later than mostHalfLife.
	halfLifeReads               = 3000
	leastHalfLife, mostHalfLife = 5 * time.Second, time.Hour
	rateHalfLife                = 10 * time.Second
	// leastReads are the sampled reads that a curve needs.
	leastReads = 300
	// negligible is the part of some uses that may be guessed at, or lose their keys, and count as none.
	negligible = 0.005
	// sweepEvery is the time between looks for keys that have expired, in milliseconds.
	sweepEvery = 200
	// A sample that is too small is widened after every reviewReads sampled reads, or every calmFor while there are too
	// few for a curve, unless a gateway has found it too large within calmFor.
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
	// held is what the tenant really holds, and limit what it may.
	held, limit int64
	threshold   Hash
	// now is the time of the latest reference, swept that of the last sweep, and counted that of the last true counts.
	now, swept, counted int64
	// missed are the latest keys that were really missed. The write that follows a miss only puts the key back.
	missed     [64]Hash
	nextMissed int

	// These fade with time. moreMisses is how many more each size would have had than misses.
	reads, misses, sampledReads float64
	moreMisses                  [sizes]float64
	// otherUses are those of existing keys that count as neither hits nor misses, and otherMisses how many each size would have lacked the key for.
	otherUses   float64
	otherMisses [sizes]float64
	// guessed and otherGuessed are the reads and the other uses for which that had to be guessed.
	guessed, otherGuessed      float64
	recentReads, recentSeconds float64

	// Since the last review of the threshold: the sampled reads, and the hashes that were used, as bits.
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
	m.removeIf(func(p place) bool { return m.entries[p].hash > threshold })
	for i, size := range m.sizes {
		m.capacity[i] = int64(float64(size) * threshold.rate())
	}
	m.evict()
}

func (m *model) apply(r reference) {
	if m.now = max(m.now, r.at); m.now-m.swept >= sweepEvery {
		m.swept = m.now
		m.removeIf(func(p place) bool {
			m.age(p, m.now)
			return !m.anyHolds(p)
		})
	}
	switch {
	case r.use == counted:
		m.count(float64(r.size), float64(r.life))
	case r.use == flushed:
		m.removeIf(func(p place) bool { return m.entries[p].hash.database() == r.hash.database() })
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
		m.guessed += m.lacking(p, known, &m.moreMisses)
		m.refill(p, r, known)
	case r.use == Miss || r.use == PartMiss:
		m.miss(p, r)
	case r.size > 0 && (r.use == Touch || r.use == Change || r.use == Update && known):
		m.otherUses += 1 / m.threshold.rate()
		m.otherGuessed += m.lacking(p, known, &m.otherMisses)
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

// lacking counts a miss for each cache that lacks a key which the tenant has. It returns the use's weight if it had to guess, or else 0.
func (m *model) lacking(p place, known bool, misses *[sizes]float64) (guessed float64) {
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

// refill takes it that the application would have stored a key in each cache that lacked it.
func (m *model) refill(p place, r reference, known bool) {
	if e := &m.entries[p]; !known || e.life > 0 && r.life > e.life {
		m.setLife(p, r.life)
	}
	for size := range sizes {
		if !m.holds(p, size) {
			m.store(p, size)
		}
	}
}

// miss counts a hit in each cache that holds the key.
func (m *model) miss(p place, r reference) {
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

func (m *model) write(p place, r reference) {
	at := slices.Index(m.missed[:], r.hash)
	refill := at >= 0 && (r.life > 0) == (m.entries[p].life > 0)
	if at >= 0 {
		m.missed[at] = 0
	}
	m.setLife(p, r.life)
	for size := range sizes {
		if r.size == 0 {
			m.drop(p, size)
		} else if !refill || !m.holds(p, size) {
			m.store(p, size)
		}
	}
}

// count adds true counts, and fades all that came before.
func (m *model) count(hits, misses float64) {
	reads, seconds := hits+misses, float64(m.now-m.counted)/1000
	sampled := reads * m.threshold.rate()
	halvings := max(min(sampled/halfLifeReads, seconds/leastHalfLife.Seconds()), seconds/mostHalfLife.Seconds())
	kept, recent := math.Exp2(-halvings), math.Exp2(-seconds/rateHalfLife.Seconds())
	m.reads, m.misses, m.sampledReads = (m.reads+reads)*kept, (m.misses+misses)*kept, (m.sampledReads+sampled)*kept
	m.otherUses, m.guessed, m.otherGuessed = m.otherUses*kept, m.guessed*kept, m.otherGuessed*kept
	for size := range sizes {
		m.moreMisses[size] *= kept
		m.otherMisses[size] *= kept
	}
	m.recentReads, m.recentSeconds, m.counted = m.recentReads*recent+reads, m.recentSeconds*recent+seconds, m.now
	starved := m.sampledReads < leastReads && m.now-m.reviewedAt > calmFor.Milliseconds()
	if m.reviewed += sampled; m.reviewed >= reviewReads || starved {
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
	if (len(m.byHash) < mostKeys/2 || keys < fewKeys) && m.threshold < everyKey && m.now-m.overflowed > calmFor.Milliseconds() {
		m.setThreshold(m.threshold + min(m.threshold/2, everyKey-m.threshold))
		m.filled = [sizes]bool{} // The keys that are new to the sample have no history.
	}
}

func (m *model) curve(now time.Time) *usage.Curve {
	curve := &usage.Curve{MeasuredAt: now, ReadsPerSecond: m.recentReads / max(m.recentSeconds, 1)}
	if m.sampledReads < leastReads {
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
