package rdb

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// bufferBytes is the most that a decoder takes at once.
const bufferBytes = 32 << 10

// decoder reads the numbers and strings of which files and payloads are made. After its first
// error it gives zeros, so that callers check once, and every loop must end when ok is false.
type decoder struct {
	in     *bufio.Reader
	offset int64
	sum    uint64
	err    error

	// While keeping is set, what is read is added to kept, up to MaxValueBytes.
	keeping bool
	kept    []byte
	// unpacked adds up the true lengths of the strings that were skipped, and longest is the greatest of them.
	unpacked, longest int64
}

func (d *decoder) ok() bool { return d.err == nil }

func (d *decoder) damaged(format string, args ...any) {
	if d.ok() {
		d.err = fmt.Errorf("it is damaged before byte %d: %s", d.offset, fmt.Sprintf(format, args...))
	}
}

// take returns the next n bytes, which are valid until the next read.
func (d *decoder) take(n int) []byte {
	if d.ok() {
		next, err := d.in.Peek(n)
		d.offset += int64(len(next))
		if d.err = err; errors.Is(err, io.EOF) {
			d.err = fmt.Errorf("it is truncated: it ends after %d bytes, where more must follow", d.offset)
		}
		if d.ok() {
			d.sum = Checksum(d.sum, next)
			if d.keeping && len(d.kept) <= MaxValueBytes {
				d.kept = append(d.kept, next...)
			}
			_, _ = d.in.Discard(n) // They are in the buffer.
			return next
		}
	}
	return make([]byte, n)
}

func (d *decoder) byte() byte { return d.take(1)[0] }

// millis reads a time in milliseconds.
func (d *decoder) millis() int64 { return int64(binary.LittleEndian.Uint64(d.take(8))) }

func (d *decoder) length() uint64 { return d.lengthFrom(d.byte()) }

func (d *decoder) lengthFrom(head byte) uint64 {
	switch {
	case head < length14:
		return uint64(head)
	case head < length32:
		return uint64(head-length14)<<8 | uint64(d.byte())
	case head == length32:
		return uint64(binary.BigEndian.Uint32(d.take(4)))
	case head == length64:
		return binary.BigEndian.Uint64(d.take(8))
	}
	d.damaged("%#x starts no length", head)
	return 0
}

func (d *decoder) skipLengths(n int) {
	for range n {
		d.length()
	}
}

// repeat reads a count, and calls read so many times. read must take at least a byte.
func (d *decoder) repeat(read func()) (count int64) {
	for left := d.length(); left > 0 && d.ok(); left-- {
		read()
		count++
	}
	return count
}

// stringHeader is what comes before a string's bytes.
type stringHeader struct {
	// stored is the number of those bytes, and length what they unpack to.
	stored, length      int64
	integer, compressed bool
}

func (d *decoder) stringHeader() stringHeader {
	// maxLength is far above what a server holds, and keeps sums from overflowing.
	const maxLength = 1 << 36
	var stored, length uint64
	head := d.byte()
	switch {
	case head >= stringInt8 && head <= stringInt32:
		return stringHeader{stored: 1 << (head - stringInt8), length: 1 << (head - stringInt8), integer: true}
	case head == stringLZF:
		stored, length = d.length(), d.length()
	default:
		stored = d.lengthFrom(head)
		length = stored
	}
	if max(stored, length) > maxLength {
		d.damaged("a string claims to have %d bytes", max(stored, length))
		return stringHeader{}
	}
	return stringHeader{stored: int64(stored), length: int64(length), compressed: head == stringLZF}
}

func (d *decoder) skipString() {
	header := d.stringHeader()
	d.unpacked, d.longest = d.unpacked+header.length, max(d.longest, header.length)
	for left := header.stored; left > 0 && d.ok(); left -= bufferBytes {
		d.take(int(min(left, bufferBytes)))
	}
}

// string returns a string, which the caller owns. Its memory grows as the bytes
// arrive, since a damaged length can claim any number.
func (d *decoder) string() (text []byte) {
	header := d.stringHeader()
	if header.integer {
		number := packed{rest: d.take(int(header.stored))}
		return number.integer(int(header.stored))
	}
	if max(header.stored, header.length) > MaxValueBytes {
		d.damaged("a name or an element claims to have %d bytes", header.length)
	}
	for left := header.stored; left > 0 && d.ok(); left -= bufferBytes {
		text = append(text, d.take(int(min(left, bufferBytes)))...)
	}
	if header.compressed && d.ok() {
		if text = Unpack(text, int(header.length)); text == nil {
			d.damaged("a compressed string does not unpack")
		}
	}
	return text
}

// listpack returns the entries of a string that holds one, which come in groups of a size.
func (d *decoder) listpack(group int) [][]byte {
	entries := ListpackEntries(d.string())
	if entries == nil || len(entries)%group != 0 {
		d.damaged("a listpack is malformed")
		return nil
	}
	return entries
}
