package hitrate

import (
	"container/list"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"strconv"
	"testing"
	"time"
	"unsafe"

	"example.com/leasehold/internal/usage"
)

const testQuota = 4 << 20

// exactCache is an LRU cache with expiry, over all keys.
type exactCache struct {
	capacity, used int64
	order          list.List
	keys           map[int]*list.Element
	expiring       []cached
	hits, reads    float64
}

type cached struct {
	key           int
	size, expires int64
}

func (c *exactCache) drop(e *list.Element) {
	gone, _ := c.order.Remove(e).(cached)
	c.used -= gone.size
	delete(c.keys, gone.key)
}

// read stores the key if it is missing, and returns it as the cache then has it.
func (c *exactCache) read(key int, size, life, now int64) (_ cached, hit bool) {
	for ; len(c.expiring) > 0 && c.expiring[0].expires <= now; c.expiring = c.expiring[1:] {
		if e := c.keys[c.expiring[0].key]; e != nil && e.Value == c.expiring[0] {
			c.drop(e)
		}
	}
	c.reads++
	if e := c.keys[key]; e != nil {
		c.hits++
		c.order.MoveToFront(e)
		found, _ := e.Value.(cached)
		return found, true
	}
	stored := cached{key: key, size: size}
	if life > 0 {
		stored.expires = now + life
		c.expiring = append(c.expiring, stored)
	}
	c.keys[key], c.used = c.order.PushFront(stored), c.used+size
	for c.used > c.capacity {
		c.drop(c.order.Back())
	}
	return stored, false
}

type workload struct {
	next func() int
	size func(key int) int64
	life int64
}

func zipf(keys int, exponent float64) func() int {
	random, sums := rand.New(rand.NewPCG(1, 2)), make([]float64, keys+1)
	for i := 1; i <= keys; i++ {
		sums[i] = sums[i-1] + math.Pow(float64(i), -exponent)
	}
	return func() int { return sort.SearchFloat64s(sums, random.Float64()*sums[keys]) }
}

func fixedSize(int) int64 { return 300 }

// trial sends the same reads to a model, and to exact caches of a half, one, two and four times the quota.
type trial struct {
	*model
	exact [4]*exactCache
	clock int64
}

func newTrial() *trial {
	t := &trial{model: newModel(testQuota, everyKey, 0)}
	for i := range t.exact {
		t.exact[i] = &exactCache{capacity: testQuota / 2 << i, keys: map[int]*list.Element{}}
	}
	return t
}

// run makes 10,000 reads a second.
func (t *trial) run(w workload, seconds int) {
	for _, c := range t.exact {
		c.hits, c.reads = 0, 0
	}
	for range seconds * 5 {
		counts := reference{use: counted}
		for i := range 2000 {
			if i%10 == 0 {
				t.clock++
			}
			key := w.next()
			for i, c := range t.exact {
				found, hit := c.read(key, w.size(key), w.life, t.clock)
				if i != 1 {
					continue
				}
				r := reference{hash: HashOf(0, []byte(strconv.Itoa(key))), at: t.clock, size: uint32(found.size), ttl: uint32(max(0, found.expires-t.clock))}
				if counts.size++; !hit {
					counts.size, counts.ttl, r.use = counts.size-1, counts.ttl+1, Miss
					t.apply(r)
					r.use = Store
				}
				t.apply(r)
			}
		}
		t.apply(counts)
	}
}

// meanError is in points of hit rate.
func (t *trial) meanError(log *testing.T) (mean float64) {
	points := t.curve(time.Now()).Points
	if len(points) != usage.CurvePoints {
		log.Fatalf("the curve has %d points", len(points))
	}
	for i, c := range t.exact {
		predicted := points[3+3*i]
		log.Logf("at %d bytes it predicts %.3f, and the cache of %d bytes hit %.3f", predicted.MemoryBytes, predicted.HitRate, c.capacity, c.hits/c.reads)
		mean += 100 * math.Abs(predicted.HitRate-c.hits/c.reads) / float64(len(t.exact))
	}
	return mean
}

func TestTheCurveIsNearToExactCaches(t *testing.T) {
	popular, scanned, turn := zipf(100_000, 0.9), 0, 0
	for name, w := range map[string]workload{
		"flat":   {next: zipf(150_000, 0.7), size: fixedSize},
		"steep":  {next: zipf(300_000, 1.2), size: fixedSize},
		"expiry": {next: zipf(100_000, 0.8), size: fixedSize, life: 4000},
		"mixed sizes": {next: zipf(100_000, 0.9), size: func(key int) int64 {
			return 80 + int64(math.Exp(5+1.2*rand.New(rand.NewPCG(uint64(key), 3)).NormFloat64()))
		}},
		"a scan": {size: fixedSize, next: func() int {
			if turn++; turn%3 == 0 {
				scanned++
				return 1_000_000 + scanned%1_000_000
			}
			return popular()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			trial := newTrial()
			trial.run(w, 45)
			trial.run(w, 10)
			if mean := trial.meanError(t); mean > 2 {
				t.Errorf("it is off by %.1f points on average", mean)
			}
			if bytes := cap(trial.entries)*int(unsafe.Sizeof(entry{})) + 2*(cap(trial.byHash)+cap(trial.spare)); bytes > 190<<10 {
				t.Errorf("the caches take %d bytes", bytes)
			}
		})
	}
}

