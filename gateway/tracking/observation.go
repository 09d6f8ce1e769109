package tracking

// observation receives the digests that are taken around one of a client's calls. It is a route.Observer.
type observation struct {
	table *Table
	keys  []observedKey
	Request
	weight int
	began  uint64 // began is the table's clock when the call was recorded.
}

// observedKey is one key of an observation. read is false if the call only writes it.
type observedKey struct {
	entry *entry
	// reader is nil for a key that the client writes, and that only others have read.
	reader *reader
	read   bool
}

// observeLocked returns the observation of a call. It keeps only the first mention of each key.
func (t *Table) observeLocked(keys []observedKey, weight int, request Request) *observation {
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
	t, beforeStates, afterStates := o.table, parseStates(before, len(o.keys)), parseStates(after, len(o.keys))
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, key := range o.keys {
		t.clearIfOutdatedLocked(key.entry)
		if afterStates[i].known { // The key's other readers hear of a write at once, without waiting for the node's hint.
			t.compareLocked(key.entry, afterStates[i], o.began)
		}
		// A reader that has been removed meanwhile was sent an invalidation, which follows this call's reply.
		if key.reader != nil && key.reader.client != nil {
			o.updateReaderLocked(key, beforeStates[i], afterStates[i])
		}
	}
}

// updateReaderLocked compares the key's states before and after the client's call with what the client saw earlier. It
// either invalidates the key for this client, or records the new state as what the client has cached.
func (o *observation) updateReaderLocked(key observedKey, before, after keyState) {
	t, e, r := o.table, key.entry, key.reader
	isThisReader := func(other *reader) bool { return other == r }
	r.calls--
	switch changed := !before.same(after); {
	case !before.known, r.saw.known && !r.saw.same(before), changed && !o.NoLoop:
		t.invalidateLocked(e, isThisReader)
	case changed && !key.read && r.calls == 0: // As in Valkey, a NOLOOP client's own write ends the tracking.
		t.removeReadersLocked(e, isThisReader)
	case !after.known:
		t.invalidateLocked(e, isThisReader)
	default:
		r.saw, r.answeredAt = after, t.tickLocked()
		e.needsTracking = e.needsTracking || o.Untracked
		// A hint since the call began may be for a later write, and its check skips this reader. So the key is checked
		// again.
		if o.Untracked || e.hintedAt > o.began {
			t.scheduleCheckLocked(e)
		}
	}
}

// compareLocked invalidates a key for the readers that saw a different state than now. now comes from a call that
// started at the clock value began. Readers whose own calls may have run after that one are skipped, since each of
// those calls makes its own comparison.
func (t *Table) compareLocked(e *entry, now keyState, began uint64) {
	t.invalidateLocked(e, func(r *reader) bool { return r.calls == 0 && r.answeredAt < began && !r.saw.same(now) })
}
