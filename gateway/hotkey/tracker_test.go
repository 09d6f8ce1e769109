package hotkey

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// traffic drives a tracker as a connection does, in simulated time.
type traffic struct {
	*Tracker
	random *rand.Rand
	found  atomic.Pointer[[]Key]
	// samples counts what was observed, and everHot says that any key was found hot.
	samples int
	everHot atomic.Bool
}

func simulate(t *testing.T, test func(*testing.T, *traffic)) {
	synctest.Test(t, func(t *testing.T) {
		tr := &traffic{random: rand.New(rand.NewPCG(1, 2))}
		tr.Tracker = NewTracker(func(keys []Key) {
			hot := slices.DeleteFunc(keys, func(k Key) bool { return !k.Hot })
			if tr.found.Store(&hot); len(hot) > 0 {
				tr.everHot.Store(true)
			}
		})
		defer tr.Close()
		test(t, tr)
	})
}

// run sends commands for some seconds, and returns the keys that are then hot.
func (tr *traffic) run(seconds, perSecond int, next func() (key string, bytes int)) []Key {
	for end := time.Now().Add(time.Duration(seconds) * time.Second); time.Now().Before(end); tr.samples++ {
		gap := tr.Gap()
		time.Sleep(time.Duration(gap) * time.Second / time.Duration(perSecond))
		key, bytes := next()
		tr.Observe(Sample{Key: []byte(key), Keys: 1, Bytes: bytes, Commands: gap})
	}
	return *tr.found.Load()
}

// mix gives a share of the commands, of so many bytes, to one key, and the rest evenly to others.
func (tr *traffic) mix(key string, share float64, bytes, others int) func() (string, int) {
	return func() (string, int) {
		if tr.random.Float64() < share {
			return key, bytes
		}
		return strconv.Itoa(tr.random.IntN(others)), 100
	}
}

func TestKeyWithATwentiethOfTheTrafficIsFoundAtAnyRate(t *testing.T) {
	for _, perSecond := range []int{500, 10_000, 100_000} {
		for _, others := range []int{200, 1_000_000} {
			simulate(t, func(t *testing.T, tr *traffic) {
				hot := tr.run(3, perSecond, tr.mix("front", 0.05, 100, others))
				if len(hot) != 1 || hot[0].Name != "front" || math.Abs(hot[0].OpsPerSecond/(0.05*float64(perSecond))-1) > 0.4 {
					t.Errorf("at %d a second over %d keys: %+v", perSecond, others, hot)
				}
			})
		}
	}
}

func TestHotKeyIsFoundAmongFewOthers(t *testing.T) {
	simulate(t, func(t *testing.T, tr *traffic) {
		if hot := tr.run(4, 10_000, tr.mix("front", 0.05, 100, 45)); len(hot) != 1 || hot[0].Name != "front" {
			t.Errorf("got %+v", hot)
		}
	})
}

func TestUniformTrafficNeverHasAHotKey(t *testing.T) {
	for _, perSecond := range []int{50, 500, 20_000} {
		for _, keys := range []int{10, 40, 300, 1_000_000} {
			simulate(t, func(t *testing.T, tr *traffic) {
				if tr.run(4, perSecond, tr.mix("", 0, 0, keys)); tr.everHot.Load() {
					t.Errorf("there was one at %d a second over %d keys", perSecond, keys)
				}
			})
		}
	}
}

// Sampling is random, so this takes many trials.
func TestAFewHeavySamplesAfterManyLightOnesMakeNoKeyHot(t *testing.T) {
	const trials = 200
	mistakes := 0
	for range trials {
		simulate(t, func(_ *testing.T, tr *traffic) {
			if tr.run(4, 20_000, tr.mix("", 0, 0, 40)); tr.everHot.Load() {
				mistakes++
			}
		})
	}
	if t.Logf("%d mistakes in %d trials", mistakes, trials); mistakes > trials/100 {
		t.Error("that is over one in a hundred")
	}
}

func TestKeyCanBeHotByItsBytesAlone(t *testing.T) {
	simulate(t, func(t *testing.T, tr *traffic) {
		hot := tr.run(3, 2000, tr.mix("video", 0.01, 10_000, 100_000))
		if len(hot) != 1 || hot[0].Name != "video" || math.Abs(hot[0].BytesPerSecond/200_000-1) > 0.4 {
			t.Errorf("got %+v", hot)
		}
	})
}

func TestHotKeyGivesWayToTheNextAndToSilence(t *testing.T) {
	simulate(t, func(t *testing.T, tr *traffic) {
		tr.run(3, 2000, tr.mix("old", 0.5, 100, 100_000))
		if hot := tr.run(3, 2000, tr.mix("new", 0.05, 100, 100_000)); len(hot) != 1 || hot[0].Name != "new" {
			t.Errorf("got %+v", hot)
		}
		time.Sleep(3 * time.Second)
		tr.mu.Lock()
		defer tr.mu.Unlock()
		if hot := *tr.found.Load(); len(hot) != 0 || tr.counted != nil {
			t.Errorf("an idle tenant has %+v, or keeps its sketches", hot)
		}
	})
}

func TestSamplingCostsTheSameHoweverBusyTheTenantIs(t *testing.T) {
	simulate(t, func(t *testing.T, tr *traffic) {
		tr.run(1, 100_000, tr.mix("", 0, 0, 1000))
		tr.samples = 0
		if tr.run(1, 100_000, tr.mix("", 0, 0, 1000)); tr.samples > 2*samplesPerSecond {
			t.Errorf("%d samples in a second", tr.samples)
		}
	})
}
