// Package dump inspects the payloads of RESTORE, as far as the gateway must before it sends one to a node. No
// payload can make it panic.
package dump

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"

	"example.com/leasehold/internal/rdb"
)

// The first byte of a payload is its type.
const (
	sortedZiplist, sortedListpack = 12, 17
	// countedTypes begin with their number of elements or of nodes.
	countedTypes = "\x01\x02\x03\x04\x05\x0e\x0f\x12\x13\x15\x16"
	// footerBytes are the version and the checksum.
	footerBytes = 10
	// maxPacked is the longest packed sorted set that is read. Valkey's defaults keep them under 20 KiB.
	maxPacked = 4 << 20
	// maxScoreBytes is as much of a score's text as Valkey reads.
	maxScoreBytes = 127
)

// HasChecksum reports whether a payload ends with a version and a correct checksum. A node refuses any other
// payload without reading it.
func HasChecksum(payload []byte) bool {
	if len(payload) <= footerBytes || payload[len(payload)-footerBytes+1] != 0 {
		return false
	}
	body, sum := payload[:len(payload)-8], payload[len(payload)-8:]
	return rdb.Checksum(0, body) == binary.LittleEndian.Uint64(sum)
}

// Harmful reports whether a payload is damaged in a way that Valkey 9.1's own check misses,
// or finds only after it has stalled. No DUMP gives such a payload.
func Harmful(payload []byte) bool {
	return len(payload) > footerBytes && !wellFormed(payload[0], payload[1:len(payload)-footerBytes]) && HasChecksum(payload)
}

func wellFormed(kind byte, value []byte) bool {
	switch {
	case bytes.IndexByte([]byte(countedTypes), kind) >= 0:
		// The node makes room for all of them before it reads the first.
		count, rest := readLength(value)
		return count <= uint64(len(rest))
	case kind == sortedListpack:
		return inOrder(rdb.ListpackEntries(readString(value)))
	case kind == sortedZiplist:
		return inOrder(rdb.ZiplistEntries(readString(value)))
	}
	return true
}

// inOrder reports whether entries are members and their scores, sorted. A score that is not a
// number crashes the node when the set outgrows its packed form.
func inOrder(entries [][]byte) bool {
	if len(entries) == 0 || len(entries)%2 != 0 {
		return false
	}
	last := math.Inf(-1)
	for i := 0; i < len(entries); i += 2 {
		score, err := strconv.ParseFloat(string(entries[i+1]), 64)
		if err != nil || len(entries[i+1]) > maxScoreBytes || math.IsNaN(score) || score < last ||
			i > 0 && score == last && bytes.Compare(entries[i-2], entries[i]) >= 0 {
			return false
		}
		last = score
	}
	return true
}

// readString returns the string at the start of a value, or nil.
func readString(value []byte) []byte {
	if len(value) == 0 || value[0] != compressedMark {
		length, rest := readLength(value)
		if length > min(uint64(len(rest)), maxPacked) {
			return nil
		}
		return rest[:length]
	}
	packed, rest := readLength(value[1:])
	claimed, rest := readLength(rest)
	if packed > uint64(len(rest)) || claimed > maxPacked {
		return nil
	}
	return rdb.Unpack(rest[:packed], int(claimed))
}
