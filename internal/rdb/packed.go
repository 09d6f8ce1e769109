package rdb

import (
	"encoding/binary"
	"math/bits"
	"strconv"
)

// Listpacks and ziplists are a header, then entries, then endMark.
const (
	listpackHeader, ziplistHeader = 6, 10
	endMark                       = 0xff
)

// packed reads entries from the front. After it has run out of bytes it is short.
type packed struct {
	rest  []byte
	short bool
}

func (p *packed) take(n int) []byte {
	if n > len(p.rest) {
		p.rest, p.short = nil, true
		return make([]byte, 8)[:min(n, 8)]
	}
	taken := p.rest[:n]
	p.rest = p.rest[n:]
	return taken
}

func (p *packed) byte() int { return int(p.take(1)[0]) }

// integer reads a signed number of so many bytes, the lowest first.
func (p *packed) integer(size int) []byte {
	var whole [8]byte
	copy(whole[8-size:], p.take(size))
	return decimal(int64(binary.LittleEndian.Uint64(whole[:])) >> (64 - 8*size))
}

func decimal(n int64) []byte { return strconv.AppendInt(nil, n, 10) }

// entries returns the text of each entry after a header, or nil if they are malformed.
func entries(list []byte, header int, next func(*packed) []byte) (all [][]byte) {
	p := packed{rest: list}
	for p.take(header); len(p.rest) > 0 && p.rest[0] != endMark; {
		all = append(all, next(&p))
	}
	if p.short || len(p.rest) != 1 {
		return nil
	}
	return all
}

// ListpackEntries returns the text of each entry of a listpack, or nil if it is malformed.
func ListpackEntries(list []byte) [][]byte {
	return entries(list, listpackHeader, func(p *packed) (text []byte) {
		before := len(p.rest)
		switch head := p.byte(); {
		case head < 0x80:
			text = decimal(int64(head))
		case head < 0xc0:
			text = p.take(head & 0x3f)
		case head < 0xe0:
			text = decimal(int64(int16(head<<11|p.byte()<<3) >> 3))
		case head < 0xf0:
			text = p.take(head&0x0f<<8 | p.byte())
		case head == 0xf0:
			text = p.take(int(binary.LittleEndian.Uint32(p.take(4))))
		case head <= 0xf4:
			text = p.integer([...]int{2, 3, 4, 8}[head-0xf1])
		default:
			p.short = true
		}
		// The entry's size follows it, seven bits to a byte.
		p.take((bits.Len(uint(before-len(p.rest))) + 6) / 7)
		return text
	})
}

// ZiplistEntries is ListpackEntries for the encoding that Redis had before 7.0.
func ZiplistEntries(list []byte) [][]byte {
	integerBytes := map[int]int{0xfe: 1, 0xc0: 2, 0xf0: 3, 0xd0: 4, 0xe0: 8}
	return entries(list, ziplistHeader, func(p *packed) []byte {
		if p.byte() == 0xfe { // The size of the entry before takes one byte, or five.
			p.take(4)
		}
		switch head := p.byte(); {
		case head < 0x40:
			return p.take(head)
		case head < 0x80:
			return p.take(head&0x3f<<8 | p.byte())
		case head < 0xc0:
			return p.take(int(binary.BigEndian.Uint32(p.take(4))))
		case integerBytes[head] > 0:
			return p.integer(integerBytes[head])
		case head > 0xf0 && head < 0xfe:
			return decimal(int64(head - 0xf1))
		}
		p.short = true
		return nil
	})
}
