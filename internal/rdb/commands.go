package rdb

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"
)

// A command that Commands gives ends at the element that brings it to one of these.
const commandBytes, commandWords = 64 << 10, 512

// Commands gives emit, in order, short commands that build the value under a key that does not
// exist. Fields that expire by now are left out. A collection that is stored as one packed
// string, which a server does only with small ones, is given as one RESTORE.
func (v Value) Commands(key string, now int64, emit func(command ...string)) error {
	value := v.Payload[:len(v.Payload)-footerBytes]
	d := decoderOf(value[1:])
	var command []string
	var size int
	flush := func() {
		if command != nil && d.ok() {
			emit(command...)
		}
		command, size = nil, 0
	}
	add := func(name string, words ...[]byte) {
		if command == nil {
			command = []string{name, key}
		}
		for _, word := range words {
			command, size = append(command, string(word)), size+len(word)
		}
		if size >= commandBytes || len(command) >= commandWords {
			flush()
		}
	}
	push := func(elements ...[]byte) {
		for _, element := range elements {
			add("RPUSH", element)
		}
	}
	switch value[0] {
	case typeString:
		for piece := range slices.Chunk(d.string(), commandBytes) {
			add("APPEND", piece)
		}
	case typeList:
		d.repeat(func() { push(d.string()) })
	case typeQuicklist:
		d.repeat(func() {
			elements := ZiplistEntries(d.string())
			if elements == nil {
				d.damaged("a ziplist is malformed")
			}
			push(elements...)
		})
	case typeQuicklist2:
		d.repeat(func() {
			if d.length() == plainNode {
				push(d.string())
			} else {
				push(d.listpack(1)...)
			}
		})
	case typeSet:
		d.repeat(func() { add("SADD", d.string()) })
	case typeSorted:
		d.repeat(func() {
			member, score := d.string(), math.Float64frombits(binary.LittleEndian.Uint64(d.take(8)))
			add("ZADD", strconv.AppendFloat(nil, score, 'g', -1, 64), member)
		})
	case typeHash:
		d.repeat(func() { add("HSET", d.string(), d.string()) })
	case typeHashExpiring:
		d.repeat(func() {
			switch field, text, expires := d.string(), d.string(), d.millis(); {
			case expires == NoExpiry:
				add("HSET", field, text)
			case expires > now && d.ok():
				emit("HSETEX", key, "PXAT", strconv.FormatInt(expires, 10), "FIELDS", "1", string(field), string(text))
			}
		})
	case typeStream, typeStream2, typeStream3:
		return streamCommands(key, value, emit)
	default:
		emit("RESTORE", key, "0", string(v.Payload))
	}
	flush()
	return d.err
}
