package nodetime

import (
	"math"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// maxKinds and maxLikes are the most of each that are remembered.
	maxKinds, maxLikes = 1024, 1024

	// A kind of work may have one more run on a node at once for every runsPerPlace
	// that were quick, up to scriptPlaces or commandPlaces.
	runsPerPlace                = 8
	scriptPlaces, commandPlaces = 16, 64
	// trustedRuns are the quick runs after which a command goes unpredicted on keys
	// that are not known to be big.
	trustedRuns = 32

	// provenRuns are the runs after which a script is no longer blamed for a silent node.
	provenRuns = 8

	// predictionLife is how long a prediction holds for keys that nothing here has grown.
	predictionLife = time.Second
	// verdictLife is how long a command is refused for having taken too long.
	verdictLife = time.Minute

	// A kind is erratic for erraticLife after the slow time that nothing explained, fading
	// by a factor of e each second, was over erraticTime. A node's machine can pause in the
	// middle of anything, so a slow run counts only as far as another within peakLife confirms it.
	erraticTime = 100 * time.Millisecond
	erraticLife = 2 * time.Second
	peakLife    = 10 * time.Second
)

// history is what a tenant's work has taken. Account.mu guards it.
type history struct {
	// The caches are nil until they are needed.
	kinds *simplelru.LRU[string, *kind]
	likes *simplelru.LRU[uint64, *like]
	// newScripts stands for the first run of every script, since a script that is built
	// from its input never has a second.
	newScripts kind
	sizes      sizes
	// trusted has the likes of the runs under way that were not predicted.
	trusted map[uint64]struct{}
}

// kind is the record of a command or a script, on whatever keys.
type kind struct {
	// quickRuns counts those since it was last erratic.
	runs, quickRuns int
	// typical follows the quick runs.
	typical  time.Duration
	lastSlow bool
	// peak is the longest recent run that nothing explained, and unexplained the sum
	// of such runs as of the last, which was at lastUnexplained.
	peak, unexplained time.Duration
	lastUnexplained   time.Time
	erraticUntil      time.Time
}

// like is the record of a command or a script on particular keys. There is one only
// if it has been predicted, or has been slow.
type like struct {
	// The last prediction was for args.
	args       uint64
	sure, most time.Duration
	predicted  time.Time
	// took is the last run, which had ranArgs, and before the one before it. class is
	// what follows from them.
	took, before time.Duration
	ranArgs      uint64
	ran          time.Time
	class        class
	// growth is that of its keys when it was last predicted or, if it cannot be, last run.
	growth uint32
}

func (h *history) prepare() {
	if h.kinds == nil { // The constructor fails only for a size below 1.
		h.kinds, _ = simplelru.NewLRU[string, *kind](maxKinds, nil)
		h.likes, _ = simplelru.NewLRU[uint64, *like](maxLikes, nil)
		h.trusted = make(map[uint64]struct{})
	}
}

func (h *history) kindOf(it *item) *kind {
	k, found := h.kinds.Get(it.Name)
	if !found {
		k = new(kind)
		h.kinds.Add(it.Name, k)
	}
	return k
}

func (h *history) likeOf(it *item) *like {
	l, found := h.likes.Get(it.like)
	if !found {
		l = &like{class: unknown}
		h.likes.Add(it.like, l)
	}
	return l
}

func (k *kind) erratic(now time.Time) bool { return now.Before(k.erraticUntil) }

func (k *kind) addUnexplained(took time.Duration, now time.Time) {
	if now.Sub(k.lastUnexplained) > peakLife {
		k.peak = 0
	}
	faded := time.Duration(float64(k.unexplained) * math.Exp(-now.Sub(k.lastUnexplained).Seconds()))
	k.unexplained, k.lastUnexplained = faded+min(took, k.peak), now
	if k.peak = max(took, k.peak/2); k.unexplained > erraticTime {
		k.quickRuns, k.erraticUntil = 0, now.Add(erraticLife)
	}
}

// places returns how many runs may be on a node at once.
func (k *kind) places(most int) int { return min(1+k.quickRuns/runsPerPlace, most) }

// weight returns the part of the window for a run of which nothing more is known.
func (k *kind) weight(places int) time.Duration {
	return max(k.typical, window/time.Duration(k.places(places)))
}

// risky returns the time from which work could silence its node, if it was underestimated.
func risky(limit time.Duration) time.Duration { return min(limit, 500*time.Millisecond) }

// forecast says what to expect of work, given the policy max_command_ms.
func (h *history) forecast(it *item, limit time.Duration, now time.Time) forecast {
	h.prepare()
	k := h.kindOf(it)
	l, _ := h.likes.Get(it.like)
	bounded := it.Most < slowTime
	if !bounded && !it.Script {
		it.mayBeBig, it.growth = h.sizes.look(it.Keys, now)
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
		f.weight, f.suspect = k.weight(scriptPlaces), k.runs < provenRuns
	}
	first := it.Script && k.runs == 0
	switch {
	case l != nil && l.class == slow:
		f = forecast{class: slow, expected: l.took, explained: true, suspect: f.suspect || l.took > risky(limit)/2}
		if !it.Script && now.Sub(l.ran) < verdictLife { // The scripts of a transaction keep to the limit between them.
			f.likely = min(l.took, it.Most)
		}
	case l != nil && l.class == quick && !it.Script && !l.outgrown(it) && it.Least < slowTime:
	case k.erratic(now):
		f.class, f.expected = slow, k.peak
	case first && h.newScripts.erratic(now):
		f.class, f.expected = slow, h.newScripts.peak
	case it.Uncapped, it.Least >= slowTime:
		f.class, f.expected, f.suspect = slow, it.Least, it.Most > risky(limit)
	case first, l != nil && l.class == unknown, it.mayBeBig > 0:
		f.class, f.weight = unknown, window
	}
	return f
}

