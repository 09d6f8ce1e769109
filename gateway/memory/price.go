package memory

import (
	"slices"

	"example.com/leasehold/gateway/dump"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
	"example.com/leasehold/internal/command"
)

const (
	// A write costs a quarter more than its bytes, plus writeOverhead, plus argumentOverhead for each argument
	// after the second, since each may become an element.
	writeOverhead    = 64
	argumentOverhead = 16
	// A stream's first entry takes a whole block, and a merged HyperLogLog is dense.
	streamBytes = 4 << 10
	denseBytes  = 14 << 10
	// A sorted set with a member longer than packedMember has a skip list, however few members it holds.
	packedMember  = 64
	skipListBytes = 1 << 10
	// maxExtents bounds the size of Quota.extents and of Quota.appendRoom.
	maxExtents = 1024
	// maxUnpackRatio is about the most by which a collection is larger than its DUMP payload.
	maxUnpackRatio = 16
)

// argumentCost returns the cost of a command that stores only its arguments.
func argumentCost(req resp.Request) int64 {
	return int64(len(req.Wire) + len(req.Wire)/4 + writeOverhead + argumentOverhead*max(0, len(req.Args)-3))
}

// Price is what a command may add to a tenant's data, in bytes.
type Price struct {
	// Write has the cost that is certain. MaxExtra is the most that may come on top of it.
	Write
	MaxExtra int64
	// SourceBytes is the size of the values that the command builds its result from.
	SourceBytes int64
	// MeasureAfter is true if the one key that is written must be measured once the command has run, before the
	// client's next command. SizeBefore is that key's size now.
	MeasureAfter bool
	SizeBefore   int64
	// Renamed has a key's new name. Renaming costs next to nothing, however big the key is.
	Renamed [][]byte
	// LosesExpiry is true if the cost is for a key that loses its expiry. See Quota.ExpiryMatters.
	LosesExpiry bool
}

// Sizer asks the nodes about keys, and returns a figure for each or a refusal.
type Sizer interface {
	// SelectedDatabase returns the index of the database that the keys are in.
	SelectedDatabase() int
	// Lengths returns each key's STRLEN.
	Lengths(keys [][]byte) (lengths []int64, failed *refusal.Error)
	// Sizes returns each key's MEMORY USAGE.
	Sizes(keys [][]byte) (sizes []int64, failed *refusal.Error)
	// ExpiringSizes is Sizes, but returns 0 for a key that has no expiry.
	ExpiringSizes(keys [][]byte) (sizes []int64, failed *refusal.Error)
}

// PriceOf returns the price of a command that writes, or a refusal. It asks sizer if the price depends on what is
// stored.
func (q *Quota) PriceOf(sizer Sizer, spec *command.Spec, req resp.Request, keys [][]byte) (p Price, failed *refusal.Error) {
	if spec.DropsExpiry(req.Args) && q.ExpiryMatters() {
		sizes, failed := sizer.ExpiringSizes(keys)
		if failed == nil {
			p.Write, p.LosesExpiry = Write{Cost: sizes[0], Keys: keys}, true
		}
		return p, failed
	}
	if !spec.Grows {
		q.MayShrink()
		if !spec.GrowsWhenFull && !spec.MovesToDatabase {
			return p, nil
		}
	}
	p.Write = Write{Cost: argumentCost(req), Keys: keys}
	switch {
	case spec.Pads:
		return q.priceExtent(sizer, p, spec.Extent(req.Args))
	case spec.MovesElement:
		p.Keys = keys[1:]
		if q.ExpiryMatters() {
			return priceListMove(sizer, p, keys)
		}
	case spec.Renames:
		q.forgetSizes(sizer, keys)
		longer := int64(max(0, len(keys[1])-len(keys[0])))
		p.Write, p.Renamed = Write{Cost: longer + longer/4, Keys: keys[1:]}, keys[1:]
	case spec.MovesToDatabase:
		q.forgetSizes(sizer, keys)
		p.Write, p.Renamed = Write{}, keys
	case spec.StoresIfAsked:
		if len(keys) == 1 {
			return Price{}, nil
		}
		return q.priceResult(sizer, p, keys[len(keys)-1], keys[:1], upToFirstSource)
	default:
		return q.priceByFormula(sizer, p, spec, req, keys)
	}
	return p, nil
}

