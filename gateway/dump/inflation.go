package dump

import (
	"bytes"
	"encoding/binary"
)

const (
	// In a DUMP payload, compressedMark is followed by the compressed length, the
	// true length and an LZF stream, which unpacks to at most maxRatio times its size.
	compressedMark = 0xc3
	maxRatio       = 88
)

// HoldsString reports whether a payload is that of a string.
func HoldsString(payload []byte) bool { return len(payload) > 0 && payload[0] == 0 }

// Inflation returns the true length of the compressed strings in a DUMP payload.
// It looks for them at every byte, so that it need not know each type's layout.
func Inflation(payload []byte) (length int64) {
	// Only a payload that is made for it has many long streams that overlap.
	steps := 4 * len(payload)
	for rest := payload; ; {
		at := bytes.IndexByte(rest, compressedMark)
		if at < 0 {
			return length
		}
		rest = rest[at+1:]
		packed, stream := readLength(rest)
		claimed, stream := readLength(stream)
		if packed > uint64(len(stream)) {
			continue
		}
		if unpacked := unpackedLength(stream[:packed], &steps); uint64(unpacked) == claimed {
			length += unpacked
		}
		if most := maxRatio * int64(len(payload)); steps < 0 || length > most {
			return most
		}
	}
}

// readLength reads a length. Where there is none, nothing follows it.
func readLength(b []byte) (length uint64, rest []byte) {
	switch {
	case len(b) >= 1 && b[0] < 0x40:
		return uint64(b[0]), b[1:]
	case len(b) >= 2 && b[0] < 0x80:
		return uint64(binary.BigEndian.Uint16(b) & 0x3fff), b[2:]
	case len(b) >= 5 && b[0] == 0x80:
		return uint64(binary.BigEndian.Uint32(b[1:])), b[5:]
	case len(b) >= 9 && b[0] == 0x81:
		return binary.BigEndian.Uint64(b[1:]), b[9:]
	}
	return 0, nil
}

// unpackedLength returns what an LZF stream unpacks to, and 0 for anything else.
func unpackedLength(stream []byte, steps *int) (length int64) {
	for ; len(stream) > 0; *steps-- {
		run, size := int(stream[0]>>5), 2
		switch run {
		case 0: // so many bytes as they are
			size += int(stream[0])
		case 7: // a long repeat
			size++
		}
		switch {
		case size > len(stream):
			return 0
		case run == 0:
			length += int64(size - 1)
		case int64(stream[0]&0x1f)<<8|int64(stream[size-1]) >= length: // it repeats what is not there
			return 0
		case run == 7:
			length += int64(stream[1]) + 9
		default:
			length += int64(run) + 2
		}
		stream = stream[size:]
	}
	return length
}
