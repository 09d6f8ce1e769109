package transfer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/valkey-io/valkey-go"

	"example.com/leasehold/internal/rdb"
	"example.com/leasehold/internal/snapshot"
	"example.com/leasehold/internal/units"
)

const (
	// usablePercent is how much of the memory quota an import fills in a tenant that evicts. The gateway measures by sampling,
	// and evicts as soon as a measurement is over the quota.
	usablePercent = 97
	// maxInfoAge is a little more than the age that the gateway's INFO figures can have.
	maxInfoAge = 1100 * time.Millisecond
	// manyElements is more than a node keeps in a packed collection.
	manyElements = 1024

	roomRemedy = "raise the quota with `leasehold tenants update %s --memory SIZE`, delete keys, or add --allow-eviction if losing keys is acceptable"
)

// leastMemory returns a lower bound on what an entry counts against the memory quota.
func leastMemory(entry rdb.Entry) int64 {
	bytes := int64(len(entry.Key)) + entry.Bytes + snapshot.KeyOverhead + 16
	if entry.Elements > manyElements {
		bytes += 16 * entry.Elements
	}
	return bytes
}

// likelyMemory returns a generous estimate of what an entry counts against the memory quota.
func likelyMemory(entry rdb.Entry) int64 {
	perElement := int64(48)
	if entry.Sorted() {
		perElement = 96
	}
	return (int64(len(entry.Key))+entry.Bytes)*5/4 + snapshot.KeyOverhead + 64 + perElement*entry.Elements
}

// memoryGuard stops an import before the tenant reaches its memory quota. A gateway would go on accepting writes at the
// quota, and would evict the tenant's keys or the imported ones.
type memoryGuard struct {
	*importer
	// limit is the most memory that the import lets the tenant use, in bytes. Borrowed memory is not counted on.
	limit int64
	// used is the last measurement, plus the likely memory of what has been written since.
	used int64
	// nodeUsed and nodeLimit are the same for the node that is nearest to its cap, since a sharded tenant also evicts at that
	// cap. Only the gateway knows where a key goes, so every key is counted as if it went to that node.
	nodeUsed, nodeLimit int64
	// evictedBefore is the tenant's count of evictions when the import began.
	evictedBefore int64
	// read is when INFO was last read, and written is when the last write was answered.
	read, written time.Time
	// keysMayExist is true if the next keys are likely to exist, as when an import is run again. They are then looked up
	// first, which avoids sending their values and getting an error for each.
	keysMayExist bool
}

func newMemoryGuard(ctx context.Context, im *importer) (*memoryGuard, error) {
	r := &memoryGuard{importer: im, limit: im.Tenant.Quota.MemoryBytes, nodeLimit: math.MaxInt64}
	if r.evicts() {
		r.limit = r.limit / 100 * usablePercent
	}
	now, err := r.readInfo(ctx)
	r.used, r.nodeUsed, r.evictedBefore = now.used, now.nodeUsed, now.evicted
	r.keysMayExist = r.used > 0 && !im.Replace
	return r, err
}

func (r *memoryGuard) evicts() bool { return r.Tenant.Policy.Eviction != snapshot.EvictNone }

func (r *memoryGuard) fits(need int64) bool {
	return r.used+need <= r.limit && r.nodeUsed+need <= r.nodeLimit
}

func (r *memoryGuard) take(need int64) { r.used, r.nodeUsed = r.used+need, r.nodeUsed+need }

// memoryInfo is what INFO says of the tenant's memory.
type memoryInfo struct{ used, nodeUsed, evicted int64 }

var errUnmeasured = errors.New("it has not measured the tenant's memory yet")

// readInfo reads the tenant's memory from INFO. It also updates nodeLimit, which changes as other tenants come and go.
func (r *memoryGuard) readInfo(ctx context.Context) (now memoryInfo, err error) {
	err = r.retryIf(ctx, func(err error) bool { return errors.Is(err, errUnmeasured) }, func() error {
		fields, err := r.info(ctx, r.conn, "memory", "stats")
		number := func(name string) int64 {
			n, parseErr := strconv.ParseInt(fields[name], 10, 64)
			if err == nil && parseErr != nil {
				err = fmt.Errorf("its INFO has no %s; upgrade it to this release", name)
			}
			return n
		}
		now = memoryInfo{number("used_memory"), number("fullest_node_memory"), number("evicted_keys")}
		nodeCap := number("fullest_node_maxmemory")
		if err == nil && nodeCap == 0 {
			return errUnmeasured
		}
		r.nodeLimit = math.MaxInt64
		if r.evicts() && nodeCap < r.Tenant.Quota.MemoryBytes {
			r.nodeLimit = nodeCap / 100 * usablePercent
		}
		return err
	})
	r.read = time.Now()
	return now, r.Gateway.explain(err)
}