// forecastBySize is forecast for a command that its node can predict.
func (h *history) forecastBySize(it *item, k *kind, l *like, limit time.Duration, now time.Time) forecast {
	current := l != nil && now.Sub(l.predicted) < predictionLife && !l.outgrown(it)
	wasSmall := l == nil || l.most < slowTime && l.class == quick
	switch {
	case it.prediction != nil:
		return l.forecast(it, it.prediction.Sure, it.prediction.Most, limit, now)
	case it.asked:
		return forecast{class: unknown, weight: window}
	case current && l.args == it.args:
		return l.forecast(it, l.sure, l.most, limit, now)
	case it.Uncapped:
	case current && (wasSmall || l.class == quick && l.most <= limit):
		// The other arguments cannot make it slow, or have not so far and cannot make it too slow.
		return l.forecast(it, 0, l.most, limit, now)
	case wasSmall && h.trusts(it, k, now):
		return forecast{class: quick, expected: k.typical, weight: k.weight(commandPlaces), trusted: true}
	}
	return forecast{class: unsized}
}

// trusts reports whether a command may go unpredicted. In case that is wrong, only one at a time does on the same keys.
func (h *history) trusts(it *item, k *kind, now time.Time) bool {
	_, underWay := h.trusted[it.like]
	small := it.mayBeBig == 0 || it.BySmallest && it.mayBeBig < len(it.Keys)
	return small && !underWay && k.quickRuns >= trustedRuns && !k.erratic(now) && h.sizes.listed(now)
}

func (l *like) outgrown(it *item) bool { return it.growth-l.growth >= manyElements }

// forecast combines a prediction with the runs so far. l may be nil.
func (l *like) forecast(it *item, sure, most, limit time.Duration, now time.Time) forecast {
	most = min(most, it.Most)
	f := forecast{class: quick, expected: sure, weight: max(most, window/commandPlaces), sure: sure, explained: true, suspect: most > risky(limit)}
	if it.Searches {
		f.likely = most
	} else if l != nil && l.class == slow && now.Sub(l.ran) < verdictLife {
		f.likely = min(l.took, most)
	}
	repeats := l != nil && l.ranArgs == it.args && now.Sub(l.ran) < verdictLife
	switch {
	case repeats && l.class == slow:
		f.class, f.expected, f.sure = slow, l.took, max(sure, min(l.took, l.before))
	case most < slowTime && (l == nil || l.class == quick):
	case sure >= slowTime && (!repeats || l.class != quick || sure > 4*slowTime):
		f.class = slow
	case l != nil && l.class == quick:
		// Even if all of those under way take their longest, together they stay within the limit.
		f.expected, f.suspect = min(l.took, slowTime/2), false
		f.weight = max(l.took, min(window, time.Duration(float64(window)*float64(most)/float64(limit))))
	case l != nil && l.class == slow:
		f.class, f.expected = slow, min(l.took, most)
	case f.suspect:
		f.class = slow
	default:
		f.class, f.weight, f.explained = unknown, window, false
	}
	return f
}

// predicted records a node's prediction.
func (h *history) predicted(it *item, now time.Time) {
	l, p := h.likeOf(it), it.prediction
	switch {
	case l.predicted.IsZero() && !l.ran.IsZero():
	case p.Most < l.most/2 || p.Most > 2*l.most+slowTime || l.predicted.IsZero():
		// The keys are not what they were, so the runs so far say nothing.
		if *l = (like{class: unknown}); p.Most < slowTime {
			l.class = quick
		}
	}
	l.args, l.sure, l.most, l.predicted, l.growth = it.args, p.Sure, p.Most, now, it.growth
	if p.Most < slowTime {
		h.kindOf(it).quickRuns++
	}
}

// ran records how long work took.
func (h *history) ran(it *item, took time.Duration, now time.Time) {
	k := h.kindOf(it)
	first := it.Script && k.runs == 0
	l, _ := h.likes.Peek(it.like)
	k.runs++
	if k.lastSlow = took >= slowTime; !k.lastSlow {
		k.quickRuns, k.typical = k.quickRuns+1, k.typical+(took-k.typical)/8
		if l == nil && it.class == quick {
			return
		}
	} else if !it.explained {
		if k.addUnexplained(took, now); first {
			h.newScripts.addUnexplained(took, now)
		}
	}

	l = h.likeOf(it)
	if l.before = l.took; l.ranArgs != it.args || l.ran.IsZero() {
		l.before = l.most // Until it has run twice, only a prediction can confirm that it takes too long.
	}
	if l.took, l.ranArgs, l.ran = took, it.args, now; !it.Predictable {
		l.growth = it.growth
	}
	// Work that surprises, either way, runs alone once more before it changes class.
	switch {
	case k.lastSlow && it.class == quick, !k.lastSlow && l.class == slow:
		l.class = unknown
	case k.lastSlow:
		l.class = slow
	default:
		l.class = quick
	}
}
