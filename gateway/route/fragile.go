package route

// fragileSet holds the slots of the Fragile calls under way. It can have false positives, since slots share bits and
// are cleared only when no such call is left.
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
	f.count--
	if f.count == 0 {
		*f = fragileSet{}
	}
}

// blocks reports whether c must wait. Reads may pass reads.
func (f *fragileSet) blocks(c *Call) bool {
	return f.writes.has(c.To.Slot) || c.Writes && f.used.has(c.To.Slot)
}
