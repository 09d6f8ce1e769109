package memory

import (
	"slices"

	"example.com/leasehold/gateway/dump"
	"example.com/leasehold/gateway/refusal"
	"example.com/leasehold/gateway/resp"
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
	// A sorted set with a member over packedMember has a skip list, however few it holds.
	packedMember  = 64
	skipListBytes = 1 << 10
	maxExtents    = 1024
	// maxUnpackRatio is about the most by which a collection outgrows its DUMP.
	maxUnpackRatio = 16
)

// argumentCost returns the cost of a command that stores only its arguments.
func argumentCost(req resp.Request) int64 {
	return int64(len(req.Wire) + len(req.Wire)/4 + writeOverhead + argumentOverhead*max(0, len(req.Args)-3))
}

// Price is what a command may add to a tenant's data.
type Price struct {
	// Write has the cost that is certain, and Doubt is what may come on top.
	Write
	Doubt int64
	// Read is the size of the values that the node must go through.
	Read int64
	// Unsure says that the one key that is written, which takes Before bytes now,
	// must be measured again once the command has run.
	Unsure bool
	Before int64
	// Renamed has a key's new name. That costs next to nothing, however big the key is.
	Renamed [][]byte
	// Lasting says that the cost is for a key that loses its expiry. See Quota.ExpiryMatters.
	Lasting bool
}

// Sizer asks the nodes about keys, and returns a figure for each or a refusal.
type Sizer interface {
	// SelectedDatabase returns the index of the one that the keys are in.
	SelectedDatabase() int
	Lengths(keys [][]byte) (lengths []int64, failed *refusal.Error)
	Sizes(keys [][]byte) (sizes []int64, failed *refusal.Error)
	// ExpiringSizes gives 0 for a key that has no expiry.
	ExpiringSizes(keys [][]byte) (sizes []int64, failed *refusal.Error)
}

// Appraise returns the price of a command that writes, or a refusal. Where
// that depends on what is stored, it asks sizer.
func (q *Quota) Appraise(sizer Sizer, spec *command.Spec, req resp.Request, keys [][]byte) (p Price, failed *refusal.Error) {
	if spec.DropsExpiry(req.Args) && q.ExpiryMatters() {
		sizes, failed := sizer.ExpiringSizes(keys)
		if failed == nil {
			p.Write, p.Lasting = Write{Cost: sizes[0], Keys: keys}, true
		}
		return p, failed
	}
	if !spec.Grows {
		q.Shrinks()
		if !spec.Creeps() && spec.Name != "move" {
			return p, nil
		}
	}
	p.Write = Write{Cost: argumentCost(req), Keys: keys}
	switch spec.Name {
	case "setrange", "setbit", "bitfield":
		return q.priceExtent(sizer, p, spec.Extent(req.Args))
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
	case "lmove", "blmove", "rpoplpush", "brpoplpush", "smove":
		if p.Keys = keys[1:]; spec.Name != "smove" && q.ExpiryMatters() { // SMOVE has its element as an argument.
			return priceListMove(sizer, p, keys)
		}
	case "rename", "renamenx":
		q.forgetSizes(sizer, keys)
		longer := int64(max(0, len(keys[1])-len(keys[0])))
		p.Write, p.Renamed = Write{Cost: longer + longer/4, Keys: keys[1:]}, keys[1:]
	case "move":
		q.forgetSizes(sizer, keys)
		p.Write, p.Renamed = Write{}, keys
	case "restore":
		payload := req.Args[3]
		least := dump.Inflation(payload)
		if p.Cost += least + least/4; dump.HoldsString(payload) {
			break
		}
		if p.Doubt = skipListBytes + maxUnpackRatio*(least+int64(len(payload))); q.Guess(p.Doubt) < p.Doubt {
			p.Unsure = true
		}
	case "copy":
		if !spec.CrossesDatabases(req.Args) {
			return q.priceResult(sizer, p, keys[1], keys[:1], sumOfSources)
		}
		sizes, failed := sizer.Sizes(keys[:1]) // Nothing is known of what it replaces there.
		if failed == nil {
			p.Keys, p.Cost, p.Read = keys[1:], p.Cost+sizes[0], sizes[0]
		}
		return p, failed
	case "sunionstore", "zunionstore", "bitop":
		return q.priceResult(sizer, p, keys[0], keys[1:], sumOfSources)
	case "pfmerge":
		p.Cost += denseBytes
	case "sinterstore", "zinterstore", "sdiffstore", "zdiffstore", "zrangestore", "geosearchstore":
		return q.priceResult(sizer, p, keys[0], keys[1:], upToFirstSource)
	case "sort", "georadius", "georadiusbymember":
		if len(keys) == 1 {
			return Price{}, nil
		}
		return q.priceResult(sizer, p, keys[len(keys)-1], keys[:1], upToFirstSource)
	}
	return p, nil
}

