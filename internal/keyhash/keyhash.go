// Package keyhash says where a key lives. Its results are part of the stored
// format: changing one strands every key written before the change.
package keyhash

import (
	"bytes"
	"strconv"
	"sync"

	"github.com/cespare/xxhash/v2"
)

const (
	// Partitions is the number of entries in a tenant's partition table.
	Partitions = 4096
	// Slots is the number of hash slots in a Valkey cluster.
	Slots = 16384
)

// Tag returns the part of key that is hashed: the text between its first '{'
// and the next '}', or the whole key where that is missing or empty. The
// result aliases key.
func Tag(key []byte) []byte {
	if open := bytes.IndexByte(key, '{'); open >= 0 {
		if size := bytes.IndexByte(key[open+1:], '}'); size > 0 {
			return key[open+1 : open+1+size]
		}
	}
	return key
}

// Partition returns the partition of a tag, which picks its cluster. It is
// independent of Slot, so that any share of the partitions fills all of a
// cluster's slots.
func Partition(tag []byte) int {
	return int(xxhash.Sum64(tag) % Partitions)
}

// Slot returns the Valkey hash slot of a tag, which picks its node.
func Slot(tag []byte) int {
	var crc uint16
	// Four bytes at a time need four lookups that do not wait for each other.
	for ; len(tag) >= 4; tag = tag[4:] {
		crc = crcTables[3][byte(crc>>8)^tag[0]] ^ crcTables[2][byte(crc)^tag[1]] ^ crcTables[1][tag[2]] ^ crcTables[0][tag[3]]
	}
	for _, b := range tag {
		crc = crc<<8 ^ crcTables[0][byte(crc>>8)^b]
	}
	return int(crc % Slots)
}

// crcTables holds, at [n][b], CRC-16/XMODEM of the byte b followed by n zero bytes.
var crcTables = func() (tables [4][256]uint16) {
	const polynomial = 0x1021
	for b := range 256 {
		crc := uint16(b) << 8
		for n := range tables {
			for range 8 {
				crc = crc<<1 ^ crc>>15*polynomial
			}
			tables[n][b] = crc
		}
	}
	return tables
}()

// NumberInSlot returns a number whose digits, as a hash tag, have a slot.
func NumberInSlot(slot int) int { return int(numbersBySlot()[slot]) }

var numbersBySlot = sync.OnceValue(func() *[Slots]int32 {
	var numbers [Slots]int32
	var digits []byte
	for number, left := int32(1), Slots; left > 0; number++ {
		digits = strconv.AppendInt(digits[:0], int64(number), 10)
		if slot := Slot(digits); numbers[slot] == 0 {
			numbers[slot], left = number, left-1
		}
	}
	return &numbers
})