// checkEvictions calls readInfo, and returns an error if the tenant has evicted keys since the import began. That can
// happen despite the guard, when the tenant's own clients write too.
func (r *memoryGuard) checkEvictions(ctx context.Context) (memoryInfo, error) {
	now, err := r.readInfo(ctx)
	if err != nil || r.Report.Keys == 0 {
		return now, err
	}
	r.Report.Evicted = max(r.Report.Evicted, now.evicted-r.evictedBefore)
	if r.Report.Evicted > 0 && !r.AllowEviction {
		return now, fmt.Errorf("the import does not fit: the tenant has begun to evict (%d keys so far), at its memory quota of %s or at its part of one node; "+roomRemedy,
			r.Report.Evicted, units.Size(r.Tenant.Quota.MemoryBytes), r.Tenant.Name)
	}
	return now, nil
}

// measure waits until INFO includes every write so far, and replaces the estimates with its figures.
func (r *memoryGuard) measure(ctx context.Context) error {
	if err := sleepUntil(ctx, r.written.Add(maxInfoAge)); err != nil {
		return err
	}
	now, err := r.checkEvictions(ctx)
	r.used, r.nodeUsed = now.used, now.nodeUsed
	return err
}

// admit checks that a batch fits, and returns the entries that are to be written.
func (r *memoryGuard) admit(ctx context.Context, batch []rdb.Entry) (admitted []rdb.Entry, err error) {
	if time.Since(r.read) > maxInfoAge {
		now, err := r.checkEvictions(ctx)
		if err != nil {
			return nil, err
		}
		r.used, r.nodeUsed = max(r.used, now.used), max(r.nodeUsed, now.nodeUsed) // The tenant's own clients write too.
	}
	var need int64
	for _, entry := range batch {
		need += likelyMemory(entry)
	}
	if r.fits(need) && !r.keysMayExist {
		r.take(need)
		return batch, nil
	}
	// Keys that exist need less room or none, so that an import can be run again in a tenant that is nearly full.
	sizes, err := r.sizes(ctx, batch)
	if err != nil {
		return nil, err
	}
	var least int64
	for i, entry := range batch {
		_, inParts := r.temporaryName(entry) // The old value stays until the new one is whole.
		switch {
		case sizes[i] > 0 && !r.Replace:
			r.Report.Kept++
			need -= likelyMemory(entry)
			continue
		case !inParts:
			need, least = need-sizes[i], least-sizes[i]
		}
		admitted, least = append(admitted, entry), least+leastMemory(entry)
	}
	if len(admitted) > 0 && !r.fits(need) && !r.AllowEviction {
		if err := r.measure(ctx); err != nil {
			return nil, err
		}
		if !r.evicts() { // The gateway refuses what proves too much.
			need = least
		}
		if r.used+need > r.limit {
			return nil, fmt.Errorf("the import does not fit: the tenant uses %s of its memory quota of %s, and the next keys need about %s; "+roomRemedy,
				units.Size(r.used), units.Size(r.Tenant.Quota.MemoryBytes), units.Size(need), r.Tenant.Name)
		}
		if !r.fits(need) {
			return nil, fmt.Errorf("the import does not fit: the tenant's keys crowd one node, where it uses %s of the %s that it may, and the next keys need about %s; "+roomRemedy,
				units.Size(r.nodeUsed), units.Size(r.nodeLimit), units.Size(need), r.Tenant.Name)
		}
	}
	r.take(need)
	return admitted, nil
}

func (r *memoryGuard) tooLarge(least int64) error {
	return fmt.Errorf("the file is too large: its keys need at least %s more, and the tenant has room for %s in its memory quota of %s; "+roomRemedy,
		units.Size(least), units.Size(max(0, r.limit-r.used)), units.Size(r.Tenant.Quota.MemoryBytes), r.Tenant.Name)
}

// sizes returns, for each entry, what the tenant's existing key of that name counts against its quota. It is 0 if there is
// no such key.
func (im *importer) sizes(ctx context.Context, batch []rdb.Entry) ([]int64, error) {
	sizes := make([]int64, len(batch))
	return sizes, im.pipeline(ctx, len(batch), func(i int) []string { return []string{"MEMORY", "USAGE", batch[i].Key} },
		func(i int, result valkey.ValkeyResult) error {
			size, err := result.AsInt64()
			if valkey.IsValkeyNil(err) {
				return nil
			}
			sizes[i] = size + snapshot.KeyOverhead
			return im.Gateway.explain(err)
		})
}