func TestTheCurveFollowsAChangeToALoopThatFitsInTwiceTheQuota(t *testing.T) {
	t.Parallel()
	trial, key := newTrial(), 0
	trial.run(workload{next: zipf(300_000, 1.2), size: fixedSize}, 20)
	loop := workload{size: fixedSize, next: func() int {
		key++
		return -(key % (testQuota * 3 / 2 / 300))
	}}
	trial.run(loop, 45)
	trial.run(loop, 5)
	if mean := trial.meanError(t); mean > 2 {
		t.Errorf("it is off by %.1f points on average", mean)
	}
}

func TestANarrowSampleWidensForAWorkloadOfFewKeys(t *testing.T) {
	t.Parallel()
	trial := newTrial()
	trial.setThreshold(everyKey / 10)
	trial.run(workload{next: zipf(500, 1), size: fixedSize}, 45)
	if rate := trial.threshold.rate(); rate < 0.5 {
		t.Errorf("it samples %.2f of the keys", rate)
	}
}

func TestACacheThatWasFilledBeforeSamplingGetsAProvisionalCurveAtFirst(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	even, trial := workload{next: func() int { return random.IntN(testQuota / 300) }, size: fixedSize}, newTrial()
	trial.run(even, 15)
	trial.model = newModel(testQuota, everyKey/4, trial.clock)
	trial.held = testQuota
	trial.run(even, 1)
	if mean := trial.meanError(t); mean > 2 || !trial.curve(time.Now()).Provisional {
		t.Errorf("it is off by %.1f points on average, or is not provisional", mean)
	}
	if trial.run(even, 30); trial.curve(time.Now()).Provisional {
		t.Error("it is still provisional")
	}
}

func TestKeysThatOnlyScriptsUseCountTowardsTheMemoryThatIsNeeded(t *testing.T) {
	for _, how := range []Use{Touch, Update, Change, Store} {
		m, random := newModel(testQuota, everyKey, 0), rand.New(rand.NewPCG(1, 2))
		for i := range 50_000 {
			key := strconv.Itoa(random.IntN(testQuota * 3 / 4 / 3000))
			if m.apply(reference{use: how, hash: HashOf(0, []byte(key)), size: 3000}); i%100 == 0 {
				m.apply(reference{use: counted, at: int64(i), size: 100})
			}
		}
		// What is only ever replaced is not needed.
		if got := m.curve(time.Now()).OtherUsesBytes; (got >= testQuota*3/4) != (how != Store) {
			t.Errorf("with use %d, other uses need %d bytes", how, got)
		}
	}
}

func TestATrickleOfReadsGetsACurveAfterBulkWritesHaveNarrowedTheSample(t *testing.T) {
	m := newModel(testQuota, everyKey/250, 0)
	for second := range int64(15 * 60) {
		m.apply(reference{use: counted, at: 1000 * second, size: 10})
	}
	if m.curve(time.Now()).Points == nil {
		t.Errorf("there is none, and it samples %.3f of the keys", m.threshold.rate())
	}
}

func TestFewReadsGiveNoCurve(t *testing.T) {
	m := newModel(testQuota, everyKey, 0)
	m.apply(reference{use: counted, at: 1000, size: 150, ttl: 50})
	if curve := m.curve(time.Now()); curve.Points != nil || curve.ReadsPerSecond != 200 {
		t.Errorf("the curve is %+v", curve)
	}
}

func TestAKeyThatWasDeletedOrFlushedHitsAtNoSize(t *testing.T) {
	inZero, inOne := HashOf(0, []byte("k")), HashOf(1, []byte("k"))
	for name, c := range map[string]struct {
		between reference
		hits    bool
	}{
		"nothing":                 {reference{use: counted}, true},
		"deleted":                 {reference{use: Delete, hash: inOne}, false},
		"deleted in another":      {reference{use: Delete, hash: inZero}, true},
		"its database is flushed": {reference{use: flushed, hash: 1}, false},
		"another is flushed":      {reference{use: flushed, hash: 0}, true},
		"expired":                 {reference{use: counted, at: 5000}, false},
	} {
		m := newModel(testQuota, everyKey, 0)
		for _, r := range []reference{{use: Store, hash: inOne, size: 100, ttl: 5000}, c.between, {use: Miss, hash: inOne}} {
			m.apply(r)
		}
		if hits := m.moreMisses[sizes-1] < 0; hits != c.hits {
			t.Errorf("%s: a larger cache would have hit: %t", name, hits)
		}
	}
}

func TestAFieldThatIsMissingFromAKeyMissesAtEverySize(t *testing.T) {
	m, hash := newModel(testQuota, everyKey, 0), HashOf(0, []byte("hash"))
	m.apply(reference{use: Store, hash: hash, size: 100})
	if m.apply(reference{use: PartMiss, hash: hash, size: 100}); m.moreMisses != [sizes]float64{} {
		t.Errorf("the misses differ by %v", m.moreMisses)
	}
}

func TestABatchKeepsItsReferencesAndTheirAges(t *testing.T) {
	sent := []reference{{hash: 1<<63 + 5, at: 700, size: 300, ttl: 9, use: Store}, {at: 1000, size: 12, ttl: 3, use: counted}}
	got := decode(nil, append(encode(sent, 1000), "a part of another"...), 5000)
	for i := range sent {
		sent[i].at += 4000
	}
	if !slices.Equal(got, sent) {
		t.Errorf("got %+v, want %+v", got, sent)
	}
}
