package mover

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// digest is a hash of a key's content. It does not depend on the key's encoding, on how the content is cut
// into chunks, or on the order of a set or a hash. Dumps cannot be compared instead, because equal sets and
// hashes can have different dumps.
type digest struct {
	kind string
	// shift is added to each hash field's expiry. A field that then expires before horizon is left out,
	// because it may already be gone from one side.
	shift, horizon int64

	ordered   *xxhash.Digest
	unordered uint64
	begun     bool
}

func newDigest(kind string, shift, horizon int64) *digest {
	return &digest{kind: kind, shift: shift, horizon: horizon, ordered: xxhash.New()}
}

func (d *digest) add(items []string) {
	switch d.kind {
	case "string":
		for _, part := range items {
			// PFCOUNT caches its result in bytes 8 to 15 of a HyperLogLog, and sends no notification.
			if !d.begun && strings.HasPrefix(part, "HYLL") && len(part) >= 16 {
				_, _ = d.ordered.WriteString(part[:8]) // never fails
				part = part[16:]
			}
			_, _ = d.ordered.WriteString(part)
			d.begun = true
		}
	case "set":
		for _, member := range items {
			d.unordered += xxhash.Sum64String(member)
		}
	case "zset":
		for pair := range slices.Chunk(items, 2) {
			score, _ := strconv.ParseFloat(pair[1], 64) // Engines print the same number differently.
			if score == 0 {
				score = 0 // This turns -0, which some encodings keep, into 0.
			}
			d.addTuple(xxhash.Sum64String(pair[0]), math.Float64bits(score))
		}
	case "hash":
		for field := range slices.Chunk(items, 3) {
			expires, _ := strconv.ParseInt(field[2], 10, 64)
			expires = shiftExpiry(expires, d.shift)
			if field[2] == decimal(noExpiry) || expires >= d.horizon {
				d.addTuple(xxhash.Sum64String(field[0]), xxhash.Sum64String(field[1]), uint64(expires))
			}
		}
	default:
		for _, item := range items {
			_, _ = d.ordered.Write(binary.AppendUvarint(nil, uint64(len(item))))
			_, _ = d.ordered.WriteString(item)
		}
	}
}

func (d *digest) addTuple(parts ...uint64) {
	var bytes []byte
	for _, part := range parts {
		bytes = binary.LittleEndian.AppendUint64(bytes, part)
	}
	d.unordered += xxhash.Sum64(bytes)
}

func (d *digest) sum() uint64 { return d.ordered.Sum64() + d.unordered }
