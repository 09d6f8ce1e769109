package tracking

// observation is the route.Observer of one of a client's calls.
type observation struct {
	table *Table
	keys  []observed
	Request
	weight int
	began  uint64 // by the table's clock
}

type observed struct {
	entry *entry
	// reader is nil for a key that the client writes, and that only others have read.
	reader *reader
	read   bool
}

// observeLocked keeps the first mention of each key.
func (t *Table) observeLocked(keys []observed, weight int, request Request) *observation {
	o, named := &observation{table: t, Request: request, weight: weight, began: t.tickLocked()}, make(map[*entry]bool)
	for _, key := range keys {
		if named[key.entry] {
			continue
		}
		named[key.entry], o.keys = true, append(o.keys, key)
		if key.reader != nil {
			key.reader.calls++
		}
	}
	return o
}

func (o *observation) Probe() []byte {
	names := make([]string, len(o.keys))
	for i, key := range o.keys {
		names[i] = key.entry.key
	}
	return digestCommand(names, o.weight)
}

func (o *observation) Observed(before, after []byte) {
	t, found, left := o.table, parseStates(before, len(o.keys)), parseStates(after, len(o.keys))
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, key := range o.keys {
		t.refreshLocked(key.entry)
		if left[i].known { // An application's other connections hear of its write as soon as this one.
			t.compareLocked(key.entry, left[i], o.began)
		}
		// A reader that has left was sent an invalidation, which follows this call's reply.
		if key.reader != nil && key.reader.client != nil {
			o.settleLocked(key, found[i], left[i])
		}
	}
}

// settleLocked acts on the states in which the client's call found and left a key.
func (o *observation) settleLocked(key observed, found, left state) {
	t, e, r := o.table, key.entry, key.reader
	itself := func(other *reader) bool { return other == r }
	r.calls--
	switch changed := !found.same(left); {
	case !found.known, r.saw.known && !r.saw.same(found), changed && !o.NoLoop:
		t.dropLocked(e, itself)
	case changed && !key.read && r.calls == 0: // As in Valkey, a NOLOOP client's own write ends the tracking.
		t.forgetLocked(e, itself)
	case !left.known:
		t.dropLocked(e, itself)
	default:
		r.saw, r.seen = left, t.tickLocked()
		e.arming = e.arming || o.Untracked
		if o.Untracked || e.hinted > o.began { // The hint may be of a write after this call, and its check passes this reader over.
			t.hintLocked(e)
		}
	}
}

// compareLocked invalidates a key for those who saw another state than a call did that began at
// some time. It passes over readers whose own calls may have run later, and compare for themselves.
func (t *Table) compareLocked(e *entry, now state, began uint64) {
	t.dropLocked(e, func(r *reader) bool { return r.calls == 0 && r.seen < began && !r.saw.same(now) })
}
