package rdb

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
)

// rawIDBytes is the length of a stream entry's id, where it is stored as two plain numbers.
const rawIDBytes = 16

// streamCounters reads what follows a stream's entries, and returns it as the arguments of XSETID.
func (d *decoder) streamCounters(kind byte) []string {
	id := func() string { return fmt.Sprintf("%d-%d", d.length(), d.length()) }
	d.length() // the number of entries
	last := id()
	if kind == typeStream {
		return []string{last}
	}
	id() // the first entry's
	deleted := id()
	return []string{last, "ENTRIESADDED", strconv.FormatUint(d.length(), 10), "MAXDELETEDID", deleted}
}

// skipStream returns the number of a stream's blocks, consumers and pending entries, which count twice.
// It keeps only what Valkey has too. released says that there are pending entries with no consumer.
func (d *decoder) skipStream(kind byte) (records int64, released bool) {
	drop := func(read func()) {
		d.keeping = false
		read()
		d.keeping = true
	}
	records = d.repeat(func() { d.skipString(); d.skipString() })
	d.streamCounters(kind)
	d.repeat(func() {
		d.skipString()
		if d.skipLengths(2); kind != typeStream { // the last id that was delivered
			d.length() // the entries that were read
		}
		records += d.repeat(func() { d.take(rawIDBytes); d.millis(); d.length() })
		d.repeat(func() {
			d.skipString()
			if d.millis(); kind >= typeStream3 { // when it was last seen
				d.millis() // when it last got an entry
			}
			records += 1 + d.repeat(func() { d.take(rawIDBytes) })
		})
		if kind == typeRedisStream5 {
			drop(func() { released = d.repeat(func() { d.take(rawIDBytes) }) > 0 || released })
		}
	})
	if kind >= typeRedisStream4 {
		// These are the settings of XADD's option IDMP, each producer's recent entries, and two counters.
		drop(func() {
			d.skipLengths(2)
			d.repeat(func() { d.skipString(); d.repeat(func() { d.skipString(); d.skipLengths(2) }) })
			d.skipLengths(2)
		})
	}
	return records, released
}

// streamCommands is Commands for a stream. No command can set all that a group knows, so the
// first restores the groups, in a stream with no entries.
func streamCommands(key string, value []byte, emit func(...string)) error {
	kind, d := value[0], decoderOf(value[1:])
	d.repeat(func() { d.skipString(); d.skipString() })
	counters := d.streamCounters(kind)
	// The zeros are the number of blocks and the counters.
	empty := []byte{kind, 0, 0, 0, 0}
	if kind != typeStream {
		empty = append(empty, 0, 0, 0, 0, 0)
	}
	emit("RESTORE", key, "0", string(seal(append(empty, value[1+d.offset:]...))))

	d = decoderOf(value[1:])
	d.repeat(func() {
		d.streamBlock(func(id string, words []string) { emit(slices.Concat([]string{"XADD", key, id}, words)...) })
	})
	emit(append([]string{"XSETID", key}, counters...)...)
	return d.err
}

// streamBlock reads a block of entries, and gives each one's id, fields and values to visit.
func (d *decoder) streamBlock(visit func(id string, words []string)) {
	const deleted, sameFields = 1, 2
	base, rest := d.string(), d.listpack(1)
	next := func() []byte {
		if len(rest) == 0 || len(base) != rawIDBytes {
			d.damaged("a block of a stream is malformed")
			return nil
		}
		entry := rest[0]
		rest = rest[1:]
		return entry
	}
	texts := func(count int64) (all []string) {
		for ; count > 0 && d.ok(); count-- {
			all = append(all, string(next()))
		}
		return all
	}
	// A block starts with its numbers of live and of deleted entries, its usual fields, and a zero.
	texts(2)
	fields := texts(d.number(next()))
	texts(1)
	for len(rest) > 0 && d.ok() {
		flags, millis, sequence := d.number(next()), d.number(next()), d.number(next())
		var words []string
		if flags&sameFields == 0 {
			words = texts(2 * d.number(next()))
		} else {
			for _, field := range fields {
				words = append(words, field, string(next()))
			}
		}
		next() // the entry's length, for reading backwards
		if flags&deleted == 0 && d.ok() {
			visit(fmt.Sprintf("%d-%d", binary.BigEndian.Uint64(base)+uint64(millis), binary.BigEndian.Uint64(base[8:])+uint64(sequence)), words)
		}
	}
}
