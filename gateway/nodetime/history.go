package nodetime

import (
	"math"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// maxNameRecords and maxKeyRecords bound the history.
	maxNameRecords, maxKeyRecords = 1024, 1024

	// A command or script may have one more run on a node at once for every runsPerPlace that were quick, up to
	// scriptPlaces or commandPlaces.
	runsPerPlace                = 8
	scriptPlaces, commandPlaces = 16, 64
	// runsToSkipPrediction is the number of quick runs after which a command is no longer predicted on keys that
	// are not known to be big.
	runsToSkipPrediction = 32

	// provenRuns are the runs after which a script is no longer blamed for a silent node.
	provenRuns = 8

	// predictionTTL is how long a prediction holds for keys that no write through this gateway has grown.
	predictionTTL = time.Second
	// slowRunTTL is how long a slow run counts against the same command, and so how long one that took too long is
	// refused.
	slowRunTTL = time.Minute

	// A command or script is erratic, and is treated as slow on all keys, for erraticLife after its unexplained
	// slow time has passed erraticTime. That sum fades by a factor of e each second. A node's machine can pause in
	// the middle of anything, so a slow run counts only as far as another within peakLife confirms it.
	erraticTime = 100 * time.Millisecond
	erraticLife = 2 * time.Second
	peakLife    = 10 * time.Second
)

// history is what a tenant's work has taken. Account.mu guards it.
type history struct {
	// The caches are nil until they are needed.
	byName *simplelru.LRU[string, *nameRecord]
	byKeys *simplelru.LRU[uint64, *keyRecord]
	// newScripts stands for the first run of every script, since a script that is built
	// from its input never has a second.
	newScripts nameRecord
	sizes      sizes
	// unpredicted has the item.id of each run in flight that was not predicted.
	unpredicted map[uint64]struct{}
}

// nameRecord is the history of a command or a script, on whatever keys.
type nameRecord struct {
	// quickRuns counts the quick runs since it was last erratic.
	runs, quickRuns int
	// typical is a moving average of the quick runs. lastSlow is true if the last run was slow.
	typical  time.Duration
	lastSlow bool
	// peak is the longest recent run that nothing explained, and unexplained the sum
	// of such runs as of the last, which was at lastUnexplained.
	peak, unexplained time.Duration
	lastUnexplained   time.Time
	erraticUntil      time.Time
}

// keyRecord is the history of a command or a script on particular keys. One exists only if that work has been
// predicted, or has been slow.
type keyRecord struct {
	// atLeast and most are the last prediction, which was for the arguments with the hash args.
	args          uint64
	atLeast, most time.Duration
	predicted     time.Time
	// took is the time of the last run, whose arguments had the hash ranArgs, and before is the time of the run
	// before it. class follows from them.
	took, before time.Duration
	ranArgs      uint64
	ran          time.Time
	class        class
	// growth is item.growth as of the last prediction or, for work that cannot be predicted, the last run.
	growth uint32
}

func (h *history) prepare() {
	if h.byName == nil { // The constructor fails only for a size below 1.
		h.byName, _ = simplelru.NewLRU[string, *nameRecord](maxNameRecords, nil)
		h.byKeys, _ = simplelru.NewLRU[uint64, *keyRecord](maxKeyRecords, nil)
		h.unpredicted = make(map[uint64]struct{})
	}
}

func (h *history) nameRecordOf(it *item) *nameRecord {
	k, found := h.byName.Get(it.Name)
	if !found {
		k = new(nameRecord)
		h.byName.Add(it.Name, k)
	}
	return k
}

func (h *history) keyRecordOf(it *item) *keyRecord {
	l, found := h.byKeys.Get(it.id)
	if !found {
		l = &keyRecord{class: unknown}
		h.byKeys.Add(it.id, l)
	}
	return l
}

func (k *nameRecord) erratic(now time.Time) bool { return now.Before(k.erraticUntil) }