// priceByFormula adjusts p, the price of a command's arguments, for the commands that each have a formula of their own.
func (q *Quota) priceByFormula(sizer Sizer, p Price, spec *command.Spec, req resp.Request, keys [][]byte) (Price, *refusal.Error) {
	switch spec.Name {
	case "mset", "msetnx", "msetex":
		pairs := req.Args[1:]
		if spec.Name == "msetex" {
			pairs = pairs[1:]
		}
		if len(pairs) >= 2*len(keys) {
			p.Keys = heaviestFirst(keys, func(i int) int64 { return int64(len(pairs[2*i+1])) })
		}
	case "append":
		return q.priceAppend(sizer, p, int64(len(req.Args[2])))
	case "xadd", "xgroup|create":
		p.Cost += q.extend(storedKeyOf(sizer, keys[0]), streamBytes)
	case "zadd", "zincrby", "geoadd":
		if slices.ContainsFunc(req.Args[2:], func(arg []byte) bool { return len(arg) > packedMember }) {
			p.Cost += q.extend(storedKeyOf(sizer, keys[0]), skipListBytes)
		}
	case "smove":
		p.Keys = keys[1:]
	case "restore":
		payload := req.Args[3]
		least := dump.UnpackedBytes(payload)
		p.Cost += least + least/4
		if !dump.HoldsString(payload) {
			p.MaxExtra = skipListBytes + maxUnpackRatio*(least+int64(len(payload)))
			p.MeasureAfter = q.Prepayment(p.MaxExtra) < p.MaxExtra
		}
	case "copy":
		if !spec.CrossesDatabases(req.Args) {
			return q.priceResult(sizer, p, keys[1], keys[:1], sumOfSources)
		}
		sizes, failed := sizer.Sizes(keys[:1]) // The key that it replaces is in another database, and is not asked about.
		if failed == nil {
			p.Keys, p.Cost, p.SourceBytes = keys[1:], p.Cost+sizes[0], sizes[0]
		}
		return p, failed
	case "sunionstore", "zunionstore", "bitop":
		return q.priceResult(sizer, p, keys[0], keys[1:], sumOfSources)
	case "pfmerge":
		p.Cost += denseBytes
	case "sinterstore", "zinterstore", "sdiffstore", "zdiffstore", "zrangestore", "geosearchstore":
		return q.priceResult(sizer, p, keys[0], keys[1:], upToFirstSource)
	}
	return p, nil
}

// sumOfSources gives the bounds of a result that holds all of its sources, such as a union.
func sumOfSources(sizes []int64) (least, most int64) {
	for _, size := range sizes {
		most += size
	}
	return most, most
}

// upToFirstSource gives the bounds of a result that holds a part of its first source, such as an intersection.
func upToFirstSource(sizes []int64) (least, most int64) {
	if len(sizes) == 0 {
		return 0, 0
	}
	return 0, sizes[0]
}

// Prepayment returns what to pay beforehand for a write that adds anything up to most bytes. Paying all of it
// could evict much of the tenant's data for a write that adds nothing.
func (q *Quota) Prepayment(most int64) int64 { return min(most, q.Config().Quota.MemoryBytes/20) }

// priceResult prices a command that stores in dest a result that it builds from other keys.
func (q *Quota) priceResult(sizer Sizer, p Price, dest []byte, sources [][]byte, bounds func([]int64) (least, most int64)) (Price, *refusal.Error) {
	p.Keys = [][]byte{dest}
	sizes, failed := sizer.Sizes(append([][]byte{dest}, sources...))
	if failed != nil {
		return p, failed
	}
	least, most := bounds(sizes[1:])
	p.MeasureAfter = true
	// If expiry matters, the replaced value earns no discount: it may have had an expiry, and the result has none.
	if !q.ExpiryMatters() {
		p.SizeBefore = sizes[0]
	}
	// Only a borrower can have sources that are larger than its quota. The result could not be evicted, so the
	// command is priced in full, which refuses it.
	if most > q.Config().Quota.MemoryBytes && q.ExpiryMatters() {
		least = most
	}
	p.SourceBytes, _ = sumOfSources(sizes[1:])
	p.Cost += max(0, least-p.SizeBefore)
	p.MaxExtra = max(0, most-max(least, p.SizeBefore))
	return p, nil
}

// priceListMove prices the move of a list's element, which may go from a key that expires to one that does not.
func priceListMove(sizer Sizer, p Price, keys [][]byte) (Price, *refusal.Error) {
	expiring, failed := sizer.ExpiringSizes(keys[:1])
	if failed != nil || expiring[0] == 0 {
		return p, failed
	}
	sizes, failed := sizer.Sizes(keys[1:])
	if failed == nil {
		p.MeasureAfter, p.SizeBefore, p.MaxExtra, p.SourceBytes = true, sizes[0], expiring[0], expiring[0]
	}
	return p, failed
}

// storedKey is a key's name in one of the tenant's databases.
type storedKey struct {
	database int
	name     string
}

// storedKeyOf cuts a name that is too long to remember, so that it is not copied whole.
func storedKeyOf(sizer Sizer, key []byte) storedKey {
	return storedKey{sizer.SelectedDatabase(), string(key[:min(len(key), maxNameBytes+1)])}
}

// covers reports whether a key is known to take extent bytes already.
func (q *Quota) covers(key storedKey, extent int64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.extents[key] >= extent
}

// extend records that a key takes extent bytes, and returns how many of them were not known before.
func (q *Quota) extend(key storedKey, extent int64) (added int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	added = extent - q.extents[key]
	if added > 0 && len(key.name) <= maxNameBytes {
		if q.extents == nil || len(q.extents) >= maxExtents {
			q.extents = make(map[storedKey]int64)
		}
		q.extents[key] = extent
	}
	return max(added, 0)
}

// forgetSizes drops what is known of some keys' sizes, because they are being renamed or moved.
func (q *Quota) forgetSizes(sizer Sizer, keys [][]byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, key := range keys {
		delete(q.extents, storedKeyOf(sizer, key))
		delete(q.appendRoom, storedKeyOf(sizer, key))
	}
}
