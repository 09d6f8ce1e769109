package dump

import (
	"bytes"
	"encoding/binary"

	"example.com/leasehold/internal/rdb"
)

const (
	// In a DUMP payload, compressedMark is followed by the compressed length, the
	// true length and an LZF stream, which unpacks to at most maxRatio times its size.
	compressedMark = 0xc3
	maxRatio       = 88
)

// HoldsString reports whether a payload is that of a string.
func HoldsString(payload []byte) bool { return len(payload) > 0 && payload[0] == 0 }

// UnpackedBytes returns the total length of the compressed strings in a DUMP payload, once they are unpacked. It
// looks for them at every byte, so that it need not know each type's layout.
func UnpackedBytes(payload []byte) (length int64) {
	// steps bounds the work. Only a payload that was crafted to be slow has many long streams that overlap.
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
		if unpacked := rdb.UnpackedLength(stream[:packed], &steps); uint64(unpacked) == claimed {
			length += unpacked
		}
		if most := maxRatio * int64(len(payload)); steps < 0 || length > most {
			return most
		}
	}
}

// readLength reads a length in RDB's encoding. If b does not start with one, rest is nil.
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
