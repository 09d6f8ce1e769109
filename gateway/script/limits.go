package script

import (
	"encoding/binary"
	"hash/maphash"
	"math"
	"time"
)

// RunLimits bound one run of a script. They are sent with the run, so a change applies at once.
type RunLimits struct {
	// Time and Memory are the tenant's policies max_command_ms and script_memory_bytes.
	Time   time.Duration
	Memory int64
	Group  Group
	Room   Room
	// Databases is the tenant's quota of databases.
	Databases int
}

// Room is how much a run may add to the tenant's data.
type Room struct {
	Degree Degree
	Bytes  int64
	// Shared makes Bytes the room of the whole group, which holds only if nothing
	// else can run between its scripts.
	Shared bool
	// UnevictableBytes is 0 unless the tenant may borrow memory for keys that expire, and is then its own memory quota.
	// Data that moves from a key with an expiry to one without then counts as newly stored.
	UnevictableBytes int64
}

// Unbounded returns the room of a run that may not write, so that the engine refuses its writes in its own words.
func Unbounded() Room { return Room{Degree: AnyRoom, Bytes: 1 << 50} }

// Degree says which of a run's writes may add to the tenant's data.
type Degree uint8

// The degrees of room. Valkey lets a script that has begun to write go on when it
// is out of memory, so that it is not left half done.
const (
	AnyRoom Degree = iota
	RoomToFinish
	NoRoom
)

// Group is shared by runs that may reach a node back to back. Once those that took over 2 ms
// have used all of the limit on time between them, the rest answer THROTTLED and do not start.
// A node remembers only the last group that was slow.
type Group uint64

// Group returns the group of the tenant's runs that are sent within one span of the limit on
// time. A run that uses all of the limit ends in a later span, so its successor can start.
func (s *Store) Group(now time.Time, limit time.Duration) Group {
	return Group(maphash.Comparable(s.seed, now.UnixNano()/int64(limit)))
}

// argument returns the limits as limits.lua reads them.
func (l RunLimits) argument() []byte {
	// A node keeps the group in an int, above the 1000 that the setting has by default.
	group, shared := 1001+l.Group%(1<<30), 0.0
	if l.Room.Shared {
		shared = 1
	}
	fields := [...]float64{
		float64(l.Time.Milliseconds()), float64(l.Memory), float64(group),
		float64(l.Room.Degree), float64(l.Room.Bytes), shared, float64(l.Room.UnevictableBytes),
	}
	// After empty braces no bytes can be taken for a hash tag, by which a run that is held would be routed.
	packed := append(make([]byte, 0, 2+8*len(fields)), "{}"...)
	for _, field := range fields {
		packed = binary.LittleEndian.AppendUint64(packed, math.Float64bits(field))
	}
	return packed
}
