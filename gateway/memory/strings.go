package memory

import "example.com/leasehold/gateway/refusal"

const (
	// smallExtent is the end of a string up to which it is cheaper to pay for all
	// of it than to ask how much there is.
	smallExtent = 1 << 10
	// A string that outgrows its allocation gets as much again, up to doublingLimit.
	doublingLimit = 1 << 20
	// stringHeader is about what MEMORY USAGE counts beside the name and the allocation.
	stringHeader = 24
)

// allocation is a string as it is stored.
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

// priceExtent prices a command that pads a string to a length. A bitmap is
// written again and again, so it pays only for what is not there yet.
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

// priceAppend prices an APPEND, of which one byte can double a string.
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
	// Other gateways may be appending too.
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

// takeAppendRoom reports whether an APPEND need not ask: where its string is known to
// have the room, or the tenant has room for all of its data to double.
func (q *Quota) takeAppendRoom(key storedKey, added int64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if spare := q.appendRoom[key]; spare > added {
		q.appendRoom[key] = spare - added
		return true
	}
	return q.latest.Bytes < q.Config().Quota.MemoryBytes/4
}
