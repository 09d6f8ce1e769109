package hitrate

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// Hash stands for a key outside the gateway that saw it. Its lowest byte is the key's database.
// The sample is the keys whose hashes are at most a threshold, so all gateways follow the same ones.
type Hash uint64

const everyKey Hash = math.MaxUint64

// HashOf returns the hash of a key in one of a tenant's databases.
func HashOf(database int, key []byte) Hash {
	const spread = 0x9e3779b97f4a7c15
	return Hash((xxhash.Sum64(key)^uint64(database)*spread)&^0xff | uint64(database))
}

func (h Hash) database() int { return int(h & 0xff) }

// rate returns the fraction of all keys that a threshold takes in.
func (h Hash) rate() float64 { return float64(h) / float64(everyKey) }

// Use is what a command did with a key.
type Use uint8

// The uses of a key. Their numbers are part of the ledger's format.
const (
	// Hit is a read that found the key, and Miss a read that did not.
	Hit Use = iota
	Miss
	// PartMiss is a read that found nothing, although the key may exist without the field or range that it asked for.
	PartMiss
	// Touch is a read that is neither a hit nor a miss, such as SISMEMBER or one in a transaction.
	Touch
	// Store replaces the key, and Update adds to it or else creates it. Change is any other write, or a script.
	Store
	Update
	Change
	Delete

	// The remaining kinds are about no single key, and reuse a reference's fields. For flushed, hash is the
	// database.
	flushed
	// For counted, size is the gateway's hits since its last such reference, and ttl is its misses.
	counted
	// For lowered, hash is the threshold that a gateway had to lower its own to.
	lowered
)

// reference is one use of a sampled key.
type reference struct {
	hash Hash
	// at is in milliseconds, on the clock of whoever holds the reference.
	at int64
	// size is the key's bytes soon afterwards, or 0 if it was absent. ttl is the milliseconds from at until it
	// expires, or 0 if it does not.
	size, ttl uint32
	use       Use
}

const referenceBytes = 21

// encode writes references with their ages, since gateways' clocks differ.
func encode(references []reference, now int64) []byte {
	batch := make([]byte, 0, len(references)*referenceBytes)
	for _, r := range references {
		batch = binary.LittleEndian.AppendUint64(append(batch, byte(r.use)), uint64(r.hash))
		for _, field := range [...]uint32{uint32(now - r.at), r.size, r.ttl} {
			batch = binary.LittleEndian.AppendUint32(batch, field)
		}
	}
	return batch
}

// decode appends the references of a batch that was encoded at some time.
func decode(references []reference, batch []byte, encoded int64) []reference {
	references = slices.Grow(references, len(batch)/referenceBytes)
	for ; len(batch) >= referenceBytes; batch = batch[referenceBytes:] {
		field := func(i int) uint32 { return binary.LittleEndian.Uint32(batch[9+4*i:]) }
		references = append(references, reference{
			use: Use(batch[0]), hash: Hash(binary.LittleEndian.Uint64(batch[1:])), at: encoded - int64(field(0)), size: field(1), ttl: field(2),
		})
	}
	return references
}