func (k *nameRecord) addUnexplained(took time.Duration, now time.Time) {
	if now.Sub(k.lastUnexplained) > peakLife {
		k.peak = 0
	}
	faded := time.Duration(float64(k.unexplained) * math.Exp(-now.Sub(k.lastUnexplained).Seconds()))
	k.unexplained, k.lastUnexplained = faded+min(took, k.peak), now
	k.peak = max(took, k.peak/2)
	if k.unexplained > erraticTime {
		k.quickRuns, k.erraticUntil = 0, now.Add(erraticLife)
	}
}

// places returns how many runs may be on a node at once.
func (k *nameRecord) places(most int) int { return min(1+k.quickRuns/runsPerPlace, most) }

// weight returns the part of the window for a run of which nothing more is known.
func (k *nameRecord) weight(places int) time.Duration {
	return max(k.typical, window/time.Duration(k.places(places)))
}

// stallRisk returns the time from which work could silence its node, if it was underestimated.
func stallRisk(limit time.Duration) time.Duration { return min(limit, 500*time.Millisecond) }

// forecast says what to expect of work, given the policy max_command_ms.
func (h *history) forecast(it *item, limit time.Duration, now time.Time) forecast {
	h.prepare()
	k := h.nameRecordOf(it)
	l, _ := h.byKeys.Get(it.id)
	bounded := it.Most < slowTime
	if !bounded && !it.Script {
		it.mayBeBig, it.growth = h.sizes.check(it.Keys, now)
	}
	switch {
	case it.Continued:
		return forecast{class: slow, expected: k.typical, explained: true}
	case it.Predictable && !bounded:
		return h.forecastBySize(it, k, l, limit, now)
	}

	f := forecast{class: quick, expected: k.typical, weight: k.weight(commandPlaces)}
	if bounded {
		f.expected, f.weight = it.Most, max(it.Most, window/time.Duration(k.places(commandPlaces)))
	}
	if it.Script {
		f.weight, f.mayStall = k.weight(scriptPlaces), k.runs < provenRuns
	}
	first := it.Script && k.runs == 0
	switch {
	case l != nil && l.class == slow:
		f = forecast{class: slow, expected: l.took, explained: true, mayStall: f.mayStall || l.took > stallRisk(limit)/2}
		if !it.Script && now.Sub(l.ran) < slowRunTTL { // The scripts of a transaction keep to the limit between them.
			f.likely = min(l.took, it.Most)
		}
	case l != nil && l.class == quick && !it.Script && !l.outgrown(it) && it.Least < slowTime: // It was quick on these keys.
	case k.erratic(now):
		f.class, f.expected = slow, k.peak
	case first && h.newScripts.erratic(now):
		f.class, f.expected = slow, h.newScripts.peak
	case it.Uncapped, it.Least >= slowTime:
		f.class, f.expected, f.mayStall = slow, it.Least, it.Most > stallRisk(limit)
	case first, l != nil && l.class == unknown, it.mayBeBig > 0:
		f.class, f.weight = unknown, window
	}
	return f
}

// forecastBySize is forecast for a command that its node can predict.
func (h *history) forecastBySize(it *item, k *nameRecord, l *keyRecord, limit time.Duration, now time.Time) forecast {
	current := l != nil && now.Sub(l.predicted) < predictionTTL && !l.outgrown(it)
	wasSmall := l == nil || l.most < slowTime && l.class == quick
	switch {
	case it.prediction != nil:
		return l.forecast(it, it.prediction.Sure, it.prediction.Most, limit, now)
	case it.asked:
		return forecast{class: unknown, weight: window}
	case current && l.args == it.args:
		return l.forecast(it, l.atLeast, l.most, limit, now)
	case it.Uncapped: // An earlier prediction says nothing about other arguments.
	case current && (wasSmall || l.class == quick && l.most <= limit):
		// The other arguments cannot make it slow, or have not so far and cannot make it too slow.
		return l.forecast(it, 0, l.most, limit, now)
	case wasSmall && h.maySkipPrediction(it, k, now):
		return forecast{class: quick, expected: k.typical, weight: k.weight(commandPlaces), unpredicted: true}
	}
	return forecast{class: needsPrediction}
}

