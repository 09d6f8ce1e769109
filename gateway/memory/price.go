package memory

import (
	"encoding/binary"

	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/gateway/route"
	"example.com/leasehold/internal/command"
)

const (
	// A write costs a quarter more than its bytes, and these for itself and for
	// each argument, which may become an element.
	writeOverhead    = 64
	argumentOverhead = 16
	// A stream's first entry takes a whole block, and a merged HyperLogLog is dense.
	streamBytes = 4 << 10
	denseBytes  = 14 << 10
	// smallExtent is the end of a string up to which it is cheaper to pay for all
	// of it than to ask how much there is.
	smallExtent = 1 << 10
	maxExtents  = 1024
	// expansion is the most that a DUMP's compression, and its encoding, can hide.
	expansion = 100
)

// plainCost returns the cost of a command that stores only its arguments.
func plainCost(req resp.Request) int64 {
	return int64(len(req.Wire) + len(req.Wire)/4 + writeOverhead + argumentOverhead*max(0, len(req.Args)-3))
}

// Price is what a command may add to a tenant's data.
type Price struct {
	Write
	// Read is the size of the values that the node must go through.
	Read int64
	// Unsure says that the one key that is written, which takes Before bytes now,
	// must be measured again once the command has run.
	Unsure bool
	Before int64
}

// Appraise returns the price of a command that Grows, or an error reply. Where
// that depends on what is stored, it asks the nodes through line.
func (q *Quota) Appraise(line *route.Line, spec *command.Spec, req resp.Request, keys [][]byte) (p Price, failed []byte) {
	p.Write = Write{Cost: plainCost(req), Keys: keys}
	switch spec.Name {
	case "setrange", "setbit", "bitfield":
		return q.appraiseExtent(line, p, spec.Extent(req.Args))
	case "xadd", "xgroup|create":
		p.Cost += q.extend(keys[0], streamBytes)
	case "lmove", "blmove", "rpoplpush", "brpoplpush":
		p.Keys = keys[1:]
	case "restore":
		payload := req.Args[3]
		return q.appraiseUnsure(line, p, keys[0], nil, func([]int64) (int64, int64) {
			return max(int64(len(payload)), restoredString(payload)), expansion * int64(len(payload))
		})
	case "copy":
		return q.appraiseUnsure(line, p, keys[1], keys[:1], all)
	case "sunionstore", "zunionstore", "bitop":
		return q.appraiseUnsure(line, p, keys[0], keys[1:], all)
	case "pfmerge":
		p.Cost += denseBytes
	case "sinterstore", "zinterstore", "sdiffstore", "zdiffstore", "zrangestore", "geosearchstore":
		return q.appraiseUnsure(line, p, keys[0], keys[1:], some)
	case "sort", "georadius", "georadiusbymember":
		if len(keys) == 1 {
			return Price{}, nil
		}
		return q.appraiseUnsure(line, p, keys[1], keys[:1], some)
	}
	return p, nil
}

// all and some give the bounds of a result that is made of its sources.
func all(sizes []int64) (least, most int64) {
	for _, size := range sizes {
		most += size
	}
	return most, most
}

func some(sizes []int64) (least, most int64) {
	if len(sizes) == 0 {
		return 0, 0
	}
	return 0, sizes[0]
}

// Guess returns what to pay beforehand for a write that adds up to most. Paying
// all of it could evict much of the tenant for a write that adds nothing.
func (q *Quota) Guess(most int64) int64 { return min(most, q.Config().Quota.MemoryBytes/20) }

func (q *Quota) appraiseUnsure(line *route.Line, p Price, dest []byte, sources [][]byte, bounds func([]int64) (least, most int64)) (Price, []byte) {
	p.Keys = [][]byte{dest}
	if least, most := bounds(nil); len(sources) == 0 && q.Guess(most) == most {
		p.Cost += max(least, most)
		return p, nil
	}
	sizes, failed := line.Sizes(append([][]byte{dest}, sources...))
	if failed != nil {
		return p, failed
	}
	least, most := bounds(sizes[1:])
	p.Unsure, p.Before = true, sizes[0]
	p.Read, _ = all(sizes[1:])
	p.Cost += max(0, least-p.Before, q.Guess(most-p.Before))
	return p, nil
}

// restoredString returns the length of the string in a DUMP payload that holds
// one compressed, and otherwise 0.
func restoredString(payload []byte) int64 {
	if len(payload) < 2 || payload[0] != 0 || payload[1] != 0xc3 {
		return 0
	}
	rest, length := payload[2:], int64(0)
	for range 2 { // the compressed length, then the true one
		switch {
		case len(rest) < 5:
			return 0
		case rest[0] < 0x40:
			length, rest = int64(rest[0]), rest[1:]
		case rest[0] < 0x80:
			length, rest = int64(binary.BigEndian.Uint16(rest)&0x3fff), rest[2:]
		default:
			length, rest = int64(binary.BigEndian.Uint32(rest[1:])), rest[5:]
		}
	}
	return length
}

// appraiseExtent prices a command that pads a string to a length. A bitmap is
// written again and again, so it pays only for what is not there yet.
func (q *Quota) appraiseExtent(line *route.Line, p Price, extent int64) (Price, []byte) {
	key := p.Keys[0]
	if extent <= smallExtent {
		p.Cost += extent
		return p, nil
	}
	if q.covers(key, extent) {
		return p, nil
	}
	lengths, failed := line.Lengths(p.Keys[:1])
	if failed != nil {
		return p, failed
	}
	if added := extent - lengths[0]; added > 0 {
		p.Cost += added + added/4
	} else {
		q.extend(key, lengths[0])
	}
	return p, nil
}

// The extents are what keys are known to take already. Each reading empties
// them, since it gives out again the room of keys that were deleted.

func (q *Quota) covers(key []byte, extent int64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.extents[string(key)] >= extent
}

// extend records a key's extent, and returns how much of it is new.
func (q *Quota) extend(key []byte, extent int64) (added int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if added = extent - q.extents[string(key)]; added > 0 && len(key) <= maxNameBytes {
		if q.extents == nil || len(q.extents) >= maxExtents {
			q.extents = make(map[string]int64)
		}
		q.extents[string(key)] = extent
	}
	return max(added, 0)
}

// Renamed says that the value of one key may now be another's.
func (q *Quota) Renamed(keys [][]byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, key := range keys {
		delete(q.extents, string(key))
		q.suspects.add(key)
	}
}
