// Package rdb reads and writes the RDB files of Valkey and Redis, and the payloads of
// DUMP and RESTORE. A payload is one value of such a file, with a version and a checksum.
// Memory follows the largest value and not the file, and no input can make the package panic.
package rdb

import (
	"encoding/binary"
	"hash/crc64"
	"sync"
)

// MaxValueBytes bounds a value as it is stored, and any one string in it once that is unpacked.
// It is the longest reply that a gateway gives by default.
const MaxValueBytes = 64 << 20

// The types of value that Valkey 9.1 has. Redis has the same up to typeStream3.
const (
	typeString = iota
	typeList
	typeSet
	typeSortedText
	typeHash
	typeSorted
	_
	typeModule
	_
	typeHashZipmap
	typeListZiplist
	typeSetIntset
	typeSortedZiplist
	typeHashZiplist
	typeQuicklist
	typeStream
	typeHashListpack
	typeSortedListpack
	typeQuicklist2
	typeStream2
	typeSetListpack
	typeStream3
	typeHashExpiring
)

// Redis has these types for hashes whose fields expire, from 7.4 on, and for all streams, from 8.6 and 8.8 on.
const (
	typeRedisHashExpiring = iota + 24
	typeRedisListpackExpiring
	typeRedisStream4
	typeRedisStream5
)

// These mark what a file has between its values.
const (
	opSlotImport = iota + 243
	opSlotInfo
	opFunction
	_
	opModuleData
	opIdle
	opFrequency
	opProperty
	opResize
	opExpiryMillis
	opExpirySeconds
	opSelect
	opEnd
)

const (
	// lastSharedVersion is that of Redis 7.2 and Valkey 8. After it the two number their types differently.
	lastSharedVersion = 11
	// valkeyVersion is that of Valkey 9.0 and 9.1. Lower ones are Redis's.
	valkeyVersion = 80
	// footerBytes are a payload's version and checksum.
	footerBytes = 10
)

// The first byte of a length says how long it is, or that a string has a special form.
const (
	length14, length32, length64 = 0x40, 0x80, 0x81
	stringInt8, stringInt32      = 0xc0, 0xc2
	stringLZF                    = 0xc3
)

// plainNode marks a node of a quicklist that is one element, and not a listpack.
const plainNode = 1

var jones = sync.OnceValue(func() *crc64.Table { return crc64.MakeTable(0x95ac9329ac4bc9b5) })

// Checksum extends Valkey's checksum, which starts at 0, by some bytes.
func Checksum(sum uint64, bytes []byte) uint64 {
	// Package crc64 inverts its state before and after, and Valkey does not.
	return ^crc64.Update(^sum, jones(), bytes)
}

// seal makes a payload of a type and its value. It gives the lowest version that has
// the type, so that an adopted Redis takes whatever it knows.
func seal(value []byte) []byte {
	version := uint16(valkeyVersion)
	switch kind := value[0]; {
	case kind <= typeStream:
		version = 9
	case kind <= typeStream2:
		version = 10
	case kind <= typeStream3:
		version = lastSharedVersion
	}
	value = binary.LittleEndian.AppendUint16(value, version)
	return binary.LittleEndian.AppendUint64(value, Checksum(0, value))
}

func appendLength(to []byte, n uint64) []byte {
	switch {
	case n < 1<<6:
		return append(to, byte(n))
	case n < 1<<14:
		return append(to, length14|byte(n>>8), byte(n))
	case n < 1<<32:
		return binary.BigEndian.AppendUint32(append(to, length32), uint32(n))
	}
	return binary.BigEndian.AppendUint64(append(to, length64), n)
}

func appendString[T string | []byte](to []byte, text T) []byte {
	return append(appendLength(to, uint64(len(text))), text...)
}
