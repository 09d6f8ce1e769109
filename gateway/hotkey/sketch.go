package hotkey

const (
	rows = 64
	ways = 4
)

// weight is an amount of traffic. It fades with time.
type weight struct {
	ops, bytes, samples float64
	squares             float64 // of each sample's ops
}

// evenSamples is how many samples of equal weight would be as certain. That is far
// fewer just after the sampling has thinned out, when a few heavy ones dominate.
func (w *weight) evenSamples() float64 { return min(w.samples, w.ops*w.ops/w.squares) }

func (w *weight) add(more weight) {
	w.ops += more.ops
	w.bytes += more.bytes
	w.samples += more.samples
	w.squares += more.squares
}

func (w *weight) scale(by float64) {
	w.ops *= by
	w.bytes *= by
	w.samples *= by
	w.squares *= by * by
}

// sketch finds the keys that have the most votes, in fixed memory. A key that
// finds its row full votes against the weakest there, and takes its slot when
// that has no votes left. So a key with much more than a row's share of the
// votes stays, and what a slot has counted is never more than its key's due.
type sketch [rows][ways]slot

type slot struct {
	hash  uint64
	key   []byte
	votes float64
	weight
	// quiet counts the ticks since the key's last sample.
	quiet int
}

func (s *sketch) vote(hash uint64, key []byte, votes float64, w weight) {
	row := &s[hash%rows]
	weakest := &row[0]
	for i := range row {
		slot := &row[i]
		if slot.hash == hash {
			slot.votes, slot.quiet = slot.votes+votes, 0
			slot.add(w)
			return
		}
		if slot.votes < weakest.votes {
			weakest = slot
		}
	}
	if weakest.votes -= votes; weakest.votes <= 0 {
		*weakest = slot{hash: hash, key: append(weakest.key[:0], key...), votes: votes, weight: w}
	}
}

// live returns the slots whose keys have been seen lately.
func (s *sketch) live() (slots []*slot) {
	for r := range s {
		for i := range s[r] {
			if slot := &s[r][i]; slot.samples > 0 && slot.quiet < quietTicks {
				slots = append(slots, slot)
			}
		}
	}
	return slots
}

// hasEvidence reports whether any key has enough samples to be judged.
func (s *sketch) hasEvidence() bool {
	for r := range s {
		for i := range s[r] {
			if s[r][i].samples >= evidence {
				return true
			}
		}
	}
	return false
}

func (s *sketch) age(ticks int, faded float64) {
	for r := range s {
		for i := range s[r] {
			slot := &s[r][i]
			slot.votes *= faded
			slot.scale(faded)
			slot.quiet += ticks
		}
	}
}
