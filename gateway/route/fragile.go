package route

// fragileSet remembers the slots of the fragile calls under way, roughly: it
// may hold others, until it is next empty.
type fragileSet struct {
	count        int
	used, writes slotBits
}

type slotBits [4]uint64

func (b *slotBits) set(slot int)      { b[slot>>6&3] |= 1 << (slot & 63) }
func (b *slotBits) has(slot int) bool { return b[slot>>6&3]&(1<<(slot&63)) != 0 }

func (f *fragileSet) add(c *Call) {
	f.count++
	f.used.set(c.To.Slot)
	if c.Writes {
		f.writes.set(c.To.Slot)
	}
}

func (f *fragileSet) remove() {
	if f.count--; f.count == 0 {
		*f = fragileSet{}
	}
}

// blocks reports whether c must wait. Reads may pass reads.
func (f *fragileSet) blocks(c *Call) bool {
	return f.writes.has(c.To.Slot) || c.Writes && f.used.has(c.To.Slot)
}