// maySkipPrediction reports whether a command may be assumed to be quick. In case that is wrong, only one such run
// at a time is allowed on the same keys.
func (h *history) maySkipPrediction(it *item, k *nameRecord, now time.Time) bool {
	_, underWay := h.unpredicted[it.id]
	small := it.mayBeBig == 0 || it.BySmallest && it.mayBeBig < len(it.Keys)
	return small && !underWay && k.quickRuns >= runsToSkipPrediction && !k.erratic(now) && h.sizes.listIsFresh(now)
}

func (l *keyRecord) outgrown(it *item) bool { return it.growth-l.growth >= manyElements }

// forecast combines a prediction with the runs so far. l may be nil.
func (l *keyRecord) forecast(it *item, sure, most, limit time.Duration, now time.Time) forecast {
	most = min(most, it.Most)
	f := forecast{class: quick, expected: sure, weight: max(most, window/commandPlaces), atLeast: sure, explained: true, mayStall: most > stallRisk(limit)}
	if it.Searches {
		f.likely = most
	} else if l != nil && l.class == slow && now.Sub(l.ran) < slowRunTTL {
		f.likely = min(l.took, most)
	}
	repeats := l != nil && l.ranArgs == it.args && now.Sub(l.ran) < slowRunTTL
	switch {
	case repeats && l.class == slow:
		f.class, f.expected, f.atLeast = slow, l.took, max(sure, min(l.took, l.before))
	case most < slowTime && (l == nil || l.class == quick): // It cannot be slow.
	case sure >= slowTime && (!repeats || l.class != quick || sure > 4*slowTime):
		f.class = slow
	case l != nil && l.class == quick:
		// Even if all of those under way take their longest, together they stay within the limit.
		f.expected, f.mayStall = min(l.took, slowTime/2), false
		f.weight = max(l.took, min(window, time.Duration(float64(window)*float64(most)/float64(limit))))
	case l != nil && l.class == slow:
		f.class, f.expected = slow, min(l.took, most)
	case f.mayStall:
		f.class = slow
	default:
		f.class, f.weight, f.explained = unknown, window, false
	}
	return f
}

// predicted records a node's prediction.
func (h *history) predicted(it *item, now time.Time) {
	l, p := h.keyRecordOf(it), it.prediction
	switch {
	case l.predicted.IsZero() && !l.ran.IsZero(): // There is no earlier prediction to compare with, so the runs stand.
	case p.Most < l.most/2 || p.Most > 2*l.most+slowTime || l.predicted.IsZero():
		// The keys are not what they were, so the runs so far say nothing.
		*l = keyRecord{class: unknown}
		if p.Most < slowTime {
			l.class = quick
		}
	}
	l.args, l.atLeast, l.most, l.predicted, l.growth = it.args, p.Sure, p.Most, now, it.growth
	if p.Most < slowTime {
		h.nameRecordOf(it).quickRuns++
	}
}

// ran records how long work took.
func (h *history) ran(it *item, took time.Duration, now time.Time) {
	k := h.nameRecordOf(it)
	first := it.Script && k.runs == 0
	l, _ := h.byKeys.Peek(it.id)
	k.runs++
	k.lastSlow = took >= slowTime
	if !k.lastSlow {
		k.quickRuns, k.typical = k.quickRuns+1, k.typical+(took-k.typical)/8
		if l == nil && it.class == quick {
			return
		}
	} else if !it.explained {
		k.addUnexplained(took, now)
		if first {
			h.newScripts.addUnexplained(took, now)
		}
	}

	l = h.keyRecordOf(it)
	l.before = l.took
	if l.ranArgs != it.args || l.ran.IsZero() {
		l.before = l.most // Until it has run twice, only a prediction can confirm that it takes too long.
	}
	l.took, l.ranArgs, l.ran = took, it.args, now
	if !it.Predictable {
		l.growth = it.growth
	}
	// Work that was slower or quicker than its class runs alone once more before it changes class.
	switch {
	case k.lastSlow && it.class == quick, !k.lastSlow && l.class == slow:
		l.class = unknown
	case k.lastSlow:
		l.class = slow
	default:
		l.class = quick
	}
}