// sumOfSources and some give the bounds of a result that is made of its sources.
func sumOfSources(sizes []int64) (least, most int64) {
	for _, size := range sizes {
		most += size
	}
	return most, most
}

func upToFirstSource(sizes []int64) (least, most int64) {
	if len(sizes) == 0 {
		return 0, 0
	}
	return 0, sizes[0]
}

// Guess returns what to pay beforehand for a write that adds up to most. Paying
// all of it could evict much of the tenant for a write that adds nothing.
func (q *Quota) Guess(most int64) int64 { return min(most, q.Config().Quota.MemoryBytes/20) }

// priceResult prices a command that stores what it makes of other keys.
func (q *Quota) priceResult(sizer Sizer, p Price, dest []byte, sources [][]byte, bounds func([]int64) (least, most int64)) (Price, *refusal.Error) {
	p.Keys = [][]byte{dest}
	sizes, failed := sizer.Sizes(append([][]byte{dest}, sources...))
	if failed != nil {
		return p, failed
	}
	least, most := bounds(sizes[1:])
	if p.Unsure = true; !q.ExpiryMatters() { // Otherwise what it replaces may have had an expiry, which the result lacks.
		p.Before = sizes[0]
	}
	if most > q.Config().Quota.MemoryBytes && q.ExpiryMatters() { // Only borrowing allows such a source, and the result would have no expiry.
		least = most
	}
	p.Read, _ = sumOfSources(sizes[1:])
	p.Cost += max(0, least-p.Before)
	p.Doubt = max(0, most-max(least, p.Before))
	return p, nil
}

// priceListMove prices the move of a list's element, which may leave a key that expires for one that does not.
func priceListMove(sizer Sizer, p Price, keys [][]byte) (Price, *refusal.Error) {
	expiring, failed := sizer.ExpiringSizes(keys[:1])
	if failed != nil || expiring[0] == 0 {
		return p, failed
	}
	sizes, failed := sizer.Sizes(keys[1:])
	if failed == nil {
		p.Unsure, p.Before, p.Doubt, p.Read = true, sizes[0], expiring[0], expiring[0]
	}
	return p, failed
}

// storedKey is a key's name in one of the tenant's databases.
type storedKey struct {
	database int
	name     string
}

// storedKeyOf leaves out all but the start of a name that is too long to remember.
func storedKeyOf(sizer Sizer, key []byte) storedKey {
	return storedKey{sizer.SelectedDatabase(), string(key[:min(len(key), maxNameBytes+1)])}
}

// The extents are what keys are known to take already. Each reading empties
// them, since it gives out again the room of keys that were deleted.

func (q *Quota) covers(key storedKey, extent int64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.extents[key] >= extent
}

// extend records a key's extent, and returns how much of it is new.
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

// forgetSizes says that the value of one key may now be another's.
func (q *Quota) forgetSizes(sizer Sizer, keys [][]byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, key := range keys {
		delete(q.extents, storedKeyOf(sizer, key))
		delete(q.appendRoom, storedKeyOf(sizer, key))
	}
}
