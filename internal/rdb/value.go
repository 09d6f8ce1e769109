package rdb

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"example.com/leasehold/internal/units"
)

// Value is what a key holds.
type Value struct {
	// Payload is for Valkey's RESTORE. It is nil if Unsupported is set.
	Payload []byte
	// Unsupported says why there is no payload, as a clause about the key.
	Unsupported string
	// Bytes is the length of all its strings, once they are unpacked.
	Bytes int64
	// Elements is their number in a collection that is not packed, where each takes memory of its own.
	Elements int64
}

// IsString reports whether the value is a string.
func (v Value) IsString() bool { return v.Payload[0] == typeString }

// Sorted reports whether the value is a sorted set that is not packed.
func (v Value) Sorted() bool { return v.Payload[0] == typeSorted || v.Payload[0] == typeSortedText }

// TooLarge stands for a value that is over MaxValueBytes.
func TooLarge(bytes int64) Value {
	return Value{Unsupported: fmt.Sprintf("it is too large: it has %s, and the limit for one value is %s", units.Size(bytes), units.Size(MaxValueBytes))}
}

// errUnknownType is for a value whose end cannot be found.
var errUnknownType = errors.New("a type that Valkey 9.1 lacks")

// ParseDump reads what a Redis or a Valkey answered to DUMP. The result shares no memory with it.
func ParseDump(payload []byte) (Value, error) {
	end := len(payload) - footerBytes
	if end < 1 || Checksum(0, payload[:end+2]) != binary.LittleEndian.Uint64(payload[end+2:]) {
		return Value{}, errors.New("it is not in the format of Redis and Valkey")
	}
	d := decoderOf(payload[1:end])
	d.kept = make([]byte, 0, len(payload))
	value := d.value(payload[0], int(binary.LittleEndian.Uint16(payload[end:])))
	if errors.Is(d.err, errUnknownType) {
		return Value{Unsupported: d.err.Error()}, nil
	}
	return value, d.err
}

func decoderOf(value []byte) *decoder {
	return &decoder{in: bufio.NewReaderSize(bytes.NewReader(value), min(len(value), bufferBytes)+rawIDBytes)}
}

// value reads a value of a type, which a server of an RDB version wrote.
func (d *decoder) value(kind byte, version int) (v Value) {
	if kind == typeModule {
		return Value{Unsupported: "it has the type " + d.skipModuleData() + " of a module, and tenants have no modules"}
	}
	start, redis := d.offset, version < valkeyVersion
	d.keeping, d.kept, d.unpacked, d.longest = true, append(d.kept[:0], kind), 0, 0
	var released bool
	if redis && (kind == typeRedisStream4 || kind == typeRedisStream5) {
		v.Elements, released = d.skipStream(kind)
		kind, d.kept[0] = typeStream3, typeStream3
	} else {
		v.Elements = d.skipValue(kind, redis)
	}
	d.keeping, v.Bytes = false, d.unpacked
	switch size := max(d.offset-start+1, d.longest); {
	case !d.ok():
		return Value{}
	case size > MaxValueBytes:
		return TooLarge(size)
	case released:
		return Value{Unsupported: "it is a stream with entries that XNACK has left pending with no consumer, which Valkey cannot hold"}
	case redis && kind > typeStream3:
		hash := decoderOf(d.kept[1:])
		if v.Payload, v.Elements = hash.convertRedisHash(kind); !hash.ok() {
			d.damaged("a hash is malformed")
		}
	default:
		v.Payload, d.kept = seal(d.kept), nil
	}
	return v
}

// skipValue finds the end of a value, and returns its Elements.
func (d *decoder) skipValue(kind byte, redis bool) (elements int64) {
	switch {
	case redis && kind == typeRedisHashExpiring:
		d.millis()
		return d.repeat(func() { d.length(); d.skipString(); d.skipString() })
	case redis && kind == typeRedisListpackExpiring:
		d.millis()
		d.skipString()
		return 0
	case !redis && kind == typeHashExpiring:
		return d.repeat(func() { d.skipString(); d.skipString(); d.millis() })
	}
	switch kind {
	case typeString, typeHashZipmap, typeListZiplist, typeSetIntset, typeSortedZiplist, typeHashZiplist, typeHashListpack, typeSortedListpack, typeSetListpack:
		d.skipString()
	case typeList, typeSet, typeQuicklist:
		return d.repeat(d.skipString)
	case typeQuicklist2:
		return d.repeat(func() { d.length(); d.skipString() })
	case typeHash:
		return d.repeat(func() { d.skipString(); d.skipString() })
	case typeSorted:
		return d.repeat(func() { d.skipString(); d.take(8) })
	case typeSortedText:
		const firstSpecial = 253 // The lengths from here on stand for NaN and the infinities.
		return d.repeat(func() {
			d.skipString()
			if length := d.byte(); length < firstSpecial {
				d.take(int(length))
			}
		})
	case typeStream, typeStream2, typeStream3:
		elements, _ = d.skipStream(kind)
		return elements
	default:
		if d.ok() {
			d.err = fmt.Errorf("it has %w (number %d)", errUnknownType, kind)
		}
	}
	return 0
}

// convertRedisHash returns Valkey's payload for a hash of Redis 7.4 or later whose fields expire.
func (d *decoder) convertRedisHash(kind byte) (payload []byte, count int64) {
	var fields []byte
	add := func(name, value []byte, expires int64) {
		if expires == 0 {
			expires = NoExpiry
		}
		fields = binary.LittleEndian.AppendUint64(appendString(appendString(fields, name), value), uint64(expires))
		if count++; len(fields) > 4*MaxValueBytes {
			d.damaged("it unpacks to too much")
		}
	}
	earliest := d.millis()
	if kind == typeRedisHashExpiring {
		d.repeat(func() {
			expires := int64(d.length())
			if expires != 0 { // It counts from 1, at the earliest expiry.
				expires += earliest - 1
			}
			add(d.string(), d.string(), expires)
		})
	} else {
		for field := range slices.Chunk(d.listpack(3), 3) {
			add(field[0], field[1], d.number(field[2]))
		}
	}
	return seal(append(appendLength([]byte{typeHashExpiring}, uint64(count)), fields...)), count
}

// number reads an entry of a listpack that must be an integer.
func (d *decoder) number(entry []byte) int64 {
	n, err := strconv.ParseInt(string(entry), 10, 64)
	if err != nil {
		d.damaged("a listpack has text in place of a number")
	}
	return n
}

// skipModuleData passes over what a module saved, and returns the name of its type.
func (d *decoder) skipModuleData() string {
	// The id is nine characters of six bits each, and then a version of ten bits.
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	const end, signed, unsigned, float, double, text = 0, 1, 2, 3, 4, 5
	id, name := d.length(), make([]byte, 9)
	for i := range name {
		name[i] = alphabet[id>>(58-6*i)&63]
	}
	for {
		switch next := d.length(); next {
		case end:
			return string(name)
		case signed, unsigned:
			d.length()
		case float:
			d.take(4)
		case double:
			d.take(8)
		case text:
			d.skipString()
		default:
			d.damaged("a module's data has a part of kind %d", next)
		}
	}
}
