package ledger

import (
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"

	"example.com/leasehold/gateway/resp"
)

const bigKeysScript = `#!lua flags=no-writes
return {redis.call('hget', KEYS[1], 'big') or ''}`

// KeyHash returns the hash that stands for a key in BigKeys.
func KeyHash(key []byte) uint64 { return xxhash.Sum64(key) }

const hashBytes = 8

func packHashes(keys [][]byte) string {
	packed := make([]byte, 0, hashBytes*len(keys))
	for _, key := range keys {
		packed = binary.BigEndian.AppendUint64(packed, KeyHash(key))
	}
	return string(packed)
}

// BigKeys returns the hashes of the big keys that the last measurement of memory published. It returns false if
// the ledger is away.
func (l *Ledger) BigKeys() (hashes []uint64, answered bool) {
	fields := l.evalForQuota(bigKeysScript, []string{"credit"})
	if len(fields) != 1 {
		return nil, false
	}
	for hash := range slices.Chunk(resp.Text(fields[0]), hashBytes) {
		if len(hash) == hashBytes {
			hashes = append(hashes, binary.BigEndian.Uint64(hash))
		}
	}
	return hashes, true
}
