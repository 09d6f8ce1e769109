package hitrate

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"time"

	"example.com/leasehold/gateway/ledger"
	"example.com/leasehold/gateway/periodic"
	"example.com/leasehold/internal/usage"
)

const (
	// References go to the ledger every sendEvery, or as soon as there are sendAt of them.
	sendEvery, sendAt = time.Second, 128
	// The gateway that merges holds references back for holdFor, so that other gateways' earlier ones can arrive.
	// It holds up to maxHeld.
	holdFor, maxHeld = sendEvery + 3*shortestRound, 640
	estimateEvery    = 2 * time.Second
	// inheritFor is how long a gateway that takes over merging may go on serving the former one's curve.
	inheritFor = 5 * time.Minute
)

// exchange is what one round leaves for the next.
type exchange struct {
	// began is the zero of this gateway's clock for references.
	began time.Time
	// hits and misses are the tenant's totals as of the last round. used is the last round that found a key used,
	// and sent the last call to the ledger.
	hits, misses int64
	used, sent   time.Time
	unsent       []reference
	// lowered is when this gateway last had to lower the threshold.
	lowered time.Time

	// model is nil unless this gateway merges. held are the references that it holds back, in order of time on the
	// ledger's clock.
	model     *model
	held      []reference
	estimated time.Time
	// changed is true if the model has had references since estimated.
	changed bool
}

// summary is what the gateway that merges tells the others. The ledger holds it as JSON.
type summary struct {
	Threshold Hash         `json:"threshold"`
	Curve     *usage.Curve `json:"curve"`
}

func (e *exchange) clock(now time.Time) int64 { return now.Sub(e.began).Milliseconds() }

// round looks up the keys of the recorded uses, and sends the references to the ledger when that is due. It
// returns the wait for the next round.
func (s *Sampler) round() time.Duration {
	recorded, threshold := s.take()
	defer func() { s.resume(threshold) }()
	now, memory := time.Now(), s.Memory()
	hits, misses := s.Reads()
	counts := reference{use: counted, at: s.clock(now), size: uint32(min(hits-s.hits, math.MaxUint32)), ttl: uint32(min(misses-s.misses, math.MaxUint32))}
	s.hits, s.misses = hits, misses
	read := counts.size > 0 || counts.ttl > 0
	if read || len(recorded.uses) > 0 || threshold == 0 {
		s.used = now
	}
	switch {
	case now.Sub(s.used) >= forgetAfter:
		threshold, s.unsent, s.model, s.held = 0, nil, nil, nil
		return periodic.Never
	case threshold == 0: // Sampling starts here, so the reads so far do not count.
		threshold = everyKey
		return forgetAfter
	case s.lookUp(recorded):
		if memory.Evicting {
			presumeEvicted(recorded.uses)
		}
		if recorded.lowered && len(recorded.uses) > 0 {
			s.unsent = append(s.unsent, reference{use: lowered, hash: threshold, at: recorded.uses[0].at})
			s.lowered = now
		}
		s.unsent = slices.Grow(s.unsent, len(recorded.uses)+1)
		for _, u := range recorded.uses {
			s.unsent = append(s.unsent, u.reference)
		}
		if read {
			s.unsent = append(s.unsent, counts)
		}
	}
	if len(s.unsent) >= sendAt || now.Sub(s.sent) >= sendEvery {
		threshold = s.send(memory, threshold)
	}
	if len(s.unsent) > 0 || len(s.held) > 0 || s.changed {
		wait, _ := s.Pace.next()
		return max(wait, sendEvery)
	}
	return forgetAfter
}

// send sends the unsent references to the ledger, and returns the threshold to go on with. If the ledger is away,
// the references are lost.
func (s *Sampler) send(memory Memory, threshold Hash) Hash {
	now := time.Now()
	visit := ledger.SampleVisit{Batch: encode(s.unsent, s.clock(now))}
	if s.model != nil {
		if s.changed && now.Sub(s.estimated) >= estimateEvery {
			s.estimate(now)
		}
		visit.Summary, _ = json.Marshal(summary{s.model.threshold, s.Curve()}) // It holds nothing that cannot be encoded.
	}
	s.unsent, s.sent = nil, now
	samples, answered := s.Ledger.Samples(s.Gateway, visit)
	if !answered {
		s.held, s.changed = nil, false
		return threshold
	}
	var told summary
	if json.Unmarshal(samples.Summary, &told) == nil && told.Threshold > 0 {
		s.curve.Store(told.Curve)
		threshold = s.adoptThreshold(threshold, told.Threshold, now)
	}
	if !samples.Merges {
		s.model, s.held, s.changed = nil, nil, false
		return threshold
	}
	if s.model == nil || s.model.quota != memory.Quota {
		s.model = newModel(memory.Quota, threshold, samples.Now-holdFor.Milliseconds())
	}
	s.model.held, s.model.limit = memory.Held, memory.Limit
	s.merge(samples)
	return s.adoptThreshold(threshold, s.model.threshold, now)
}

// adoptThreshold returns the model's threshold. If this gateway has lowered its own lately, the model may not know
// that yet, so the lower of the two is returned.
func (s *Sampler) adoptThreshold(own, models Hash, now time.Time) Hash {
	if now.Sub(s.lowered) < calmFor {
		return min(own, models)
	}
	return models
}

// merge gives the model the references that are old enough, in order of time.
func (s *Sampler) merge(samples ledger.Samples) {
	all := s.held
	for _, batch := range samples.Batches {
		all = decode(all, batch.References, batch.At)
	}
	slices.SortStableFunc(all, func(a, b reference) int { return cmp.Compare(a.at, b.at) })
	for len(all) > 0 && (len(all) > maxHeld || all[0].at <= samples.Now-holdFor.Milliseconds()) {
		s.model.apply(all[0])
		all, s.changed = all[1:], true
	}
	s.held = slices.Clone(all) // The copy lets go of the rest.
}

func (s *Sampler) estimate(now time.Time) {
	s.estimated, s.changed = now, false
	curve, last := s.model.curve(now), s.Curve()
	// After taking over from another gateway, this one keeps the former curve until its own model has enough
	// reads.
	if len(curve.Points) == 0 && last != nil && len(last.Points) > 0 && now.Sub(last.MeasuredAt) < inheritFor && last.Points[0].MemoryBytes == s.model.sizes[0] {
		return
	}
	s.curve.Store(curve)
	if curve.ReadsPerSecond > 0 {
		s.unreported.Store(curve)
	}
}
