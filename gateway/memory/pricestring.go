package memory

import "example.com/leasehold/gateway/refusal"

const (
	// smallExtent is the length of a string up to which it is cheaper to pay for the whole string than to ask the
	// node how long it is.
	smallExtent = 1 << 10
	// Valkey doubles the allocation of a string that outgrows it, but adds at most doublingLimit.
	doublingLimit = 1 << 20
	// stringHeader is about what MEMORY USAGE counts beside the name and the allocation.
	stringHeader = 24
)

// allocation is a string's length, and the bytes that are allocated for it.
type allocation struct{ length, capacity int64 }

func askAllocation(sizer Sizer, key []byte) (a allocation, failed *refusal.Error) {
	lengths, failed := sizer.Lengths([][]byte{key})
	if failed != nil || lengths[0] == 0 {
		return a, failed
	}
	sizes, failed := sizer.Sizes([][]byte{key})
	if failed != nil {
		return a, failed
	}
	return allocation{lengths[0], max(lengths[0], sizes[0]-int64(len(key))-stringHeader)}, nil
}

// growth returns the cost of making the string as long as extent.
func (a allocation) growth(extent int64) int64 {
	if extent <= a.capacity {
		return 0
	}
	if a.length > 0 {
		extent += min(extent, doublingLimit)
	}
	return extent + extent/4 - a.capacity
}

// priceExtent prices a command that pads a string to the length extent. A bitmap is written again and again, so
// the command pays only for the part that is not allocated yet.
func (q *Quota) priceExtent(sizer Sizer, p Price, extent int64) (Price, *refusal.Error) {
	key := p.Keys[0]
	if extent <= smallExtent {
		p.Cost += 2 * extent
		return p, nil
	}
	if q.covers(storedKeyOf(sizer, key), extent) {
		return p, nil
	}
	a, failed := askAllocation(sizer, key)
	if failed == nil {
		p.Cost += a.growth(extent)
		q.extend(storedKeyOf(sizer, key), a.capacity)
	}
	return p, failed
}

// priceAppend prices an APPEND. Appending one byte can double a string's allocation.
func (q *Quota) priceAppend(sizer Sizer, p Price, added int64) (Price, *refusal.Error) {
	key := p.Keys[0]
	if q.takeAppendRoom(storedKeyOf(sizer, key), added) {
		return p, nil
	}
	a, failed := askAllocation(sizer, key)
	if failed != nil {
		return p, failed
	}
	p.Cost = max(p.Cost, a.growth(a.length+added))
	// Only a quarter of the unused allocation is counted on, since other gateways may be appending too.
	if spare := (a.capacity - a.length - added) / 4; spare > 0 && len(key) <= maxNameBytes {
		q.mu.Lock()
		defer q.mu.Unlock()
		if q.appendRoom == nil || len(q.appendRoom) >= maxExtents {
			q.appendRoom = make(map[storedKey]int64)
		}
		q.appendRoom[storedKeyOf(sizer, key)] = spare
	}
	return p, nil
}

// takeAppendRoom reports whether an APPEND can be priced without asking the node. That is so if the string is
// known to have the room, or if the tenant has room for all its data to double.
func (q *Quota) takeAppendRoom(key storedKey, added int64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if spare := q.appendRoom[key]; spare > added {
		q.appendRoom[key] = spare - added
		return true
	}
	return q.latest.Bytes < q.Config().Quota.MemoryBytes/4
}
