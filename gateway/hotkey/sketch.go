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

// effectiveSamples returns how many samples of equal weight would be as certain as these. That is far fewer than
// samples just after sampling has thinned out, when a few heavy samples dominate.
func (w *weight) effectiveSamples() float64 { return min(w.samples, w.ops*w.ops/w.squares) }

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

// sketch finds the keys that have the most votes, in fixed memory. A key that finds its row full takes its votes
// off the weakest key there, and gets that key's slot when no votes are left. So a key with much more than a row's
// share of the votes stays, and a slot never counts more than its key really had.
type sketch struct {
	// Most votes are for keys that are never seen again, and touch only their row.
	rows  [rows]row
	slots [rows][ways]slot
}

// row fills one line of the processor's cache.
type row [ways]struct {
	hash  uint64
	votes float64
}

// slot is filled in at a key's second sample.
type slot struct {
	// hash differs from the hash in the row if another key has since taken the place.
	hash     uint64
	key      []byte
	database int
	weight
	// quiet counts the ticks since the key's last sample.
	quiet int
}

func (s *sketch) vote(hash uint64, sample *Sample, votes float64, w weight) {
	row := &s.rows[hash%rows]
	weakest := &row[0]
	for i := range row {
		if row[i].hash == hash {
			slot := &s.slots[hash%rows][i]
			if slot.hash != hash {
				slot.begin(hash, sample, w, row[i].votes/votes)
			}
			row[i].votes, slot.quiet = row[i].votes+votes, 0
			slot.add(w)
			return
		}
		if row[i].votes < weakest.votes {
			weakest = &row[i]
		}
	}
	weakest.votes -= votes
	if weakest.votes <= 0 {
		weakest.hash, weakest.votes = hash, votes
	}
}

// begin fills in a slot at its key's second sample. The first was not kept, so it is estimated as a copy of
// the second, scaled down where other keys have since taken some of its votes.
func (s *slot) begin(hash uint64, sample *Sample, second weight, votesLeft float64) {
	*s = slot{hash: hash, key: append(s.key[:0], sample.Key...), database: sample.Database, weight: second}
	s.scale(min(votesLeft, 1))
}

// live returns the slots whose keys have been seen lately.
func (s *sketch) live() (slots []*slot) {
	for r := range s.slots {
		for i := range s.slots[r] {
			if slot := &s.slots[r][i]; slot.samples > 0 && slot.hash == s.rows[r][i].hash && slot.quiet < quietTicks {
				slots = append(slots, slot)
			}
		}
	}
	return slots
}

// hasEnoughSamples reports whether any key has enough samples to be ranked.
func (s *sketch) hasEnoughSamples() bool {
	for r := range s.slots {
		for i := range s.slots[r] {
			if s.slots[r][i].samples >= minSamples {
				return true
			}
		}
	}
	return false
}

func (s *sketch) age(ticks int, faded float64) {
	for r := range s.slots {
		for i := range s.slots[r] {
			slot := &s.slots[r][i]
			s.rows[r][i].votes *= faded
			slot.scale(faded)
			slot.quiet += ticks
		}
	}
}
